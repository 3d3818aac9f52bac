//! The recorder, `why` and `check` at Kubernetes' full scale, on pods that a real kubelet wrote.

use std::{
    io::{BufWriter, Write},
    process::Command,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::{Value, json};
use support::{
    guard::{Guard, json_lines},
    pki::write,
    process::{self, Process, isolated},
    scenario::whole_event,
    story::{Pod, exit, never},
    traces, within,
};

use crate::{
    megabytes,
    mock::{Mock, Objects},
    servers::binary,
};

/// In a template, this stands for an object's number.
const NUMBER: &str = "NNNNNNNN";

struct Scale {
    runtime: tokio::runtime::Runtime,
    folder: tempfile::TempDir,
}

fn template(phase: &str) -> Pod {
    let mut states =
        traces::of("1.34.3/sidecar-job.jsonl").into_iter().map(|trace| trace.request()["object"].take());
    let now = Timestamp::now().strftime("%FT%TZ").to_string();
    let mut pod = Pod(states.find(|pod| pod["status"]["phase"] == phase).unwrap())
        .set("/metadata/name", format!("pod-{NUMBER}"))
        .set("/metadata/uid", format!("00000000-0000-4000-8000-0000{NUMBER}"))
        .set(
            "/metadata/ownerReferences",
            json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "big", "uid": "big"}]),
        );
    pod.0["metadata"]["managedFields"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|manager| manager["time"] = now.clone().into());
    let padding = "x".repeat(10_000_usize.saturating_sub(pod.0.to_string().len()));
    pod.annotate("padding", &padding)
}

fn numbered(count: usize, template: Value, offset: usize) -> Objects {
    let template = template.to_string();
    Objects(count, Arc::new(move |number| template.replace(NUMBER, &format!("{:08}", number + offset))))
}

/// The Job of every pod of a template.
fn big_job(end: &str) -> Objects {
    let metadata =
        json!({"name": "big", "uid": "big", "namespace": template("Running").0["metadata"]["namespace"]});
    numbered(1, json!({"metadata": metadata, "status": {"conditions": [{"type": end, "status": "True"}]}}), 0)
}

fn changed(count: usize, object: Value) -> Objects {
    numbered(count, json!({"type": "MODIFIED", "object": object}), 0)
}

fn timed(condition: impl FnMut() -> bool) -> f64 {
    let began = Instant::now();
    assert!(within(Duration::from_secs(600), condition));
    began.elapsed().as_secs_f64()
}

/// Its time, its peak memory as last seen, and its output.
fn measure(command: &mut Command) -> (f64, u64, String) {
    let (mut process, mut peak, began) = (Process::spawn(command), 0, Instant::now());
    while process.exit_status().is_none() {
        peak = peak.max(process.peak_memory());
        std::thread::sleep(Duration::from_millis(5));
    }
    (began.elapsed().as_secs_f64(), peak, process.stdout())
}

pub fn run() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let scale = Scale { runtime, folder: tempfile::tempdir().unwrap() };
    println!("\n## Scale, against a mock API server\n");
    [15_000, 150_000].into_iter().for_each(|count| scale.list_twice(count));
    scale.burst();
    scale.flood();
    scale.why();
    scale.why_beyond_its_room();
    [(1000, 10), (10_000, 10), (10_000, 1)]
        .into_iter()
        .for_each(|(count, failing)| scale.why_jobs(count, failing));
    scale.check();
    scale.first_failure();
}

impl Scale {
    fn command(&self, mock: &Arc<Mock>) -> Command {
        let mut command = isolated(binary());
        command.env("KUBECONFIG", mock.serve(&self.runtime, self.folder.path()));
        command
    }

    fn recorder(&self, mock: &Arc<Mock>) -> (Guard, f64) {
        let recorder = Guard::spawn(self.command(mock).args(["record", "--admin-listen=127.0.0.1:0"]), "");
        let seconds = timed(|| recorder.admin("readyz").0 == 200 && mock.pod_changes.receiver_count() > 0);
        (recorder, seconds)
    }

