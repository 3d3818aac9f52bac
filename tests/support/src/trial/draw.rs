//! Jobs of every shape, drawn at random.

use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};

/// The label of a Job and its pods, whose value is the name of its draw.
pub const LABEL: &str = "trial";
pub const PROXY: &str = "istio-proxy";

/// What each pod runs. It goes by its UID, and writes down what it really did. Whoever makes the folder `.end` first
/// decides whether its work ends by itself, so a stop never comes too close to that end to be told from it.
const WORK: &str = r#"note=/notes/$NAME; chance=$((0x${UID%%-*}))
trap 'echo stopped >$note; exit $ON_SIGTERM' TERM
: >$note.began
until [ -e /notes/$DRAW.go ]; do sleep 1 & wait; done
sleep $((chance / 100 % 3 + 1)) & wait
mkdir $note.end 2>/dev/null || { sleep 9999 & wait; }
trap '' TERM
[ $((chance % 100)) -ge $FAILURES ] || { echo failed >$note; exit $((chance % 2 * 39 + 3)); }
echo done >$note"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Single,
    Counted,
    Indexed,
    PerIndex,
    FailurePolicy,
    SuccessPolicy,
    Proxy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    None,
    /// With its history limits.
    CronJob(u8),
    Custom,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disturbance {
    Eviction,
    Deletion,
    ForceDeletion,
    Suspension,
    Deadline,
    LostNode,
}

#[derive(Debug)]
pub struct Draw {
    pub name: String,
    pub shape: Shape,
    pub owner: Owner,
    pub has_ttl: bool,
    pub disturbance: Option<Disturbance>,
    /// Its finished pods are deleted before anyone asks afterwards.
    pub is_cleaned_up: bool,
    backoff_limit: u8,
    /// The percentage of its pods that fail by themselves.
    failures: u8,
    on_sigterm: u8,
}

impl Draw {
    pub fn new(name: String, rng: &mut Rng) -> Self {
        use {Disturbance::*, Shape::*};
        let shape = rng
            .choice([Single, Single, Counted, Indexed, PerIndex, FailurePolicy, SuccessPolicy, Proxy])
            .unwrap();
        let disturbances = [Eviction, Deletion, ForceDeletion, Suspension, Deadline, LostNode];
        // A wait may rightly end while a proxy holds a Job, and a suspension would then start its work anew.
        let disturbance = rng.choice(&disturbances[..if shape == Proxy { 3 } else { 6 }]).copied();
        let owner = [Owner::None, Owner::None, Owner::CronJob(rng.u8(0..2)), Owner::Custom];
        Self {
            name,
            shape,
            owner: rng.choice(owner).unwrap(),
            has_ttl: rng.u8(0..5) == 0,
            disturbance: disturbance.filter(|_| rng.u8(0..4) > 0),
            is_cleaned_up: rng.u8(0..6) == 0,
            backoff_limit: rng.u8(0..2),
            failures: rng.choice([0, 0, 30]).unwrap(),
            on_sigterm: rng.choice([0, 0, 143]).unwrap(),
        }
    }

    pub fn completions(&self) -> usize {
        if self.shape == Shape::Single { 1 } else { 2 }
    }

    /// The metadata and the spec of its Job. `notes` is a folder of the node.
    pub fn job(&self, image: &str, notes: &Path) -> Value {
        let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
        let value = |name, value: &dyn ToString| json!({"name": name, "value": value.to_string()});
        let env = [
            field("NAME", "metadata.name"),
            field("UID", "metadata.uid"),
            value("DRAW", &self.name),
            value("FAILURES", &self.failures),
            value("ON_SIGTERM", &self.on_sigterm),
        ];
        let container = |name, script| {
            json!({
                "name": name, "image": image, "imagePullPolicy": "Never", "command": ["sh", "-c", script], "env": env,
                "volumeMounts": [{"name": "notes", "mountPath": "/notes"}],
            })
        };
        let mut containers = vec![container("app", WORK)];
        containers.extend(
            (self.shape == Shape::Proxy).then(|| container(PROXY, "trap 'exit 0' TERM; sleep 9999 & wait")),
        );
        let metadata = json!({"labels": {LABEL: self.name}});
        let mut spec = json!({
            "completions": self.completions(), "parallelism": self.completions(), "backoffLimit": self.backoff_limit,
            "ttlSecondsAfterFinished": self.has_ttl.then_some(0),
            "template": {"metadata": metadata, "spec": {
                "nodeName": "n1", "hostNetwork": true, "automountServiceAccountToken": false, "restartPolicy": "Never",
                "containers": containers, "volumes": [{"name": "notes", "hostPath": {"path": notes}}],
            }},
        });
        let rules = json!([
            {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
            {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}},
        ]);
        let more = match self.shape {
            Shape::Single | Shape::Proxy => json!({}),
            Shape::Counted => json!({"parallelism": self.backoff_limit + 1}),
            Shape::Indexed => json!({"completionMode": "Indexed"}),
            Shape::PerIndex => {
                json!({"completionMode": "Indexed", "backoffLimit": null, "backoffLimitPerIndex": self.backoff_limit})
            }
            Shape::FailurePolicy => json!({"podFailurePolicy": {"rules": rules}}),
            Shape::SuccessPolicy => {
                json!({"completionMode": "Indexed", "successPolicy": {"rules": [{"succeededCount": 1}]}})
            }
        };
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({"metadata": metadata, "spec": spec})
    }
}
