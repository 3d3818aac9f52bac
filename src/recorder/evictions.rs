//! The kubelet's `Evicted` Events. A pod that it evicts for its use of storage, and that exits with
//! 0, ends Succeeded with no trace of the eviction in its status.

use std::collections::{HashMap, VecDeque};

use k8s_openapi::api::core::v1::Event;

use super::{ledger::Key, observe::record_name};
use crate::text::shorten;

pub const FIELD_SELECTOR: &str = "reason=Evicted,involvedObject.kind=Pod";
const CAPACITY: usize = 10_000;

#[derive(Default)]
pub struct Evictions {
    messages: HashMap<Key, String>,
    order: VecDeque<Key>,
}

impl Evictions {
    /// Returns the key of the pod's record, if this is news from a kubelet.
    pub fn remember(&mut self, event: &Event) -> Option<Key> {
        let source = event.source.as_ref().and_then(|source| source.component.as_deref());
        let is_from_kubelet = [source, event.reporting_component.as_deref()].contains(&Some("kubelet"));
        let pod = &event.involved_object;
        let key =
            Key::new(event.metadata.namespace.as_ref()?, &record_name(pod.name.as_ref()?, pod.uid.as_ref()?));
        if !is_from_kubelet || self.messages.contains_key(&key) {
            return None;
        }
        if self.order.len() == CAPACITY {
            self.messages.remove(&self.order.pop_front()?);
        }
        self.order.push_back(key.clone());
        self.messages.insert(key.clone(), shorten(event.message.as_deref().unwrap_or("Evicted"), 256));
        Some(key)
    }

    pub fn message(&self, key: &Key) -> Option<String> {
        self.messages.get(key).cloned()
    }
}
