//! `why -f` on Jobs, CronJobs and other groups of pods.

use serde_json::{Value, json};
use support::{files::lines, guard::json_lines, items, process::isolated, repository, story::*};

use crate::{
    BINARY,
    build::{finished, owner, rows},
    why,
};

fn case(name: &str) -> Value {
    let path = repository().join("tests/data/groups").join(name).with_extension("json");
    std::fs::read_to_string(path).unwrap().parse().unwrap()
}

fn objects(name: &str) -> Vec<Value> {
    items(&case(name)["items"]).to_vec()
}

/// The same objects under another name for the Job, and with other UIDs.
fn renamed(name: &str, job: &str) -> Vec<Value> {
    serde_json::from_str(&json!(objects(name)).to_string().replace("train", job)).unwrap()
}

/// The exit status, and the first line.
fn ask(objects: impl IntoIterator<Item = Value>, args: &str) -> (i32, String) {
    let (code, text) = why(&lines(objects), &Vec::from_iter(args.split_whitespace().chain(["--exit-code"])));
    (code, text.lines().next().unwrap().to_owned())
}

#[test]
fn every_saved_group_gets_its_status_and_its_words() {
    let files: Vec<_> = std::fs::read_dir(repository().join("tests/data/groups")).unwrap().collect();
    assert!(files.len() >= 9);
    for file in files {
        let case = case(file.unwrap().file_name().to_str().unwrap());
        let (code, text) = why(&case.to_string(), &[case["ask"].as_str().unwrap(), "--exit-code"]);
        let has = |words: &Value| text.to_lowercase().contains(&words.as_str().unwrap().to_lowercase());
        assert!(
            code == case["exitStatus"] && items(&case["says"]).iter().all(has),
            "{}: {code}\n{text}",
            case["about"]
        );
        assert!(!items(&case["neverSays"]).iter().any(has), "{text}");
    }
}

#[test]
fn the_first_line_has_the_first_failure_and_the_outcome() {
    for (name, start, outcome) in [
        (
            "one-rank-runs-out-of-memory",
            "failed: pod ml/train-2 on node n1 ended first (OutOfMemory, exit code 137, SIGKILL), and 3 more followed within 3 s.",
            "Failed",
        ),
        ("ranks-end-in-one-second", "failed: pod ml/train-1 on node n1 most likely ended first", "Failed"),
        (
            "one-rank-is-preempted",
            "was interrupted: pod ml/train-1 on node n1 ended first (Preempted",
            "Interrupted",
        ),
        ("a-drained-index-ran-again", "recovered: it is Complete", "Recovered"),
        (
            "the-annotation-is-on-the-job",
            "lost work: it is Complete, but only because pod train-a",
            "WorkLost",
        ),
    ] {
        let (code, line) = ask(objects(name), "job/train");
        assert!(
            line.starts_with(&format!("Job ml/train {start}"))
                && line.ends_with(&format!("Outcome: {outcome}.")),
            "{line}"
        );

        // Its own output is the records, which say the same when the Job is gone.
        let records = json_lines(&why(&lines(objects(name)), &["job/train", "-o", "json"]).1);
        let (code_from_records, from_records) = ask(records, "job/train");
        assert!(code_from_records == code && from_records.contains(start), "{from_records}");
    }
    let text = why(&lines(objects("an-old-preemption-is-not-the-cause")), &["job/train"]).1;
    assert!(
        text.contains("Earlier, pod train-1 was interrupted at 2026-01-05T10:01:40Z (Preempted"),
        "{text}"
    );
    let records = why(&lines(objects("the-last-attempt-is-gone")), &["job/train", "-o", "json"]).1;
    assert_eq!(why(&records, &["job/train", "--exit-code"]).0, 121);
}

#[test]
fn only_ends_at_one_moment_are_said_to_be_together() {
    let rank = |name, ended_ago| finished(name, Some(("PyTorchJob", "run")), (600, ended_ago), 1).0;
    for (pods, words) in [
        (vec![rank("a", 100), rank("b", 99)], "and 1 more ended together, within 1 s"),
        (
            vec![rank("a", 100), rank("b", 100), rank("c", 50)],
            "is among the first, which ended together, and 2 more ended within 50 s",
        ),
    ] {
        let (_, line) = ask(pods, "pytorchjob/run");
        assert!(line.contains(words), "{line}");
    }
}

