//! One record's calls to the API server.

use std::collections::BTreeMap;

use hyper::Method;
use serde_json::{Value, json};

use crate::{
    api::{NAME, PodExit, keep_unknown_fields, labels},
    ending::{Ending, Key},
    service::{ApiServer, Resource, cluster::Error},
};

/// Conflicts mean that another replica writes the same record, and it has little to add.
const ATTEMPTS: usize = 4;

/// Creates the record, or adds to the one that is there. `exists` is a guess that saves a call.
pub async fn write(api: &ApiServer, key: &Key, json: &[u8], mut exists: bool) -> Result<(), Error> {
    let mut result = Ok(());
    for _ in 0..ATTEMPTS {
        result = if exists { update(api, key, json).await } else { create(api, key, json).await };
        match &result {
            Err(error) if error.is_conflict() => exists = true,
            Err(error) if exists && error.code() == Some(404) => exists = false,
            _ => break,
        }
    }
    result
}

async fn create(api: &ApiServer, key: &Key, json: &[u8]) -> Result<(), Error> {
    let mut record: Value = serde_json::from_slice(json).unwrap_or_default();
    record["metadata"]["annotations"] = json!(BTreeMap::from(labels::ANNOTATIONS));
    let path = format!("{}?fieldManager={NAME}", Resource::PodExits.path(Some(key.namespace())));
    api.call(Method::POST, &path, record.to_string().into_bytes()).await.map(drop)
}

async fn update(api: &ApiServer, key: &Key, json: &[u8]) -> Result<(), Error> {
    let stored = api.call(Method::GET, &path(key), Vec::new()).await?;
    // A record that this release cannot read is a newer one's, and is left as it is.
    let Ok(Some(updated)) = merged(&stored, json) else { return Ok(()) };
    let path = format!("{}?fieldManager={NAME}", path(key));
    api.call(Method::PUT, &path, updated.to_string().into_bytes()).await.map(drop)
}

/// The stored record with what `json` adds to it, or `None` if that is nothing.
fn merged(stored: &[u8], json: &[u8]) -> serde_json::Result<Option<Value>> {
    let before = Ending::from(serde_json::from_slice::<PodExit>(stored)?);
    let mut after = before.clone();
    after.merge(&serde_json::from_slice::<PodExit>(json)?.into());
    if after == before {
        return Ok(None);
    }
    let mut updated = json!(after.record());
    keep_unknown_fields(&serde_json::from_slice(stored)?, &json!(before.record()), &mut updated);
    Ok(Some(updated))
}

/// A record that is already gone counts as deleted.
pub async fn delete(api: &ApiServer, key: &Key) -> Result<(), Error> {
    match api.call(Method::DELETE, &path(key), Vec::new()).await {
        Err(error) if error.code() != Some(404) => Err(error),
        _ => Ok(()),
    }
}

fn path(key: &Key) -> String {
    format!("{}/{}", Resource::PodExits.path(Some(key.namespace())), key.name())
}
