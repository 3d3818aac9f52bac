//! Where records are kept.

use std::{collections::HashMap, sync::Arc, time::Duration};

use kube::{Api, Client, api::DeleteParams};
use parking_lot::Mutex;

use super::{improve::News, ledger::Key};
use crate::api::PodExit;
use crate::service::cluster::{Error, call, post_params};

#[derive(Clone)]
pub enum Store {
    Cluster(Client),
    /// For `--lines-only`: as JSON, and only while the pod exists and may say more.
    Memory(Arc<Mutex<HashMap<Key, Box<[u8]>>>>),
}

pub enum Written {
    Created(Box<PodExit>),
    Improved(Box<PodExit>),
    Unchanged(Box<PodExit>),
    /// There was nothing to improve.
    Nothing,
    Refused(Error),
}

impl Store {
    /// `is_known` says that the pod has had a record. Waits out an API server that is down.
    pub async fn write(&self, key: &Key, news: &News, is_known: bool) -> Written {
        let client = match self {
            Self::Cluster(client) => client,
            Self::Memory(records) => return write_in_memory(&mut records.lock(), key, news, is_known),
        };
        let api = Api::namespaced(client.clone(), key.parts().0);
        let mut exists = is_known;
        let mut maybe_created = false;
        loop {
            let attempt = if exists { improve(&api, key, news).await } else { create(&api, news).await };
            match attempt {
                Ok(Written::Nothing) if exists && news.observed.is_some() => exists = false,
                Ok(Written::Unchanged(record)) if maybe_created => return Written::Created(record),
                Ok(written) => return written,
                Err(error) if error.is_conflict() => exists = true,
                Err(error) if is_passing(&error) => {
                    maybe_created |= !exists;
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                Err(error) => return Written::Refused(error),
            }
        }
    }

    pub async fn delete(&self, key: &Key) -> Result<(), Error> {
        let Self::Cluster(client) = self else {
            self.pod_is_gone(key);
            return Ok(());
        };
        let (namespace, name) = key.parts();
        loop {
            match call(
                Api::<PodExit>::namespaced(client.clone(), namespace).delete(name, &DeleteParams::default()),
            )
            .await
            {
                Err(error) if is_passing(&error) => tokio::time::sleep(Duration::from_secs(1)).await,
                Err(error) if error.code() != Some(404) => return Err(error),
                _ => return Ok(()),
            }
        }
    }

    pub fn pod_is_gone(&self, key: &Key) {
        if let Self::Memory(records) = self {
            records.lock().remove(key);
        }
    }
}

/// An API server that has just started answers 401 and 403 until it has read its rules. Refusals
/// about a namespace, a quota or a policy are final.
fn is_passing(error: &Error) -> bool {
    match error {
        Error::Unreachable(_) => true,
        Error::Refused(status) => match status.code {
            403 => status.message.contains("cannot") && status.message.contains("in API group"),
            // A broken webhook in one namespace must not hold up the others.
            500 => !status.message.contains("failed calling webhook"),
            code => matches!(code, 401 | 429 | 502..),
        },
    }
}

async fn create(api: &Api<PodExit>, news: &News) -> Result<Written, Error> {
    let Some(record) = news.as_first_record() else { return Ok(Written::Nothing) };
    Ok(Written::Created(call(api.create(&post_params(), &record)).await?.into()))
}

async fn improve(api: &Api<PodExit>, key: &Key, news: &News) -> Result<Written, Error> {
    let name = key.parts().1;
    let Some(mut record) = call(api.get_opt(name)).await? else { return Ok(Written::Nothing) };
    if !record.improve(news) {
        return Ok(Written::Unchanged(record.into()));
    }
    Ok(Written::Improved(call(api.replace(name, &post_params(), &record)).await?.into()))
}

fn write_in_memory(records: &mut HashMap<Key, Box<[u8]>>, key: &Key, news: &News, is_known: bool) -> Written {
    let known = records.get(key).and_then(|json| serde_json::from_slice::<Box<PodExit>>(json).ok());
    let mut keep =
        |record: &PodExit| records.insert(key.clone(), serde_json::to_vec(record).unwrap_or_default().into());
    match (known, news.as_first_record()) {
        (Some(mut record), _) => {
            if !record.improve(news) {
                return Written::Unchanged(record);
            }
            keep(&record);
            Written::Improved(record)
        }
        (None, Some(record)) if !is_known => {
            keep(&record);
            Written::Created(record.into())
        }
        (None, _) => Written::Nothing,
    }
}
