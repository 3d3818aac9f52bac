//! The recorder's three watches, as one stream of changes.

use std::{fmt::Debug, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{
    Api, Client, Resource,
    runtime::watcher::{self, Config, Event as Seen},
};
use serde::de::DeserializeOwned;

use super::{PodExit, Settings, evictions};

/// A page is in memory whole, and no more than that.
const PAGE_SIZE: u32 = 100;
const RETRY: Duration = Duration::from_secs(1);

pub enum Change {
    Record(Box<PodExit>),
    RecordGone(Box<PodExit>),
    RecordsListing,
    RecordsListed,
    Eviction(Box<Event>),
    Pod(Box<Pod>),
    PodGone(Box<Pod>),
    PodsListed,
    Failure(String),
}

type Watch<K> = BoxStream<'static, Result<Seen<K>, String>>;

pub struct Watches {
    records: Watch<PodExit>,
    evictions: Watch<Event>,
    pods: Watch<Pod>,
    /// Each watch starts when the one before has been listed, so that no pod is judged before its
    /// record and its Event are known.
    records_listed: bool,
    evictions_listed: bool,
}

impl Watches {
    pub fn new(client: &Client, settings: &Settings) -> Self {
        let pods = Config { label_selector: settings.selector.clone(), ..Config::default() };
        Self {
            records: if settings.lines_only {
                stream::pending().boxed()
            } else {
                watch(client, Config::default())
            },
            evictions: watch(client, Config::default().fields(evictions::FIELD_SELECTOR)),
            pods: watch(client, pods),
            records_listed: settings.lines_only,
            evictions_listed: false,
        }
    }

    pub async fn next(&mut self) -> Change {
        loop {
            let change = tokio::select! {
                Some(seen) = self.records.next() => seen.map(|seen| self.of_record(seen)),
                Some(seen) = self.evictions.next(), if self.records_listed => seen.map(|seen| self.of_eviction(seen)),
                Some(seen) = self.pods.next(), if self.evictions_listed => seen.map(of_pod),
                else => std::future::pending().await,
            };
            if let Some(change) = change.unwrap_or_else(|cause| Some(Change::Failure(cause))) {
                return change;
            }
        }
    }

    fn of_record(&mut self, seen: Seen<PodExit>) -> Option<Change> {
        self.records_listed |= matches!(seen, Seen::InitDone);
        Some(match seen {
            Seen::Init => Change::RecordsListing,
            Seen::InitApply(record) | Seen::Apply(record) => Change::Record(record.into()),
            Seen::Delete(record) => Change::RecordGone(record.into()),
            Seen::InitDone => Change::RecordsListed,
        })
    }

    fn of_eviction(&mut self, seen: Seen<Event>) -> Option<Change> {
        self.evictions_listed |= matches!(seen, Seen::InitDone);
        match seen {
            Seen::InitApply(event) | Seen::Apply(event) => Some(Change::Eviction(event.into())),
            Seen::Init | Seen::InitDone | Seen::Delete(_) => None,
        }
    }
}

fn of_pod(seen: Seen<Pod>) -> Option<Change> {
    match seen {
        Seen::Init => None,
        Seen::InitApply(pod) | Seen::Apply(pod) => Some(Change::Pod(pod.into())),
        Seen::Delete(pod) => Some(Change::PodGone(pod.into())),
        Seen::InitDone => Some(Change::PodsListed),
    }
}

/// Retries at a steady pace. While a longer back-off ran, pods could come and go unseen.
fn watch<K>(client: &Client, config: Config) -> Watch<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let report = async |seen: watcher::Result<Seen<K>>| match seen {
        Ok(seen) => Ok(seen),
        Err(error) => {
            tokio::time::sleep(RETRY).await;
            Err(match error {
                watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
                    format!(
                        "{} are not served; apply `record --print-crd`, or use --lines-only",
                        K::plural(&())
                    )
                }
                error => format!("{}: {error}", K::plural(&())),
            })
        }
    };
    watcher::watcher(Api::all(client.clone()), config.page_size(PAGE_SIZE)).then(report).boxed()
}
