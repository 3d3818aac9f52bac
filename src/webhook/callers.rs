//! Tells the API server's reviews from anyone else's.
//!
//! Any pod can reach the guard's Service and send a made-up review. It gets its answer, which
//! changes nothing. But only a review that comes by the path in the registration, such as
//! `/mutate/3f9c…`, may cause an Event, a log line or a count.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use parking_lot::RwLock;

/// Starts out believing everyone, which is all that a guard with no secret path can do.
#[derive(Default)]
pub struct Callers {
    secrets: RwLock<Option<Vec<String>>>,
}

impl Callers {
    pub fn believe_anyone(&self) {
        *self.secrets.write() = None;
    }

    pub fn believe_only(&self, secrets: Vec<String>) {
        *self.secrets.write() = Some(secrets);
    }

    /// Whether a review that was sent to this path is reported.
    pub fn are_believed_at(&self, path: &str) -> bool {
        let secrets = self.secrets.read();
        let Some(secrets) = &*secrets else { return true };
        let (_, given) = path.rsplit_once('/').unwrap_or_default();
        secrets.iter().any(|secret| verify_slices_are_equal(secret.as_bytes(), given.as_bytes()).is_ok())
    }
}