    fn records(&self, count: usize) -> Objects {
        let file = write(self.folder.path(), "pod", template("Succeeded").0.to_string());
        let record =
            Pod(process::run(isolated(binary()).args(["why", "-o", "json", "-f", &file])).parse().unwrap());
        numbered(count, record.set("/metadata/creationTimestamp", Timestamp::now().to_string()).0, 1_000_000)
    }

    fn list_twice(&self, count: usize) {
        let restarting = template("Running")
            .set("/status/containerStatuses/0/restartCount", 1)
            .set("/status/containerStatuses/0/lastState", exit(1).0["state"].clone());
        let [healthy, restarting] = [template("Running"), restarting].map(|pod| numbered(count, pod.0, 0).1);
        let pods = Objects(
            count,
            Arc::new(move |number| if number % 10 == 0 { restarting(number) } else { healthy(number) }),
        );
        let mock = Arc::new(Mock { pods, records: self.records(count * 2 / 15), ..Mock::default() });
        let (recorder, start) = self.recorder(&mock);
        mock.pod_changes.send_replace(numbered(1, json!({"type": "ERROR", "object": {"code": 410}}), 0));
        let relist = timed(|| recorder.metric("recorder_gaps_total", &[]) == 1.0);
        assert_eq!(
            [recorder.metric("recorder_records", &[]), recorder.metric("container_exits_total", &[])],
            [mock.records.0 as f64, 0.0]
        );
        println!(
            "{count} pods and {} records: start {start:.1} s, relist {relist:.1} s, peak {}",
            mock.records.0,
            megabytes(recorder.process.peak_memory())
        );
    }

    fn burst(&self) {
        const COUNT: usize = 20_000;
        let mock = Arc::new(Mock {
            pods: numbered(COUNT, template("Running").0, 0),
            throttle_every: Some(2000),
            ..Mock::default()
        });
        let (recorder, _) = self.recorder(&mock);
        mock.pod_changes.send_replace(changed(COUNT, template("Succeeded").0));
        let lines = timed(|| recorder.metric("pod_exits_total", &[]) == COUNT as f64);
        let rest = timed(|| recorder.metric("recorder_backlog", &[]) == 0.0);
        let (written, dropped) =
            (mock.written.load(Relaxed), recorder.metric("recorder_dropped_total", &[]) as usize);
        assert_eq!([recorder.process.stdout().lines().count(), written + dropped], [COUNT; 2]);
        println!(
            "A burst of {COUNT}: every line after {lines:.1} s, {written} writes after {:.1} s, {dropped} dropped, {} calls throttled, peak {}",
            lines + rest,
            mock.throttled.load(Relaxed),
            megabytes(recorder.process.peak_memory())
        );
    }

    fn flood(&self) {
        let mock = Arc::<Mock>::default();
        let (recorder, _) = self.recorder(&mock);
        let end_1000 = |batch: usize| {
            mock.pod_changes.send_replace(numbered(
                1000,
                json!({"type": "ADDED", "object": template("Succeeded").0}),
                batch * 1000,
            ));
            timed(|| mock.written.load(Relaxed) == batch * 1000)
        };
        let quiet = end_1000(1);
        let kill = json!({"source": "kubelet", "reason": "Killing", "message": "Container app failed liveness probe", "container": "app"});
        let kill = whole_event(&template("Running").0, &kill, Timestamp::now(), 0);
        let (sent, make) = (Arc::new(std::sync::atomic::AtomicUsize::new(0)), changed(0, kill).1);
        let counter = sent.clone();
        mock.event_changes.send_replace(Objects(
            600_000,
            Arc::new(move |_| make(2_000_000 + counter.fetch_add(1, Relaxed))),
        ));
        let after = |count| {
            timed(|| sent.load(Relaxed) >= count);
            megabytes(recorder.process.memory())
        };
        after(50_000);
        let (flooded, early, late) = (end_1000(2), after(200_000), after(600_000));
        println!(
            "1,000 records take {quiet:.1} s, and {flooded:.1} s in a flood of Events; {early} after 200,000 Events, {late} after 600,000"
        );
    }

