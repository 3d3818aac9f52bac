//! Kills for a probe, which only Events show, and what merely looks like one.

use super::*;

const KILLED: &str = "Container app failed liveness probe, will be restarted";

fn unhealthy() -> Step {
    event("kubelet", "Unhealthy", "Liveness probe failed: connection refused")
}

fn stopping() -> Step {
    event("kubelet", "Killing", "Stopping container app")
}

pub fn all() -> Vec<Scenario> {
    let by_probe = |code| answer("Failed", "Error", "LivenessProbeFailed", code);
    let exits_with_0 = |name, pod: Pod, failure, want| {
        let succeeds = Status(never().succeeded().app(ran(0, 2, 0)));
        scenario(name, [(0, Status(pod.app(up(0)))), (2, failure), (2, stopping()), (2, succeeds)], want)
    };
    let strict = json!({"exec": {"command": ["false"]}, "failureThreshold": 1});
    let strict = never().set("/spec/containers/0/livenessProbe", strict);
    // The kubelet has sent Events for the first run only.
    let in_a_loop = |name, last: Entry, want| {
        let backing_off = |count, exit| {
            Status(always().app(waiting("CrashLoopBackOff").set("/restartCount", count).after(exit)))
        };
        let steps = [
            (0, Status(always().app(up(0)))),
            (1, event("kubelet", "Killing", KILLED)),
            (1, backing_off(0, ran(0, 1, 137))),
            (3, backing_off(1, ran(2, 3, 137))),
            (5, backing_off(2, last)),
            (5, Delete(0)),
        ];
        scenario(name, steps, want)
    };
    let both = |pod: Pod, app, other| Status(pod.app(app).container("other", other));
    let combined = "(combined from similar events): Container other failed liveness probe";
    vec![
        exits_with_0(
            "probe-fails-once-as-it-finishes",
            never(),
            unhealthy(),
            answer("Succeeded", "Completed", None, 0),
        ),
        exits_with_0("probe-kill-ends-in-0", never(), unhealthy().with("since", at(1)), by_probe(0)),
        exits_with_0("one-failure-is-the-threshold", strict, unhealthy(), by_probe(0)),
        scenario(
            "probe-fails-and-the-pod-is-deleted",
            [
                starts(),
                (2, unhealthy().with("since", at(1))),
                (2, Delete(30)),
                (2, stopping()),
                (3, Status(never().succeeded().app(ran(0, 3, 0)))),
            ],
            answer("Interrupted", "Deleted", None, 0),
        ),
        scenario(
            "deleted-while-a-probe-kills-it",
            [starts(), (1, event("kubelet", "Killing", KILLED)), (2, Delete(30)), fails(3, 137)],
            by_probe(137),
        ),
        in_a_loop("probe-loop-outlasts-its-events", ran(4, 5, 137), by_probe(137)),
        in_a_loop("probe-loop-turns-into-a-crash", ran(4, 5, 1), answer("Failed", "Error", None, 1)),
        scenario(
            "combined-event-has-another-field-path",
            [
                (0, both(never(), up(0), up(0))),
                (1, event("kubelet", "Killing", combined)),
                (2, both(never().failed(), ran(0, 1, 3), ran(0, 2, 137))),
            ],
            with(answer("Failed", "Error", None, 3), "container", "app"),
        ),
    ]
}
