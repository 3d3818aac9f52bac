//! Statuses that tell a container's runs wrongly, or only in part.

use super::*;

pub fn all() -> Vec<Scenario> {
    let raised = |entry: Entry| entry.set("/restartCount", 1);
    let ran_once = |cause| {
        let want = with(answer("Unknown", cause, None, None), "containers/0/restartCount", 0);
        with(want, "containers/0/runsNotSeen", Value::Null)
    };
    let lost = || raised(waiting("ContainerCreating")).after(placeholder());
    let initialized = |pod: Pod, app| Status(pod.init("setup", ran(0, 0, 0)).app(app));
    let dies = |name, event_step, want| {
        let found = (event_step, event("kubelet", "SandboxChanged", "Pod sandbox changed"));
        scenario(name, [starts(), fails(1, 255), found], want)
    };
    // As the guard stores it: the exit is the witness's, and the rest of the entry the kubelet's.
    let repaired = |name, sent: &str, entry: Entry| {
        let exit =
            json!({"container": "app", "containerID": "containerd://1", "exitCode": 9, "reason": "Error"});
        let state = ran(0, 1, 9).set("/state/terminated/containerID", "containerd://1");
        let correction = json!({"rule": "exit-witnessed", "container": "app", "sent": sent});
        let pod = never().failed().because("Evicted").app(entry.in_state_of(state));
        let pod = pod.annotate(ANNOTATION, &json!({"v": 1, "corrections": [correction]}).to_string());
        let want = with(answer("Interrupted", "Evicted", None, 9), "containers/0/restartCount", 0);
        let want =
            with(with(want, "containers/0/runsNotSeen", Value::Null), "containers/0/source", "Witness");
        scenario(name, [starts(), (1, Status(pod.witnessed(exit)))], want)
    };
    vec![
        repaired("witnessed-over-a-lost-container", "waiting: ContainerCreating", lost()),
        repaired(
            "witnessed-over-a-placeholder",
            "exit unknown: ContainerStatusUnknown (137)",
            raised(placeholder()),
        ),
        scenario(
            "exit-starts-before-its-running-state",
            [(0, Status(never().app(up(1)))), (2, Status(never().failed().app(ran(0, 2, 3))))],
            with(answer("Failed", "Error", None, 3), "containers/0/runsNotSeen", Value::Null),
        ),
        scenario(
            "placeholder-raises-the-count",
            [starts(), (1, Status(never().failed().app(raised(placeholder()))))],
            with(with(ran_once("NodeLost"), "result", "Interrupted"), "detail", "ContainerLost"),
        ),
        scenario(
            "kubelet-loses-the-container",
            [
                starts(),
                (1, Status(never().app(lost()))),
                (2, Status(never().failed().app(lost().in_state_of(placeholder())))),
            ],
            with(with(ran_once("NodeLost"), "result", "Interrupted"), "detail", "ContainerLost"),
        ),
        scenario(
            "init-exit-is-dropped",
            [(0, initialized(never(), up(0))), fails(1, 3)],
            with(answer("Failed", "Error", None, 3), "containers/0/exitCode", 0),
        ),
        scenario(
            "count-falls-after-an-exit",
            [
                (0, Status(always().app(ran(0, 0, 3).set("/restartCount", 4)))),
                (1, Status(always().app(waiting("ContainerCreating")))),
                (2, Delete(0)),
            ],
            with(answer("Failed", "Error", None, 3), "containers/0/restartCount", 4),
        ),
        dies("runtime-makes-up-255", 1, answer("Interrupted", "NodeLost", "SandboxChanged", None)),
        dies("program-exits-with-255", 5, answer("Failed", "Error", None, 255)),
    ]
}
