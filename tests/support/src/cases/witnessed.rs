use serde_json::{Value, json};

use super::{Case, case};
use crate::story::*;

fn with(mut exit: Value, field: &str, value: impl Into<Value>) -> Value {
    exit[field] = value.into();
    exit
}

pub fn witnessed() -> Vec<Case> {
    let lost = || placeholder().set("/restartCount", 1);
    let evicted =
        |name, stored: Pod| case(name, stored.app(running())).written(|pod| pod.failed().app(lost()));
    let ignored =
        |name, message: String| evicted(name, never().with_evidence(&message)).finds(["exit-unknown"]);
    let of = |version: u8, exit: Value| json!({"v": version, "exits": [exit]}).to_string();
    let no_start = |message| exit(128).reason("StartError").message(message);
    vec![
        case(
            "a rollout loses an exit that was witnessed",
            always().deleting().app(running()).witnessed(evidence(1, 3)),
        )
        .written(|pod| pod.app(waiting("ContainerCreating")))
        .finds(["exit-witnessed"])
        .repaired(|pod| pod.app(waiting("ContainerCreating").in_state_of(recovered(1, 3)))),
        evicted("an eviction loses an exit that was witnessed", never().witnessed(evidence(1, 3)))
            .finds(["exit-witnessed"])
            .repaired(|pod| pod.app(lost().in_state_of(recovered(1, 3)))),
        case("the witness's own write corrects a stored placeholder", never().failed().app(lost()))
            .written(|pod| pod.witnessed(with(evidence(1, 3), "last", true)))
            .finds(["exit-witnessed"])
            .repaired(|pod| pod.app(lost().in_state_of(recovered(1, 3)))),
        case(
            "a placeholder with no ID needs the witness's word that it was the last run",
            never().failed().app(lost()),
        )
        .written(|pod| pod.witnessed(evidence(1, 3))),
        case("a start failure gets the runtime's error", never().app(waiting("ContainerCreating")))
            .written(|pod| {
                pod.failed().app(no_start(LOG_READ_ERROR)).witnessed(with(
                    evidence(1, 128),
                    "message",
                    "no such file",
                ))
            })
            .finds(["exit-witnessed"])
            .repaired(|pod| pod.app(no_start("no such file"))),
        case(
            "the kubelet's own exit wins over the witness's",
            always().deleting().app(running()).witnessed(evidence(1, 3)),
        )
        .written(|pod| pod.app(exit(4))),
        case(
            "evidence hides no running container",
            always().deleting().app(running()).witnessed(evidence(1, 3)),
        )
        .written(|pod| pod.app(running().run(2))),
        case(
            "an older run's witnessed exit does not replace a newer run's",
            on_failure().deleting().app(exit(1).run(2)).witnessed(evidence(1, 3)),
        )
        .written(|pod| pod.app(running().in_state_of(placeholder())))
        .finds(["exit-replaced"])
        .undone(),
        case(
            "a placeholder's raised count makes no new run of one that was witnessed",
            on_failure().deleting().app(exit(1)).witnessed(evidence(1, 3)),
        )
        .written(|pod| pod.app(lost()))
        .finds(["exit-replaced"])
        .undone(),
        case(
            "a retry's witnessed exit is better than an inferred one",
            on_failure().app(exit(1)).witnessed(evidence(2, 0)),
        )
        .written(|pod| pod.succeeded().app(waiting("Terminated").run(2)))
        .finds(["exit-witnessed"])
        .repaired(|pod| pod.app(waiting("Terminated").run(2).in_state_of(recovered(2, 0)))),
        case(
            "a start failure that is put back gets the runtime's error at once",
            never().failed().app(no_start(LOG_READ_ERROR)).witnessed(with(
                evidence(1, 128),
                "message",
                "no such file",
            )),
        )
        .written(|pod| pod.app(waiting("ContainerCreating")))
        .finds(["exit-overwritten"])
        .repaired(|pod| pod.app(no_start("no such file"))),
        case(
            "a raised count makes no successful retry of a run that was witnessed",
            on_failure().app(exit(1)).witnessed(evidence(1, 3)),
        )
        .written(|pod| pod.succeeded().app(waiting("Terminated").set("/restartCount", 1)))
        .finds(["exit-overwritten"])
        .repaired(|pod| pod.app(exit(1))),
        case(
            "no placeholder follows the run that the witness calls the last",
            always().deleting().app(recovered(1, 3)).witnessed(with(evidence(1, 3), "last", true)),
        )
        .written(|pod| pod.app(placeholder().run(2)))
        .finds(["exit-replaced"])
        .undone(),
        case(
            "an earlier run's message does not keep the runtime's error from a start failure",
            on_failure().deleting().app(exit(1).message("bye")).witnessed(with(
                evidence(2, 128),
                "message",
                "no such file",
            )),
        )
        .written(|pod| pod.app(no_start(LOG_READ_ERROR).run(2)))
        .finds(["exit-witnessed"])
        .repaired(|pod| pod.app(no_start("no such file").run(2))),
        case(
            "an entry that comes back gets its witnessed exit at once",
            never().failed().app(placeholder().run(1)).witnessed(evidence(1, 3)),
        )
        .written(|pod| pod.without("/status/containerStatuses"))
        .finds(["exit-dropped"])
        .repaired(|pod| pod.app(recovered(1, 3))),
        case(
            "the last run's exit is taken although the stored entry is about the run before",
            always().deleting().app(exit(1)).witnessed(with(evidence(2, 3), "last", true)),
        )
        .written(|pod| pod.app(waiting("ContainerCreating")))
        .finds(["exit-witnessed"])
        .repaired(|pod| pod.app(waiting("ContainerCreating").in_state_of(recovered(2, 3)))),
        case(
            "a run that the witness took for the last does not stand for the one after it",
            never().app(running().run(2)).witnessed(with(evidence(1, 3), "last", true)),
        )
        .written(|pod| pod.failed().app(lost()))
        .finds(["exit-unknown"]),
        case(
            "the kubelet's own account in lastState is better than the witness's",
            always().deleting().app(running()).witnessed(evidence(1, 3)),
        )
        .written(|pod| pod.app(waiting("ContainerCreating").after(exit(3).message("bye"))))
        .finds(["exit-recovered"])
        .repaired(|pod| {
            pod.app(waiting("").after(exit(3).message("bye")).in_state_of(exit(3).message("bye")))
        }),
        case(
            "a later run's exit in lastState is better than the witnessed exit of the stored run",
            on_failure()
                .failed()
                .app(placeholder().set("/containerID", "containerd://run1"))
                .witnessed(evidence(1, 3)),
        )
        .written(|pod| pod.app(waiting("ContainerCreating").after(recovered(2, 4))))
        .finds(["exit-overwritten"])
        .repaired(|pod| pod.app(waiting("").after(recovered(2, 4)).in_state_of(recovered(2, 4)))),
        case(
            "a run in lastState that began after the witnessed one ended is better, whenever that began",
            (always().deleting().app(recovered(1, 0))).witnessed(with(
                evidence(1, 3),
                "startedAt",
                Value::Null,
            )),
        )
        .written(|pod| {
            pod.app(
                waiting("CrashLoopBackOff").set("/containerID", "containerd://run1").after(recovered(2, 4)),
            )
        })
        .finds(["exit-overwritten"])
        .repaired(|pod| {
            pod.app(
                waiting("")
                    .set("/containerID", "containerd://run1")
                    .after(recovered(2, 4))
                    .in_state_of(recovered(2, 4)),
            )
        }),
        case("evidence changes no live pod", always().app(running()).witnessed(evidence(1, 3)))
            .written(|pod| pod.app(waiting("CrashLoopBackOff"))),
        case(
            "a witnessed exit that could strand a deletion is not stored",
            never().deleting().app(running()).witnessed(evidence(1, 3)),
        )
        .written(|pod| pod.app(waiting("ContainerCreating")))
        .finds(["exit-unknown"]),
        evicted(
            "an annotation is no evidence",
            never().annotate("pod-status-guard.io/ExitWitnessed", &of(1, evidence(1, 3))),
        )
        .finds(["exit-unknown"]),
        ignored("evidence for another container ID", of(1, evidence(2, 3))),
        ignored("evidence of an unknown version", of(2, evidence(1, 3))),
        ignored("damaged evidence", of(1, evidence(1, 3))[..40].to_owned()),
        ignored("evidence with no code", of(1, evidence(1, 3)).replace("exitCode", "code")),
        ignored("oversized evidence", of(1, with(evidence(1, 3), "padding", "x".repeat(17_000)))),
        ignored("evidence of a lost task", of(1, with(evidence(1, 255), "reason", "Unknown"))),
    ]
}