    fn why(&self) {
        let mock = Arc::new(Mock {
            pods: numbered(2000, template("Succeeded").0, 0),
            records: self.records(8000),
            jobs: big_job("Complete"),
            ..Mock::default()
        });
        let (seconds, peak, table) = measure(self.command(&mock).args(["why", "job/big"]));
        assert!(table.contains("10000 pods: 10000 Completed."));
        println!("why over 10,000 attempts: {seconds:.1} s, peak {}", megabytes(peak));
    }

    /// The failures come first, so they are the oldest when the room runs out.
    fn why_beyond_its_room(&self) {
        let failed =
            template("Succeeded").failed().set("/status/containerStatuses/0/state/terminated/exitCode", 3);
        let [failed, succeeded] = [failed, template("Succeeded")].map(|pod| numbered(0, pod.0, 0).1);
        let make = move |number| if number < 5000 { failed(number) } else { succeeded(number) };
        let mock = Arc::new(Mock {
            pods: Objects(50_000, Arc::new(make)),
            jobs: big_job("Failed"),
            ..Mock::default()
        });
        let (seconds, peak, table) = measure(self.command(&mock).args(["why", "-A"]));
        let (_, peak_of_failures, failures) = measure(self.command(&mock).args(["why", "-A", "--failed"]));
        assert!(
            failures.starts_with("5000 pods: 5000 Error.") && peak_of_failures <= 128_000_000,
            "{}",
            megabytes(peak_of_failures)
        );
        println!("why --failed over 50,000 pods: peak {}", megabytes(peak_of_failures));
        let left_out = 45_000 - table.matches(" Succeeded ").count();
        assert!(
            table.starts_with("50000 pods: 45000 Completed, 5000 Error.")
                && table.matches(" Failed ").count() == 5000
        );
        assert!(table.contains(&format!("Counted, but not listed: {left_out} that succeeded")));
        println!(
            "why over 50,000 pods lists all 5,000 failures and leaves out {left_out} successes: {seconds:.1} s, peak {}",
            megabytes(peak)
        );
    }

