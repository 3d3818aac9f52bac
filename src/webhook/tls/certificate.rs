//! Certificates and keys, read from PEM.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use pem::{EncodeConfig, LineEnding, Pem};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

impl Certificate {
    /// One or more.
    pub fn all_in(pem: &[u8]) -> anyhow::Result<Vec<Self>> {
        let certificates = CertificateDer::pem_slice_iter(pem)
            .map(|der| Self::from_der(der.context("a certificate's PEM is damaged")?))
            .collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(!certificates.is_empty(), "there is no PEM certificate in it");
        Ok(certificates)
    }

    fn from_der(der: CertificateDer<'static>) -> anyhow::Result<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).context("a certificate is damaged")?;
        // RFC 5280's date for "never" is past the last one that jiff can hold.
        let time = |time: x509_parser::time::ASN1Time| {
            Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX)
        };
        let not_before = time(parsed.validity().not_before);
        let not_after = time(parsed.validity().not_after);
        Ok(Self { der, not_before, not_after })
    }

    pub fn to_pem(&self) -> String {
        let unix = EncodeConfig::new().set_line_ending(LineEnding::LF);
        pem::encode_config(&Pem::new("CERTIFICATE", self.der.to_vec()), unix)
    }
}

/// A certificate chain with the key that belongs to it.
pub struct Identity {
    pub leaf: Certificate,
    pub key: Arc<CertifiedKey>,
}

impl Identity {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let chain = Certificate::all_in(chain).context("bad certificate")?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
            anyhow!("bad key: it must be an unencrypted PKCS#8, SEC1 or RSA private key in PEM")
        })?;
        let ders = chain.iter().map(|certificate| certificate.der.clone()).collect();
        let key = CertifiedKey::from_der(ders, key, &super::provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => anyhow!("the key does not match the first certificate"),
            other => anyhow!("bad key or certificate: {other}"),
        })?;
        let leaf = chain.into_iter().next().context("bad certificate")?;
        Ok(Self { leaf, key: Arc::new(key) })
    }
}
