//! Says on standard error what keeps failing, and tells a refusal that lasts from one that passes.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::print_warning;
use crate::service::{Resource, cluster::Error};

/// Calls fail for a moment whenever an API server restarts, and nobody needs to be told.
const REPORT_AFTER: Duration = Duration::from_secs(5);
const REPORT_EVERY: Duration = Duration::from_secs(20);

/// What a call was for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    /// The check that the API server answers at all, and accepts the credentials.
    Cluster,
    Resource(Resource),
}

struct Outage {
    since: Instant,
    /// Since when each failure has had the status code of the latest.
    same_code_since: Instant,
    code: Option<u16>,
    message: String,
}

#[derive(Default)]
pub struct Outages {
    current: BTreeMap<Call, Outage>,
    reported_at: Option<Instant>,
}

impl Outages {
    /// Returns for how long these calls have been failing in this way.
    pub fn failed(&mut self, call: Call, error: &Error) -> Duration {
        let (now, code) = (Instant::now(), error.code());
        let earlier = self.current.get(&call);
        let since = earlier.map_or(now, |outage| outage.since);
        let same_code_since =
            earlier.filter(|outage| outage.code == code).map_or(now, |outage| outage.same_code_since);
        let message = match (call, code) {
            (_, Some(401)) => format!("the cluster does not accept your credentials: {error}"),
            (Call::Cluster, _) => error.to_string(),
            (Call::Resource(resource), _) => format!("cannot read {resource}: {error}"),
        };
        self.current.insert(call, Outage { since, same_code_since, code, message });
        now - same_code_since
    }

    pub fn succeeded(&mut self, call: Call) {
        self.current.remove(&call);
    }

    pub fn is_any(&self) -> bool {
        !self.current.is_empty()
    }

    /// Prints the outage that matters most, if it has lasted and has not been printed lately.
    pub fn report(&mut self) {
        let lasting = self.current.values().find(|outage| outage.since.elapsed() >= REPORT_AFTER);
        if let Some(outage) =
            lasting.filter(|_| self.reported_at.is_none_or(|time| time.elapsed() >= REPORT_EVERY))
        {
            print_warning(&format!(
                "{}; still trying after {} s",
                outage.message,
                outage.since.elapsed().as_secs()
            ));
            self.reported_at = Some(Instant::now());
        }
    }
}
