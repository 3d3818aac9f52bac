//! What particular kubelets, runtimes and providers write, going by their source.

use super::{Case, case};
use crate::story::*;

const FILE_READ_ERROR: &str =
    "Error on reading termination log /var/lib/kubelet/pods/1/containers/app/2: input/output error";
const ASSUMED: &str = "Unable to get init container status from container runtime and pod has been initialized, treat it as exited normally";

pub fn upstream() -> Vec<Case> {
    let said = |message: &str| never().failed().app(exit(1).message(message));
    let appended = format!("task failed: {LOG_READ_ERROR}");
    let under = |runtime: &str, entry: Entry| entry.set("/containerID", format!("{runtime}://1"));
    let minus_one = |runtime: &str| {
        under(runtime, exit(-1)).set("/state/terminated/containerID", format!("{runtime}://1"))
    };
    let initialized = |pod: Pod, entry| pod.init("setup", entry).app(running());
    vec![
        case("the termination log cannot be read", said("disk full"))
            .written(|_| said(FILE_READ_ERROR))
            .finds(["message-lost"])
            .undone(),
        case("the log-read error takes the place of the application's part", said("task failed: disk full"))
            .written(|_| said(&appended))
            .finds(["message-lost"])
            .undone(),
        case("the log-read error is only appended", said("task failed")).written(|_| said(&appended)),
        case("a pod finishes with the error about its termination log", never().app(running()))
            .written(|_| said(FILE_READ_ERROR))
            .finds(["message-masked"]),
        case("a pod finishes with the runtime's message before the log-read error", never().app(running()))
            .written(|_| said(&appended)),
        case("CRI-O reads an exit after all", never().failed().app(minus_one("cri-o")))
            .written(|pod| pod.app(under("cri-o", exit(3)))),
        case("CRI-O loses an exit", never().failed().app(under("cri-o", exit(3))))
            .written(|pod| pod.app(minus_one("cri-o")))
            .finds(["exit-replaced"])
            .undone(),
        case("a Windows process exits with -1", never().app(running()))
            .written(|pod| pod.failed().app(minus_one("containerd"))),
        case("the kubelet assumes that an init container succeeded", initialized(never(), exit(0)))
            .written(|pod| initialized(pod, exit(0).message(ASSUMED)))
            .finds(["exit-replaced"])
            .undone(),
        case("an assumed exit gives way to a real one", initialized(never(), exit(0).message(ASSUMED)))
            .written(|pod| initialized(pod, exit(2))),
        case("CRI-O shows a finished init container as running", initialized(always(), exit(0)))
            .written(|pod| initialized(pod, running()))
            .finds(["exit-overwritten"])
            .undone(),
        case("kubelet 1.36 counts that as a restart", initialized(always(), exit(0)))
            .written(|pod| initialized(pod, running().set("/restartCount", 1)))
            .finds(["exit-overwritten"])
            .undone(),
        case("it does so on a finished pod too", initialized(always().failed(), exit(0)))
            .written(|pod| initialized(pod, running().set("/restartCount", 1)))
            .finds(["exit-overwritten"])
            .undone(),
        case("kubelet 1.36 shows an exited container as running", always().failed().app(exit(3)))
            .written(|pod| pod.app(running().set("/restartCount", 1)))
            .finds(["exit-overwritten"])
            .undone(),
        case(
            "kubelet 1.36 goes back to the run before, and keeps the count",
            on_failure().succeeded().app(recovered(2, 0).after(recovered(1, 1))),
        )
        .written(|pod| pod.app(recovered(1, 1).set("/restartCount", 1).after(recovered(2, 0))))
        .finds(["exit-replaced"])
        .undone(),
        case(
            "a placeholder raises the count of a run whose exit is stored",
            always().deleting().app(exit(3)),
        )
        .written(|pod| pod.app(placeholder().set("/restartCount", 1)))
        .finds(["exit-replaced"])
        .undone(),
        case("a running container's entry vanishes from an ending pod", never().app(running()))
            .written(|pod| pod.failed().without("/status/containerStatuses"))
            .finds(["exit-unknown"]),
        case("Container Instances gives a Failed pod the code 0", never().app(under("aci", running())))
            .written(|pod| pod.failed().app(under("aci", exit(0))))
            .finds(["exit-unknown"]),
        case("that 0 gives way to a real code", never().failed().app(under("aci", exit(0))))
            .written(|pod| pod.app(under("aci", exit(3)))),
        case("a kubelet's exit 0 in a Failed pod is not doubted", never().app(running()))
            .written(|pod| pod.failed().app(exit(0))),
    ]
}
