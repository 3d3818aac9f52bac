//! The seam between reading objects and keeping them.

use jiff::Timestamp;

use super::Sources;
use crate::{
    ending::WatchEventType,
    pod::StoredPod,
    saved::AuditEvent,
    service::{Resource, watch::Query},
};

pub trait Sink {
    /// What the sink needs of one state of a pod.
    type Pod;

    /// Where a reader notes what it could not read.
    fn sources(&mut self) -> &mut Sources;

    fn take(
        &mut self,
        resource: Resource,
        how: WatchEventType,
        json: &str,
        now: Timestamp,
    ) -> serde_json::Result<()>;

    /// Takes an object of a kind that is not built in, which may own pods.
    fn take_custom(&mut self, kind: &str, how: WatchEventType, json: &str) -> serde_json::Result<()>;

    /// Reads a pod, for a reader that may hold it back. `None` if it cannot be one that is asked about. A pod from
    /// an admission review has no JSON of its own.
    fn read_pod(
        &mut self,
        pod: &StoredPod,
        json: Option<&str>,
        how: WatchEventType,
        now: Timestamp,
    ) -> Option<Self::Pod>;

    fn take_pod(&mut self, pod: Self::Pod);

    /// Is shown every pod of a file, also one that it does not want.
    fn glance_at(&mut self, pod: &StoredPod);

    /// Takes a call about pods from an audit log.
    fn take_call(&mut self, call: &AuditEvent);

    /// Every object of this resource follows, up to [`Self::end_list`].
    fn begin_list(&mut self, resource: Resource);

    fn end_list(&mut self, resource: Resource, now: Timestamp);

    /// What else to read, going by the pods so far.
    fn queries_after_pods(&self, is_following: bool) -> Vec<Query>;

    /// The API group and the kind of the owners that have been named since the last call, and are to be read.
    fn take_owner_kinds(&mut self) -> Vec<(String, String)>;
}
