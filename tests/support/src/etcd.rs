//! An API server's storage. A test can put an object into it, and take it back to what it held at its start.

use serde_json::{Value, json};

use crate::{http, items, manifests::encode};

/// Removing more objects than this takes longer than starting another API server.
const KEY_LIMIT: usize = 300;
/// The kinds of object that an API server starts with, and that a test may change.
const BUILT_IN: [&str; 3] = ["namespaces", "clusterroles", "clusterrolebindings"];

#[derive(Clone)]
pub struct Etcd {
    url: String,
    agent: ureq::Agent,
}

impl Etcd {
    pub fn new(url: String) -> Self {
        Self {
            url,
            agent: ureq::Agent::config_builder()
                .proxy(None)
                .max_idle_connections_per_host(12)
                .max_idle_connections(12)
                .build()
                .into(),
        }
    }

    /// Returns the object's `resourceVersion`.
    pub fn put(&self, key: &str, object: &Value) -> i64 {
        revision(&self.call("put", &json!({"key": encode(key), "value": encode(&object.to_string())})))
    }

    fn call(&self, method: &str, request: &Value) -> Value {
        let response = self.agent.post(format!("{}/v3/kv/{method}", self.url)).send(request.to_string());
        http::text(response.unwrap()).1.parse().unwrap()
    }
}

fn revision(reply: &Value) -> i64 {
    reply["header"]["revision"].as_str().unwrap().parse().unwrap()
}

pub struct Snapshot {
    etcd: Etcd,
    revision: i64,
    built_in: Vec<Value>,
}

impl Snapshot {
    pub fn take(etcd: Etcd) -> Self {
        let revision = revision(&etcd.call("range", &json!({"key": encode("none")})));
        let mut snapshot = Self { etcd, revision, built_in: Vec::new() };
        snapshot.built_in = snapshot.built_in_now();
        snapshot
    }

    /// Removes every object that was created since. Returns whether that is all that had changed.
    pub fn restore(&self) -> bool {
        let added = self.keys("/registry", json!({"min_create_revision": self.revision + 1}));
        let can_restore = added.len() <= KEY_LIMIT && self.built_in_now() == self.built_in;
        for entry in added.iter().filter(|_| can_restore) {
            self.etcd.call("deleterange", &json!({"key": entry["key"]}));
        }
        can_restore
    }

    fn built_in_now(&self) -> Vec<Value> {
        let of_kind =
            |kind| self.keys(&format!("/registry/{kind}"), json!({"max_create_revision": self.revision}));
        BUILT_IN.into_iter().flat_map(of_kind).collect()
    }

    fn keys(&self, folder: &str, mut request: Value) -> Vec<Value> {
        // A zero follows the slash in ASCII.
        request["key"] = encode(&format!("{folder}/")).into();
        request["range_end"] = encode(&format!("{folder}0")).into();
        request["keys_only"] = true.into();
        items(&self.etcd.call("range", &request)["kvs"]).to_vec()
    }
}
