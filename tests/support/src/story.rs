//! Pods that read like sentences: `never().failed().app(exit(3))`.

use serde_json::{Value, json};

use crate::items;

pub const INFERRED: &str = "Exit code inferred by pod-status-guard from the pod's Succeeded phase";
pub const NEVER_REPORTED: &str = "The exit was never reported; pod-status-guard does not know the real code";
pub const LOG_READ_ERROR: &str = "Error on reading termination message from logs: no such file";

#[derive(Clone, Debug, PartialEq)]
pub struct Pod(pub Value);

/// One container's entry in a status.
#[derive(Clone, Debug)]
pub struct Entry(pub Value);

/// A Running pod with one container, `app`, that has no entry yet.
pub fn pod(restart_policy: &str) -> Pod {
    Pod(json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "story", "namespace": "default", "uid": "00000000-0000-4000-8000-000000000001"},
        "spec": {"nodeName": "n1", "restartPolicy": restart_policy, "containers": [{"name": "app", "image": "app:1"}]},
        "status": {"phase": "Running"},
    }))
}

pub fn never() -> Pod {
    pod("Never")
}

pub fn on_failure() -> Pod {
    pod("OnFailure")
}

pub fn always() -> Pod {
    pod("Always")
}

impl Pod {
    /// Sets the value at a JSON pointer, or removes it for `null`.
    pub fn set(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        set(&mut self.0, pointer, value.into());
        self
    }

    pub fn without(self, pointer: &str) -> Self {
        self.set(pointer, Value::Null)
    }

    pub fn phase(self, phase: &str) -> Self {
        self.set("/status/phase", phase)
    }

    pub fn succeeded(self) -> Self {
        self.phase("Succeeded")
    }

    pub fn failed(self) -> Self {
        self.phase("Failed")
    }

    pub fn because(self, reason: &str) -> Self {
        self.set("/status/reason", reason).set("/status/message", format!("The reason is {reason}"))
    }

    pub fn for_no_reason(self) -> Self {
        self.without("/status/reason").without("/status/message")
    }