#[test]
fn any_owner_and_a_selector_open_with_the_first_failure() {
    let pods = |owners: Value| {
        let all = objects("one-rank-runs-out-of-memory").into_iter().filter(|object| object["kind"] == "Pod");
        all.map(move |pod| Pod(pod).set("/metadata/ownerReferences", owners.clone()).label("team", "ml").0)
    };
    let bystander = Pod(objects("the-last-attempt-is-gone").remove(1)).without("/metadata/ownerReferences");
    let second = Pod(owner("Policy", "run")).without("/controller").0;
    let first_line = "Pod ml/train-2 on node n1 ended first (OutOfMemory, exit code 137, SIGKILL), and 3 more followed within 3 s.";
    for args in
        ["pytorchjob/run", "PyTorchJob/run", "pytorchjobs.kubeflow.org/run", "policies/run", "-l team=ml"]
    {
        let all = pods(json!([owner("PyTorchJob", "run"), second])).chain([bystander.0.clone()]);
        assert_eq!(ask(all, args), (137, first_line.to_owned()), "{args}");
    }
    assert_eq!(
        ask(pods(json!([owner("PyTorchJob", "run")])), "tfjob/run"),
        (125, "error: there is no tfjob run".into())
    );
    assert_eq!(
        ask(pods(json!([owner("Job", "run")])), "job.batch.volcano.sh/run"),
        (137, first_line.to_owned())
    );
}

#[test]
fn an_owner_of_jobs_goes_by_the_latest_job_of_each_name() {
    let in_set = |objects: Vec<Value>| {
        let own = |object: Value| match object["kind"] == "Job" {
            true => Pod(object).set("/metadata/ownerReferences", json!([owner("JobSet", "set")])).0,
            false => object,
        };
        objects.into_iter().map(own)
    };
    let recovered = || in_set(renamed("a-drained-index-ran-again", "driver"));
    let failed = || in_set(objects("one-rank-runs-out-of-memory"));
    let completed = json!({"kind": "JobSet", "apiVersion": "jobset.x-k8s.io/v1alpha2", "metadata": {"name": "set", "namespace": "ml"}, "status": {"terminalState": "Completed"}});
    assert_eq!(ask(recovered(), "jobset/set"), (125, "1 Job: 1 Recovered.".into()));
    assert_eq!(ask(recovered().chain([completed.clone()]), "jobset/set").0, 0);
    let (code, line) = ask(failed().chain(renamed("one-rank-is-preempted", "unrelated")), "jobset/set");
    assert!(code == 137 && line.starts_with("Pod ml/train-2 on node n1 ended first"), "{line}");
    assert_eq!(ask(in_set(objects("the-last-attempt-is-gone")), "jobset/set").0, 121);

    let restarted = json!(in_set(objects("a-drained-index-ran-again")).collect::<Vec<_>>()).to_string();
    let restarted: Vec<Value> =
        serde_json::from_str(&restarted.replace("uid-", "new-").replace("T10:", "T11:")).unwrap();
    assert_eq!(ask(failed().chain(restarted).chain([completed]), "jobset/set").0, 0);
}

fn night() -> String {
    let queued = json!({
        "kind": "Job", "metadata": {"name": "remote", "namespace": "ml", "uid": "remote", "labels": {"team": "data"}},
        "spec": {"managedBy": "kueue.x-k8s.io/multikueue"}, "status": {"active": 1},
    });
    let jobs = [
        renamed("one-rank-runs-out-of-memory", "hog"),
        renamed("a-drained-index-ran-again", "etl"),
        renamed("the-annotation-is-on-the-job", "lost"),
        renamed("the-last-attempt-is-gone", "old"),
        vec![queued],
    ];
    lines(jobs.concat())
}

