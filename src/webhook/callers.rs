//! Tells the API server's reviews from anyone else's.
//!
//! Any pod can reach the guard's Service and send a made-up review. It gets its answer, which
//! changes nothing. But only a review that comes by the path in the registration, such as
//! `/mutate/3f9c…`, may cause an Event, a log line or a count.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use parking_lot::RwLock;

#[derive(Default)]
pub struct Callers {
    /// `None` while a registration has no secret in its path. Every review is then reported.
    secrets: RwLock<Option<Vec<String>>>,
}

impl Callers {
    pub fn require_secret(&self, one_of: Option<Vec<String>>) {
        *self.secrets.write() = one_of;
    }

    /// Whether a review that was sent to this path is reported.
    pub fn are_known_at(&self, path: &str) -> bool {
        let secrets = self.secrets.read();
        let Some(secrets) = &*secrets else { return true };
        let (_, given) = path.rsplit_once('/').unwrap_or_default();
        secrets.iter().any(|secret| verify_slices_are_equal(secret.as_bytes(), given.as_bytes()).is_ok())
    }
}
