//! A trial that knows the truth. It draws Jobs of every shape, disturbs them at random, and asks `why` in every
//! way. The truth comes from what each pod wrote down and from the real Job controller, and from nothing of the product's.

mod draw;
mod job;
pub mod kubelet;
mod tally;

use std::{path::Path, process::Command, sync::Mutex, thread, time::Duration};

use draw::{Draw, Shape};
use job::Job;
use serde_json::{Value, json};
pub use tally::Tally;
use tally::{AFTERWARDS, RECORDED, WAITED};

use crate::{
    api::Api,
    eventually,
    pki::write,
    process::{Process, isolated},
    watch::Watch,
};

const RECORDS: &str = "/apis/pod-status-guard.io/v1alpha1/namespaces/default/podexits";

/// One namespace.
pub struct Trial<'a> {
    pub admin: &'a Api,
    pub kubeconfig: &'a str,
    /// `TRIAL_BINARY` names another to ask in its place.
    pub binary: &'a str,
    pub image: &'a str,
    /// Where the pods write down what they did.
    pub notes: &'a Path,
    pub pods: &'a Watch,
    pub is_recorded: bool,
}

/// Makes the cluster serve the kind Flow, with the short name `fl`.
pub fn define_custom_owner(admin: &Api) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "flows.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Flow", "plural": "flows", "shortNames": ["fl"]},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    admin.send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
    eventually("Flows are served", || {
        admin.get("/apis/example.com/v1/flows").is_ok() && admin.get("/apis/example.com/v1").is_ok()
    });
}

impl Trial<'_> {
    /// Runs so many Jobs at once.
    pub fn run(&self, seed: u64, count: usize, tally: &Mutex<Tally>) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let draws: Vec<_> =
            (0..count).map(|number| Draw::new(format!("s{seed}j{number}x"), &mut rng)).collect();
        let watch =
            Watch::of(self.admin, &format!("/apis/batch/v1/namespaces/{}/jobs", self.admin.namespace));
        thread::scope(|scope| {
            for draw in &draws {
                scope.spawn(|| self.try_job(&Job::create(self, &watch, draw), tally));
            }
        });
    }

    fn try_job(&self, job: &Job, tally: &Mutex<Tally>) {
        let questions = job.questions();
        let wait = |question: &String| Process::spawn(self.why(question).args(["--wait", "--timeout=600s"]));
        let mut waits: Vec<_> = questions.iter().map(wait).collect();
        for wait in &mut waits {
            eventually("the wait has begun", || {
                wait.stderr().contains("waiting:") || wait.exit_status().is_some()
            });
        }
        job.run();
        let truth = job.truth();
        *tally.lock().unwrap().jobs.entry(truth).or_default() += 1;
        let add = |way, how: &str, status: Option<i32>, said: String| {
            let has_trace = way != AFTERWARDS
                || status != Some(0)
                || truth != tally::Truth::Lost
                || job.has_trace_of_stop();
            let story =
                || format!("== {:?} is {truth:?}, and `{how}` gave {status:?} {way}:\n{said}", job.draw);
            tally.lock().unwrap().add(way, truth, status.unwrap(), has_trace, story);
        };
        for (question, wait) in questions.iter().zip(&mut waits) {
            // A wait that outlasts its Job by so long is as wrong as one that timed out.
            crate::within(Duration::from_secs(120), || wait.exit_status().is_some());
            let status = wait.exit_status().map_or(Some(124), |status| status.code());
            add(
                if self.is_recorded { RECORDED } else { WAITED },
                &format!("{question} --wait"),
                status,
                wait.stdout() + &wait.stderr(),
            );
        }

        let is_held_open = job.draw.shape == Shape::Proxy;
        let has_verdict =
            |record: &Value| record["spec"]["owner"]["name"] == job.name && record["spec"]["job"].is_object();
        if self.is_recorded && !is_held_open {
            crate::within(Duration::from_secs(30), || {
                thread::sleep(Duration::from_secs(1));
                self.admin.list(RECORDS).iter().any(has_verdict)
            });
        }
        if job.draw.is_cleaned_up {
            job.clean_up();
        }
        let ask = |question: &str, file: Option<String>| {
            let output = self
                .why(question)
                .args(file.as_ref().map(|file| format!("--filename={file}")))
                .output()
                .unwrap();
            let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            add(
                if self.is_recorded { RECORDED } else { AFTERWARDS },
                &format!("{question} {file:?}"),
                output.status.code(),
                said,
            );
        };
        questions.iter().for_each(|question| ask(question, None));
        let owners = [
            "/apis/batch/v1/namespaces/default/cronjobs",
            "/apis/example.com/v1/namespaces/default/flows",
            "/apis/batch/v1/namespaces/default/jobs",
        ];
        let everything = owners
            .into_iter()
            .chain(["/api/v1/namespaces/default/pods", "/api/v1/namespaces/default/events"]);
        // Only discovery knows a short name.
        let in_file = fastrand::choice(&questions).unwrap().replace("fl/", "flow/");
        ask(&in_file, Some(self.save(&job.name, everything.chain(self.is_recorded.then_some(RECORDS)))));
        if self.is_recorded && !is_held_open {
            ask(&questions[0], Some(self.save(&format!("{}-records", job.name), [RECORDS].into_iter())));
        }
    }

    fn why(&self, question: &str) -> Command {
        let mut why = isolated(std::env::var("TRIAL_BINARY").as_deref().unwrap_or(self.binary));
        why.env("KUBECONFIG", self.kubeconfig).args([
            "why",
            question,
            "--exit-code",
            "--namespace",
            &self.admin.namespace,
        ]);
        why
    }

    fn save<'c>(&self, name: &str, collections: impl Iterator<Item = &'c str>) -> String {
        let list = |collection| {
            let list = self.admin.get(collection).ok();
            format!("{{\"kind\": {}, \"items\": {}}}\n", list["kind"], list["items"])
        };
        write(self.notes, &format!("{name}.json"), collections.map(list).collect::<String>())
    }
}