    /// Each Job has five pods, and each pod an Event. One Job in `one_in` has failed, with all of its pods.
    fn why_jobs(&self, count: usize, one_in: usize) {
        const JOB: &str = "JJJJJJJJ";
        let has_failed = move |job: usize| job.is_multiple_of(one_in);
        let either = |[succeeded, failed]: [Value; 2], per_job: usize| {
            let [succeeded, failed] = [succeeded, failed].map(|object| numbered(0, object, 0).1);
            let make = move |number: usize| {
                let job = number / per_job;
                (if has_failed(job) { &failed } else { &succeeded })(number)
                    .replace(JOB, &format!("{job:08}"))
            };
            Objects(count * per_job, Arc::new(make))
        };
        let name = format!("job-{JOB}");
        let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name}]);
        let succeeded = template("Succeeded").set("/metadata/ownerReferences", owner);
        let failed =
            succeeded.clone().failed().set("/status/containerStatuses/0/state/terminated/exitCode", 3);
        let job = |kind: &str, reason: &str, count: &str| {
            let condition = json!({"type": kind, "status": "True", "reason": reason, "message": reason, "lastTransitionTime": Timestamp::now()});
            json!({
                "metadata": {"name": name, "uid": name, "namespace": succeeded.0["metadata"]["namespace"]},
                "spec": {"completions": 5, "parallelism": 5, "backoffLimit": 4, "template": {"spec": succeeded.0["spec"]}},
                "status": {"conditions": [condition], count: 5},
            })
        };
        let pull = json!({"source": "kubelet", "reason": "Pulling", "message": "Pulling image \"app:1\"", "container": "app"});
        let mock = Arc::new(Mock {
            jobs: either(
                [
                    job("Complete", "CompletionsReached", "succeeded"),
                    job("Failed", "BackoffLimitExceeded", "failed"),
                ],
                1,
            ),
            events: numbered(count * 5, whole_event(&succeeded.0, &pull, Timestamp::now(), 0), 0),
            pods: either([succeeded.0.clone(), failed.0], 5),
            ..Mock::default()
        });
        let (seconds, peak, lines) = measure(self.command(&mock).args(["why", "jobs", "-A", "-o", "json"]));
        let lines = json_lines(&lines);
        let with = |outcome: &str, code: i32| {
            lines.iter().filter(|line| line["outcome"] == outcome && line["exitCode"] == code).count()
        };
        let failures = count / one_in;
        assert_eq!(
            [
                with("Failed", 3),
                with("Succeeded", 0),
                mock.lists.lock().iter().filter(|it| *it == "events").count()
            ],
            [failures, count - failures, 1]
        );
        assert!(peak <= 128_000_000, "{}", megabytes(peak));
        println!(
            "why jobs over {count} Jobs and {} pods, with {failures} failed Jobs: {seconds:.1} s, peak {}",
            count * 5,
            megabytes(peak)
        );
    }

    fn check(&self) {
        let path = self.folder.path().join("audit.log");
        let mut log = BufWriter::new(std::fs::File::create(&path).unwrap());
        // Newest first.
        for (version, phase) in [(4, "Running"), (3, "Succeeded"), (2, "Running"), (1, "Pending")] {
            let pod = template(phase).set("/metadata/resourceVersion", version.to_string()).0;
            let Objects(count, make) = numbered(
                50_000,
                json!({"stage": "ResponseComplete", "verb": "patch", "objectRef": {"resource": "pods", "subresource": "status"}, "responseObject": pod}),
                0,
            );
            (0..count).for_each(|number| writeln!(log, "{}", make(number)).unwrap());
        }
        let bytes = log.into_inner().unwrap().metadata().unwrap().len();
        let (seconds, peak, report) = measure(isolated(binary()).args(["check", "-o", "json"]).arg(&path));
        assert!(report.lines().last().unwrap().contains(r#""phase-reverted":50000"#));
        println!("check over {:.1} GB: {seconds:.0} s, peak {}", bytes as f64 / 1e9, megabytes(peak));
    }

    /// Each pod runs for a minute, and one fails every second, so the search goes back through all of them. The whole
    /// command is timed, since the search alone takes under 2 ms, and then shows mostly what fits in the CPU's cache.
    fn first_failure(&self) {
        let seconds = [10_000, 100_000].map(|count: i64| {
            let at = |second: i64| Timestamp::from_second(1_700_000_000 + second).unwrap().to_string();
            let pod = |number| {
                let run = exit(1)
                    .set("/state/terminated/startedAt", at(number - 60))
                    .set("/state/terminated/finishedAt", at(number));
                let pod = never().failed().app(run).label("app", "train");
                format!("{}\n", pod.set("/metadata/name", format!("train-{number}")).0)
            };
            let file = write(self.folder.path(), "failures.json", (0..count).map(pod).collect::<String>());
            let ask = |_| {
                let (seconds, _, text) =
                    measure(isolated(binary()).args(["why", "-l", "app=train", "-f", &file]));
                assert!(text.starts_with("Pod default/train-0 "), "{}", text.lines().next().unwrap());
                seconds
            };
            (0..5).map(ask).fold(f64::MAX, f64::min)
        });
        println!(
            "why over 10,000 overlapping failures: {:.2} s, and over 100,000 {:.1} times as long",
            seconds[0],
            seconds[1] / seconds[0]
        );
        assert!(seconds[1] <= 12.0 * seconds[0]);
    }
}