    pub fn deleting(self) -> Self {
        self.set("/metadata/deletionTimestamp", "2026-01-01T01:00:00Z")
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotate(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    pub fn condition(mut self, kind: &str, status: &str) -> Self {
        upsert(&mut self.0["status"]["conditions"], "type", json!({"type": kind, "status": status}));
        self
    }

    /// Gives the pod the witness's condition, with one exit.
    pub fn witnessed(self, exit: Value) -> Self {
        self.with_evidence(&json!({"v": 1, "exits": [exit]}).to_string())
    }

    pub fn with_evidence(mut self, message: &str) -> Self {
        let condition =
            json!({"type": "pod-status-guard.io/ExitWitnessed", "status": "True", "message": message});
        upsert(&mut self.0["status"]["conditions"], "type", condition);
        self
    }

    pub fn app(self, entry: Entry) -> Self {
        self.container("app", entry)
    }

    pub fn container(self, name: &str, entry: Entry) -> Self {
        self.entry("containers", "containerStatuses", name, entry)
    }

    pub fn init(self, name: &str, entry: Entry) -> Self {
        self.entry("initContainers", "initContainerStatuses", name, entry)
    }

    pub fn sidecar(self, entry: Entry) -> Self {
        self.init("sidecar", entry).set("/spec/initContainers/0/restartPolicy", "Always")
    }

    pub fn ephemeral(self, entry: Entry) -> Self {
        self.entry("ephemeralContainers", "ephemeralContainerStatuses", "debug", entry)
    }

    /// Gives `app` a restart rule, and no restarts otherwise.
    pub fn restart_rule(self, action: &str, operator: &str, code: i32) -> Self {
        let rules = json!([{"action": action, "exitCodes": {"operator": operator, "values": [code]}}]);
        self.set("/spec/containers/0/restartPolicy", "Never")
            .set("/spec/containers/0/restartPolicyRules", rules)
    }

    /// Replaces `app` with so many containers, `c0000` and so on, all with this entry.
    pub fn crowded(self, count: usize, entry: &Entry) -> Self {
        let names = || (0..count).map(|index| format!("c{index:04}"));
        let specs: Value = names().map(|name| json!({"name": name, "image": "app:1"})).collect();
        let entries: Value = names().map(|name| entry.clone().set("/name", name).0).collect();
        self.set("/spec/containers", specs).set("/status/containerStatuses", entries)
    }

    fn entry(mut self, specs: &str, entries: &str, name: &str, entry: Entry) -> Self {
        if !items(&self.0["spec"][specs]).iter().any(|spec| spec["name"] == name) {
            upsert(&mut self.0["spec"][specs], "name", json!({"name": name, "image": "app:1"}));
        }
        upsert(&mut self.0["status"][entries], "name", entry.set("/name", name).0);
        self
    }
}

pub fn running() -> Entry {
    entry(json!({"running": {}})).run(1)
}

pub fn waiting(reason: &str) -> Entry {
    entry(json!({"waiting": {"reason": reason}}))
}

pub fn no_state() -> Entry {
    entry(json!({}))
}

pub fn exit(code: i32) -> Entry {
    let reason = if code == 0 { "Completed" } else { "Error" };
    entry(json!({"terminated": {"exitCode": code, "reason": reason}})).run(1)
}

/// What a kubelet writes for a container that it cannot find.
pub fn placeholder() -> Entry {
    entry(json!({"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}))
}

pub fn inferred() -> Entry {
    entry(json!({"terminated": {"exitCode": 0, "reason": "Completed", "message": INFERRED}}))
}

/// The witness's account of `app`'s `nth` run.
pub fn evidence(nth: u8, code: i32) -> Value {
    let mut exit = recovered(nth, code).0["state"]["terminated"].take();
    exit["container"] = "app".into();
    exit
}

/// The state that the guard makes of that.
pub fn recovered(nth: u8, code: i32) -> Entry {
    (exit(code).run(nth).set("/state/terminated/containerID", format!("containerd://run{nth}")))
        .set("/state/terminated/finishedAt", format!("2026-01-01T00:{nth:02}:30Z"))
}

pub fn closed() -> Entry {
    placeholder().message(NEVER_REPORTED)
}

fn entry(state: Value) -> Entry {
    Entry(
        json!({"state": state, "lastState": {}, "ready": false, "restartCount": 0, "image": "app:1", "imageID": ""}),
    )
}

impl Entry {
    pub fn set(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        set(&mut self.0, pointer, value.into());
        self
    }

    /// Makes this the container's `nth` run, by ID, restart count and start.
    pub fn run(self, nth: u8) -> Self {
        self.set("/containerID", format!("containerd://run{nth}")).set("/restartCount", nth - 1).started(nth)
    }

    pub fn started(self, nth: u8) -> Self {
        match ["running", "terminated"].into_iter().find(|state| self.0["state"][state].is_object()) {
            Some(state) => {
                self.set(&format!("/state/{state}/startedAt"), format!("2026-01-01T00:{nth:02}:00Z"))
            }
            None => self,
        }
    }

    pub fn reason(self, reason: &str) -> Self {
        self.set("/state/terminated/reason", reason)
    }

    pub fn message(self, message: &str) -> Self {
        self.set("/state/terminated/message", message)
    }

    pub fn after(self, earlier: Entry) -> Self {
        self.set("/lastState", earlier.0["state"].clone())
    }

    /// This entry with only its state changed.
    pub fn in_state_of(self, other: Entry) -> Self {
        self.set("/state", other.0["state"].clone())
    }
}

fn set(root: &mut Value, pointer: &str, value: Value) {
    let (parent, last) = pointer.rsplit_once('/').unwrap();
    match (root.pointer_mut(parent).unwrap_or_else(|| panic!("nothing at {parent}")), value) {
        (Value::Array(list), Value::Null) => drop(list.remove(last.parse().unwrap())),
        (Value::Array(list), value) => list[last.parse::<usize>().unwrap()] = value,
        (object, Value::Null) => drop(object.as_object_mut().unwrap().remove(last)),
        (object, value) => object[last] = value,
    }
}

fn upsert(list: &mut Value, key: &str, item: Value) {
    let mut all = items(list).to_vec();
    match all.iter_mut().find(|known| known[key] == item[key]) {
        Some(known) => *known = item,
        None => all.push(item),
    }
    *list = all.into();
}
