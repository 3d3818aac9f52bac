//! A certificate authority of the guard's own.

use std::time::Duration;

use anyhow::Context;
use aws_lc_rs::hmac;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use time::OffsetDateTime;

use super::{Certificate, Identity};

/// Certificates start this early, for API servers whose clocks are behind.
const BACKDATING: Duration = Duration::from_hours(1);

pub struct PemPair {
    pub certificate: String,
    pub key: String,
}

pub struct Authority {
    pub certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub fn generate(lifetime: Duration) -> anyhow::Result<PemPair> {
        let now = Timestamp::now();
        let mut params =
            params(&format!("pod-status-guard CA {}", now.as_second()), &[], now.checked_add(lifetime)?)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate()?;
        Ok(PemPair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    pub fn from_pem(certificate: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let certificate = Identity::from_pem(certificate, key)?.leaf;
        let key = KeyPair::from_pem(str::from_utf8(key)?)?;
        Ok(Self { issuer: Issuer::from_ca_cert_der(&certificate.der, key)?, certificate })
    }

    /// The secret for the registrations' paths. It follows from the key, so every replica knows it
    /// before the API server does, and a new CA brings a new one.
    pub fn path_secret(&self) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.issuer.key().serialized_der());
        hmac::sign(&key, b"path").as_ref().iter().take(16).map(|byte| format!("{byte:02x}")).collect()
    }

    /// A serving certificate, which never outlasts the authority.
    pub fn issue(&self, names: &[String], lifetime: Duration) -> anyhow::Result<PemPair> {
        let not_after = Timestamp::now().checked_add(lifetime)?.min(self.certificate.not_after);
        let mut params = params("pod-status-guard", names, not_after)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(PemPair { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

/// What holds for a certificate that an [`Authority`] made.
impl Certificate {
    pub fn age(&self) -> Duration {
        Timestamp::now()
            .duration_since(self.not_before)
            .try_into()
            .unwrap_or(Duration::ZERO)
            .saturating_sub(BACKDATING)
    }

    /// Two thirds of its life are over.
    pub fn is_due(&self) -> bool {
        let left = self.not_after.duration_since(Timestamp::now()).try_into().unwrap_or(Duration::ZERO);
        self.age() / 2 >= left
    }
}

fn params(common_name: &str, names: &[String], not_after: Timestamp) -> anyhow::Result<CertificateParams> {
    let date = |time: Timestamp| OffsetDateTime::from_unix_timestamp(time.as_second());
    let mut params =
        CertificateParams::new(names).context("a name is neither a DNS name nor an IP address")?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = date(Timestamp::now().checked_sub(BACKDATING)?)?;
    params.not_after = date(not_after)?;
    Ok(params)
}
