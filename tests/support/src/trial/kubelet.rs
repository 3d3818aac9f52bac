//! Plays the kubelet and the containers of a trial's pods, as `draw::WORK` would run them.

use std::{
    collections::HashMap,
    fs,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::draw::PROXY;
use crate::{api::Api, items};

#[derive(Default)]
struct Process {
    began_work: Option<Instant>,
    got_sigterm: Option<Instant>,
    has_exited: bool,
}

pub fn play(admin: &Api, notes: &Path, is_over: &AtomicBool) {
    let mut processes = HashMap::<String, Process>::new();
    while !is_over.load(Relaxed) {
        for pod in admin.list("/api/v1/namespaces/default/pods?resourceVersion=0") {
            let name = pod["metadata"]["name"].as_str().unwrap();
            let is_new = !processes.contains_key(name);
            Pod { admin, notes, name, json: &pod }
                .sync(processes.entry(name.to_owned()).or_default(), is_new);
        }
        thread::sleep(Duration::from_millis(200));
    }
}

/// The Job controller waits a second before it looks, so it sees either the deletion or the exit first. After ten seconds
/// it creates a retry, and with a limit for each index it has not counted the stopped pod by then. If that retry failed as the
/// stopped pod exited with 0, the index would be both failed and completed, which the API server refuses, so the Job would never end.
fn time_to_stop(chance: u64, retry_may_fail: bool) -> Duration {
    Duration::from_millis(match chance % 6 {
        0..=2 => 0,
        3 => 700,
        5 if !retry_may_fail => 9000 + chance / 6 % 2000,
        _ => 1400,
    })
}

struct Pod<'a> {
    admin: &'a Api,
    notes: &'a Path,
    name: &'a str,
    json: &'a Value,
}

impl Pod<'_> {
    fn sync(&self, process: &mut Process, is_new: bool) {
        let (metadata, status) = (&self.json["metadata"], &self.json["status"]);
        let chance = u64::from_str_radix(&metadata["uid"].as_str().unwrap()[..8], 16).unwrap();
        let is_deleted = metadata["deletionTimestamp"].is_string();
        if is_new {
            let running = json!({"running": {"startedAt": Timestamp::now()}});
            self.report("Running", |_| running.clone());
            self.note(".began", "");
        } else if status["phase"] != "Running" {
            if metadata["deletionGracePeriodSeconds"].as_i64() > Some(0) && status["phase"] != "Pending" {
                self.admin.delete(&format!("{}?gracePeriodSeconds=0", self.path()));
            }
        } else if is_deleted {
            let got_sigterm = *process.got_sigterm.get_or_insert_with(|| {
                self.say_killing(if process.has_exited { PROXY } else { "app" });
                Instant::now()
            });
            if got_sigterm.elapsed() >= time_to_stop(chance / 1000, self.variable("FAILURES") != "0") {
                if !std::mem::replace(&mut process.has_exited, true) {
                    self.note("", "stopped\n");
                }
                self.exit(self.variable("ON_SIGTERM").parse().unwrap(), true);
            }
        } else if !process.has_exited && self.notes.join(format!("{}.go", self.variable("DRAW"))).exists() {
            let has_worked =
                process.began_work.get_or_insert_with(Instant::now).elapsed().as_secs() > chance / 100 % 3;
            if has_worked && fs::create_dir(self.notes.join(format!("{}.end", self.name))).is_ok() {
                let has_failed = chance % 100 < self.variable("FAILURES").parse().unwrap();
                process.has_exited = true;
                self.note("", if has_failed { "failed\n" } else { "done\n" });
                self.exit(if has_failed { chance % 2 * 39 + 3 } else { 0 }, false);
            }
        }
    }

    /// Ends the work with this code, unless it has ended, and with `is_stopped` the proxy too.
    fn exit(&self, code: u64, is_stopped: bool) {
        let pod = self.admin.get(&self.path()).body;
        let state_of = |name: &str| {
            let entry = items(&pod["status"]["containerStatuses"]).iter().find(|entry| entry["name"] == name);
            let state = entry.map_or(Value::Null, |entry| entry["state"].clone());
            if state["running"].is_null() || (name == PROXY && !is_stopped) {
                return state;
            }
            let code = if name == PROXY { 0 } else { code };
            let reason = if code == 0 { "Completed" } else { "Error" };
            json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": state["running"]["startedAt"], "finishedAt": Timestamp::now()}})
        };
        let phase = match state_of("app")["terminated"]["exitCode"] == 0 {
            _ if state_of(PROXY)["running"].is_object() => "Running",
            true => "Succeeded",
            false => "Failed",
        };
        if pod["status"]["phase"] == "Running" {
            self.report(phase, state_of);
        }
    }

    fn report(&self, phase: &str, state_of: impl Fn(&str) -> Value) {
        let entry = |container: &Value| {
            let state = state_of(container["name"].as_str().unwrap());
            json!({"name": container["name"], "image": "app:1", "imageID": "", "restartCount": 0, "ready": state["running"].is_object(), "state": state})
        };
        let entries: Vec<_> = items(&self.json["spec"]["containers"]).iter().map(entry).collect();
        self.admin.send(
            "PATCH",
            &format!("{}/status", self.path()),
            &json!({"status": {"phase": phase, "containerStatuses": entries}}),
        );
    }

    fn say_killing(&self, container: &str) {
        let about = json!({"kind": "Pod", "namespace": "default", "name": self.name, "uid": self.json["metadata"]["uid"], "fieldPath": format!("spec.containers{{{container}}}")});
        self.admin.create(&json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "killing-", "namespace": "default"}, "involvedObject": about,
            "type": "Normal", "reason": "Killing", "message": format!("Stopping container {container}"), "source": {"component": "kubelet"},
            "firstTimestamp": Timestamp::now(), "lastTimestamp": Timestamp::now(), "count": 1,
        }));
    }

    fn variable(&self, name: &str) -> &str {
        let mut variables = items(&self.json["spec"]["containers"][0]["env"]).iter();
        variables.find(|variable| variable["name"] == name).unwrap()["value"].as_str().unwrap()
    }

    fn note(&self, suffix: &str, text: &str) {
        fs::write(self.notes.join(format!("{}{suffix}", self.name)), text).unwrap();
    }

    fn path(&self) -> String {
        format!("/api/v1/namespaces/default/pods/{}", self.name)
    }
}
