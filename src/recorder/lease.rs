//! Finds the times at which no recorder was watching.
//!
//! A drain stops the only replica, and another starts a minute later. The new one's first list looks
//! like any other, so it cannot know what it missed. Every replica that is watching therefore renews
//! one Lease. If nobody has renewed it since a new replica began, nobody covered the time before.

use std::{sync::Arc, time::Duration};

use hyper::Method;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease as Object;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde_json::json;

use crate::service::{ApiServer, admin::Readiness, cluster::Error};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Lease {
    pub api: ApiServer,
    pub namespace: String,
    pub name: String,
}

impl Lease {
    /// To be started when the first list of pods has ended. `began` is when that list began.
    pub async fn keep(self, began: Timestamp, readiness: Arc<Mutex<Readiness>>, gaps: Counter) {
        // Time for a replica that is watching to show it. Until then this one must not write.
        tokio::time::sleep(RENEWAL_INTERVAL * 2).await;
        let mut has_looked = false;
        let mut has_warned = false;
        loop {
            let is_watching = !matches!(*readiness.lock(), Readiness::Unready(_));
            let result = async {
                if !has_looked {
                    if let Some(since) =
                        self.renewed_at().await?.filter(|since| since.as_second() < began.as_second())
                    {
                        gaps.inc();
                        tracing::warn!(%since, until = %began, "no recorder was watching; pods that were deleted then may have been missed");
                    }
                    has_looked = true;
                }
                if is_watching { self.renew().await } else { Ok(()) }
            };
            if let Err(error) = result.await
                && !std::mem::replace(&mut has_warned, true)
            {
                tracing::warn!(%error, "cannot keep the Lease, so a time with no recorder may go unreported");
            }
            tokio::time::sleep(RENEWAL_INTERVAL).await;
        }
    }

    pub async fn renew(&self) -> Result<(), Error> {
        let now = self.api.now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string();
        let lease =
            json!({"metadata": {"name": self.name}, "spec": {"renewTime": now}}).to_string().into_bytes();
        match self
            .api
            .call(Method::PATCH, &format!("{}/{}", self.collection(), self.name), lease.clone())
            .await
        {
            Err(error) if error.code() == Some(404) => {
                match self.api.call(Method::POST, &self.collection(), lease).await {
                    // Another replica was first.
                    Err(error) if error.is_conflict() => Ok(()),
                    created => created.map(drop),
                }
            }
            patched => patched.map(drop),
        }
    }

    /// `None` before the first recorder has run.
    async fn renewed_at(&self) -> Result<Option<Timestamp>, Error> {
        match self.api.call(Method::GET, &format!("{}/{}", self.collection(), self.name), Vec::new()).await {
            Ok(json) => {
                let lease: Object = serde_json::from_slice(&json).unwrap_or_default();
                Ok(lease.spec.and_then(|spec| spec.renew_time).map(|time| time.0))
            }
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn collection(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.namespace)
    }
}
