//! What came first, and whose work counts.

use super::*;

pub fn beside_a_helper() -> Vec<Scenario> {
    let then_deleted = |name, other: &'static str, want| {
        let both = |pod: Pod, app, entry| Status(pod.app(app).container(other, entry));
        let steps = [
            (0, both(never(), up(0), up(0))),
            (1, both(never(), ran(0, 1, 0), up(0))),
            (2, Delete(30)),
            (3, both(never().failed(), ran(0, 1, 0), ran(0, 3, 137))),
            (3, Delete(0)),
        ];
        scenario(name, steps, want)
    };
    let succeeded = || with(answer("Succeeded", "Completed", None, 0), "container", "app");
    let meshed = |pod: Pod, app, proxy| Status(pod.app(app).container("istio-proxy", proxy));
    vec![
        then_deleted("istio-proxy-is-a-helper", "istio-proxy", succeeded()),
        then_deleted("xcom-sidecar-is-a-helper", "airflow-xcom-sidecar", succeeded()),
        scenario(
            "the-works-code-stands-for-a-deleted-pod",
            [
                (0, meshed(never(), up(0), up(0))),
                (1, Delete(30)),
                (2, meshed(never().failed(), ran(0, 1, 0), ran(0, 2, 137))),
            ],
            with(answer("Interrupted", "Deleted", None, 0), "container", "app"),
        ),
    ]
}

pub fn with_two_clocks() -> Vec<Scenario> {
    let drained = |pod: Pod| marked(pod, "DisruptionTarget", "EvictionByEvictionAPI", "", 3);
    let behind = |name, since, exit| {
        let steps = [
            (0, Status(never().app(up(since)))),
            (3, Evict),
            (3, Status(drained(never().succeeded().app(ran(since, exit, 0))))),
            (4, Delete(0)),
        ];
        scenario(name, steps, answer("Interrupted", "Evicted", None, 0))
    };
    vec![
        behind("drained-on-a-node-that-is-behind", 0, 2),
        behind("drained-on-a-node-that-is-a-minute-behind", -30, -27),
        scenario(
            "finished-and-deleted-on-a-node-that-is-ahead",
            [
                (0, Status(never().app(up(2)))),
                (1, Status(never().succeeded().app(ran(2, 3, 0)))),
                (2, Delete(0)),
            ],
            answer("Succeeded", "Completed", None, 0),
        ),
        scenario(
            "deadline-passes-in-a-crash-loop",
            [
                (0, Status(on_failure().set("/spec/activeDeadlineSeconds", 4).app(up(0)))),
                (1, Status(crash_looping(on_failure()))),
                (
                    3,
                    Status(
                        crash_looping(on_failure().failed().because("DeadlineExceeded"))
                            .set("/status/startTime", at(0)),
                    ),
                ),
            ],
            answer("Failed", "Deadline", None, 2),
        ),
    ]
}

pub fn after_trouble_is_over() -> Vec<Scenario> {
    let creating = || (0, Status(never().phase("Pending").app(waiting("ContainerCreating"))));
    let no_mount =
        || (1, event("kubelet", "FailedMount", "MountVolume.SetUp failed for volume \"data\" : timeout"));
    let then_deleted =
        |name, next, want| scenario(name, [creating(), no_mount(), (2, next), (3, Delete(0))], want);
    let could_not_start = |detail| answer("Failed", "CouldNotStart", detail, None);
    let deleted = || answer("Interrupted", "Deleted", None, None);
    let shut_down = |pod: Pod| {
        let message = "Pod was terminated in response to imminent node shutdown.";
        pod.set("/status/reason", "Terminated").set("/status/message", message)
    };
    let again = |entry: Entry| entry.set("/restartCount", 1).after(ran(0, 1, 143));
    vec![
        then_deleted("mount-works-and-the-pod-runs", Status(never().app(up(2))), deleted()),
        then_deleted(
            "mount-works-and-a-pull-begins",
            event("kubelet", "Pulling", "Pulling image"),
            deleted(),
        ),
        then_deleted(
            "mount-works-and-the-pull-fails",
            Status(never().phase("Pending").app(waiting("ErrImagePull"))),
            could_not_start("ImagePullFailed"),
        ),
        then_deleted(
            "mount-works-and-the-sandbox-fails",
            event("kubelet", "FailedCreatePodSandBox", "no address"),
            could_not_start("SandboxFailed"),
        ),
        then_deleted(
            "mounted-secret-is-missing",
            event(
                "kubelet",
                "FailedMount",
                "MountVolume.SetUp failed for volume \"db\" : secret \"db\" not found",
            ),
            could_not_start("ConfigInvalid"),
        ),
        scenario(
            "sandbox-dies-and-the-pod-runs-again",
            [
                (0, Status(always().app(up(0)))),
                (1, event("kubelet", "SandboxChanged", "Pod sandbox changed")),
                (2, Status(always().app(again(up(2))))),
                (3, Delete(0)),
            ],
            deleted(),
        ),
        scenario(
            "sandbox-goes-as-the-pod-succeeds",
            [
                starts(),
                (1, event("kubelet", "SandboxChanged", "Pod sandbox changed")),
                (1, Status(never().succeeded().app(ran(0, 1, 0)))),
            ],
            answer("Succeeded", "Completed", None, 0),
        ),
        scenario(
            "fails-in-a-shutdown-and-then-succeeds",
            [
                (0, Status(on_failure().app(up(0)))),
                (1, Status(shut_down(on_failure().failed().app(ran(0, 1, 143))))),
                (2, Status(shut_down(on_failure().app(again(up(2)))))),
                (3, Status(shut_down(on_failure().succeeded().app(again(ran(2, 3, 0)))))),
            ],
            answer("Succeeded", "Completed", None, 0),
        ),
        scenario(
            "shut-down-long-after-a-restart",
            [
                (0, Status(always().app(again(up(1))))),
                (2, Status(shut_down(always().app(again(up(1)))))),
                (3, Status(shut_down(always().failed().app(again(ran(1, 3, 143)))))),
            ],
            answer("Interrupted", "NodeLost", None, 143),
        ),
    ]
}