#[test]
fn why_jobs_has_a_row_for_each_job() {
    let table = why(&night(), &["jobs", "-n", "ml"]).1;
    assert_eq!(
        rows(&table),
        [
            "5 Jobs: 1 Recovered, 1 WorkLost, 2 Failed, 1 not ended.",
            "",
            "JOB OUTCOME ATTEMPTS DURATION CAUSE POD ENDED",
            "remote - 1 - Managed by kueue.x-k8s.io/multikueue - -",
            "old Failed 2 6m37s BackoffLimitExceeded - 2026-01-05T10:06:37Z",
            "lost WorkLost 1 1m47s Evicted lost-a 2026-01-05T10:01:47Z",
            "hog Failed 4 1m47s OutOfMemory hog-2 2026-01-05T10:01:47Z",
            "etl Recovered 3 6m37s Evicted etl-0 2026-01-05T10:06:37Z",
        ]
    );
    let listed = |args: &str| {
        let text =
            why(&night(), &Vec::from_iter(["jobs", "-o", "json"].into_iter().chain(args.split(' ')))).1;
        json!(
            json_lines(&text)
                .iter()
                .map(|line| json!([line["name"], line.get("outcome"), line["pod"]]))
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(
        listed("--failed"),
        json!([["old", "Failed", null], ["lost", "WorkLost", "lost-a"], ["hog", "Failed", "hog-2"]])
    );
    assert_eq!(listed("--failed --since=2026-01-05T10:05:00Z"), json!([["old", "Failed", null]]));
    assert_eq!(listed("--cause=OutOfMemory"), json!([["hog", "Failed", "hog-2"]]));
    assert_eq!(listed("-l team=data"), json!([["remote", null, null]]));
    assert!(why(&night(), &["jobs", "-l", "team=("]).1.contains("bad selector: 'team=('"));
    assert_eq!(
        why(
            &never().set("/metadata/name", "jobs").failed().app(exit(3)).0.to_string(),
            &["pod/jobs", "--exit-code"]
        )
        .0,
        3
    );
}

#[test]
fn a_job_that_another_controller_manages_runs_elsewhere() {
    let line = why(&night(), &["job/remote"]).1;
    assert!(
        line.starts_with(
            "Job ml/remote has not ended: it runs elsewhere, managed by kueue.x-k8s.io/multikueue"
        ),
        "{line}"
    );
}

#[test]
fn files_with_no_pod_are_about_their_jobs() {
    let job = |name| renamed("the-last-attempt-is-gone", name).remove(0);
    let (code, line) = ask([job("one")], "");
    assert!(code == 121 && line.starts_with("Job ml/one failed"), "{line}");
    assert_eq!(ask([job("one"), job("two")], ""), (121, "2 Jobs: 2 Failed.".into()));
}

#[test]
fn a_cron_job_says_what_is_out_of_the_ordinary() {
    let skipping = objects("runs-are-skipped");
    let cron_job =
        |spec: Value, status: Value| Pod(skipping[0].clone()).set("/spec", spec).set("/status", status).0;
    let refusal = Pod(skipping[3].clone()).set("/reason", "FailedCreate").set("/message", "exceeded quota");
    let next_run =
        Pod(skipping[1].clone()).set("/metadata/name", "report-29460122").set("/metadata/uid", "next");
    let next_run = next_run.set("/metadata/creationTimestamp", "2026-01-05T10:01:00Z").0;
    let replaced = objects("a-run-is-replaced");
    let replacing = "CronJob ml/report replaced Job report-29460121, which had not finished";
    for (objects, start) in [
        (skipping.clone(), "CronJob ml/report is skipping runs behind Job report-29460121"),
        (skipping[..3].to_vec(), "The latest run of CronJob ml/report, Job report-29460121, has not ended"),
        (
            vec![cron_job(json!({"suspend": true}), json!({}))],
            "CronJob ml/report is suspended, and has never run.",
        ),
        (
            vec![cron_job(json!({}), json!({})), refusal.0],
            "CronJob ml/report has never run, and could not start a run: exceeded quota.",
        ),
        (vec![replaced[0].clone(), replaced[2].clone(), next_run.clone()], replacing),
        (vec![replaced[0].clone(), replaced[1].clone(), next_run.clone()], replacing),
        // Under any other policy, that Event is about the CronJob's history.
        (vec![skipping[0].clone(), replaced[2].clone(), next_run], "The latest run of CronJob"),
    ] {
        let (code, line) = ask(objects, "cronjob/report");
        assert!(code == 123 && line.starts_with(start), "{start}: {code} {line}");
    }
}

#[test]
fn a_usage_error_cannot_pass_for_the_works_own_code() {
    let code = |args: &str, variable: &str| {
        let mut command = isolated(BINARY);
        command
            .args(args.split(' '))
            .env("POD_STATUS_GUARD_EXIT_CODE", variable)
            .output()
            .unwrap()
            .status
            .code()
            .unwrap()
    };
    assert_eq!(code("why job/x --wiat --exit-code", "false"), 125);
    assert_eq!(code("why --exit-code --timeout=soon", "false"), 125);
    assert_eq!(code("why job/x --wiat", "true"), 125);
    assert_eq!([code("why job/x --wiat", "false"), code("check --wiat", "true")], [2, 2]);
}
