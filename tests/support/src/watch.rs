//! Every state of every pod that the API server stores from now on, apart from canaries.

use std::{
    io::{BufRead, BufReader},
    sync::{Arc, Mutex},
};

use serde_json::Value;

use crate::api::Api;

pub struct Watch(Arc<Mutex<Vec<Value>>>);

impl Watch {
    pub fn start(api: &Api) -> Self {
        Self::of(api, "/api/v1/pods")
    }

    /// The same for any other collection.
    pub fn of(api: &Api, collection: &str) -> Self {
        let (agent, bearer) = (api.agent.clone(), format!("Bearer {}", api.token));
        let url = format!("{}{collection}?watch=1&labelSelector=!pod-status-guard.io/canary", api.url);
        let open = move |version: u64| {
            let request = agent.get(format!("{url}&resourceVersion={version}"));
            let request = request.config().timeout_recv_response(None).build();
            request.header("Authorization", &bearer).call().map(|response| response.into_body())
        };
        // With no version, 1.34 waits for a progress report that etcd 3.4.16 cannot give.
        let mut body = open(0).unwrap();
        let events = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&events);
        std::thread::spawn(move || {
            let mut newest = None;
            loop {
                for line in BufReader::new(body.into_reader()).lines().map_while(Result::ok) {
                    let event: Value = serde_json::from_str(&line).unwrap();
                    // An error has no version.
                    let Some(version) = event["object"]["metadata"]["resourceVersion"].as_str() else {
                        return;
                    };
                    newest = newest.max(version.parse().ok());
                    sink.lock().unwrap().push(event);
                }
                // A busy API server closes a watch that falls behind.
                let is_wanted = Arc::strong_count(&sink) > 1;
                let Some(Ok(rest)) = newest.filter(|_| is_wanted).map(&open) else { return };
                body = rest;
            }
        });
        Self(events)
    }

    pub fn states(&self, namespace: &str, name: &str) -> Vec<Value> {
        self.objects(namespace, |event| event["object"]["metadata"]["name"] == name)
    }

    pub fn labelled(&self, namespace: &str, key: &str, value: &str) -> Vec<Value> {
        self.objects(namespace, |event| event["object"]["metadata"]["labels"][key] == value)
    }

    /// The last state of each deleted pod.
    pub fn deleted(&self, namespace: &str) -> Vec<Value> {
        self.objects(namespace, |event| event["type"] == "DELETED")
    }

    fn objects(&self, namespace: &str, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        assert!(Arc::strong_count(&self.0) > 1, "the watch has ended, and would miss what is asked of it");
        let events = self.0.lock().unwrap();
        let events = events
            .iter()
            .filter(|event| event["object"]["metadata"]["namespace"] == namespace && wanted(event));
        events.map(|event| event["object"].clone()).collect()
    }
}
