//! The reported faults: the rows of the table in `docs/rules.md`.

use super::{Case, case};
use crate::story::*;

pub struct Report {
    pub case: Case,
    /// With the validating webhook alone, in `reject` mode and in `repair` mode.
    pub cells: [&'static str; 3],
}

pub fn reports() -> Vec<Report> {
    let creating = || waiting("ContainerCreating");
    let report = |cells, case| Report { case, cells };
    vec![
        report(
            ["denied", "denied", "repaired"],
            case(
                "An evicted pod goes back to Running and `waiting`",
                always().failed().because("Evicted").app(exit(137)),
            )
            .written(|pod| pod.phase("Running").for_no_reason().app(creating()))
            .finds(["exit-overwritten", "phase-reverted"])
            .undone(),
        ),
        report(
            ["denied", "denied", "repaired"],
            case(
                "A kubelet restart turns Succeeded into Failed and drops the exit codes",
                never().succeeded().app(exit(0)),
            )
            .written(|pod| pod.failed().because("NodeAffinity").without("/status/containerStatuses"))
            .finds(["exit-dropped", "phase-flipped"])
            .undone(),
        ),
        report(
            ["warning", "repaired", "repaired"],
            case(
                "A rollout overwrites a deleted pod's exit with `waiting`",
                always().deleting().app(exit(0)),
            )
            .written(|pod| pod.app(creating()))
            .finds(["exit-overwritten"])
            .undone(),
        ),
        report(
            ["warning", "repaired", "repaired"],
            case(
                "The same, before the exit was ever reported (closed as unknown)",
                always().deleting().app(running()),
            )
            .written(|pod| pod.app(creating()))
            .finds(["exit-closed", "exit-unknown"])
            .repaired(|pod| pod.app(closed().started(1))),
        ),
        report(
            ["warning", "repaired", "repaired"],
            case(
                "A virtual kubelet ends a Succeeded pod as `waiting: Terminated` (exit 0, inferred)",
                never().app(running()),
            )
            .written(|pod| pod.succeeded().app(waiting("Terminated")))
            .finds(["exit-inferred"])
            .repaired(|pod| pod.app(inferred().started(1))),
        ),
        report(
            ["warning", "warning", "warning"],
            case("The same for a Failed pod, whose code never arrives", never().app(running()))
                .written(|pod| pod.failed().app(waiting("Terminated")))
                .finds(["exit-unknown"]),
        ),
        report(
            ["warning", "repaired", "repaired"],
            case(
                "`DisruptionTarget` is dropped as the pod fails",
                never().condition("DisruptionTarget", "True").app(running()),
            )
            .written(|pod| pod.failed().without("/status/conditions").app(exit(137)))
            .finds(["disruption-dropped"])
            .repaired(|pod| pod.condition("DisruptionTarget", "True")),
        ),
        report(
            ["denied", "denied", "repaired"],
            case(
                "A failure to read the logs replaces the runtime's error",
                never().failed().app(exit(128).message("no such executable")),
            )
            .written(|pod| pod.app(exit(128).message(LOG_READ_ERROR)))
            .finds(["message-lost"])
            .undone(),
        ),
        report(
            ["warning", "warning", "warning"],
            case("The same, from the first write on", never().app(creating()))
                .written(|pod| pod.failed().app(exit(128).message(LOG_READ_ERROR)))
                .finds(["message-masked"]),
        ),
    ]
}
