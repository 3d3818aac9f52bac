//! Throw-away certificates.

use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Ca(CertifiedIssuer<'static, KeyPair>);

pub struct Pair {
    pub certificate: String,
    pub key: String,
}

impl Ca {
    pub fn new(name: &str) -> Self {
        Self(CertifiedIssuer::self_signed(ca_params(name), KeyPair::generate().unwrap()).unwrap())
    }

    /// Valid from now, for so many days.
    pub fn lasting(name: &str, days: u64) -> Self {
        let (mut params, now) = (ca_params(name), std::time::SystemTime::now());
        (params.not_before, params.not_after) =
            (now.into(), (now + std::time::Duration::from_hours(24 * days)).into());
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn intermediate(&self) -> Self {
        Self(
            CertifiedIssuer::signed_by(ca_params("intermediate"), KeyPair::generate().unwrap(), &self.0)
                .unwrap(),
        )
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn key_pem(&self) -> String {
        self.0.key().serialize_pem()
    }

    pub fn issue(&self, names: &[&str]) -> Pair {
        self.issue_for(names, &KeyPair::generate().unwrap())
    }

    pub fn issue_for(&self, names: &[&str], key: &KeyPair) -> Pair {
        let params =
            CertificateParams::new(names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>()).unwrap();
        Pair { certificate: params.signed_by(key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }
}

fn ca_params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

impl Pair {
    /// Writes `tls.crt` and `tls.key`, and returns their paths.
    pub fn save(&self, folder: &Path) -> [String; 2] {
        [write(folder, "tls.crt", &self.certificate), write(folder, "tls.key", &self.key)]
    }
}

/// Returns the file's path.
pub fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> String {
    std::fs::create_dir_all(folder).unwrap();
    let path: PathBuf = folder.join(name);
    std::fs::write(&path, content).unwrap();
    path.to_str().unwrap().to_owned()
}
