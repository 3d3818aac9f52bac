//! `-o answer`, which is a released format.

use pod_status_guard::why::print::Document;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use support::{files::lines, process::isolated, repository, story::*};

use crate::{BINARY, build::*, tables::ETL, why};

/// With `UPDATE_SNAPSHOTS=1`, it writes the file.
#[test]
fn the_schema_in_the_docs_is_that_of_the_type() {
    let schema =
        SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<Document>();
    let (schema, path) = (format!("{:#}\n", schema.as_value()), repository().join("docs/answer.schema.json"));
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&path, &schema).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), schema);
}

#[test]
fn there_is_one_document_also_where_json_has_no_line_and_where_there_is_no_answer() {
    let document = |text: &str| -> Value { text.lines().next().unwrap().parse().unwrap() };
    let alone = job("etl", FAILED, json!({"failed": 1})).0.to_string();
    let answer = document(&why(&alone, &["job/etl", "-o", "answer"]).1);
    assert_eq!(
        json!([answer["state"], answer["exitStatus"], answer["jobs"][0]["name"]]),
        json!(["Failed", 121, "etl"])
    );
    assert!(why(&alone, &["job/etl", "-o", "json"]).1.starts_with("warning: there is no pod to print"));

    let output = isolated(BINARY).args(["why", "-o", "answer", "--exit-code"]).output().unwrap();
    for (status, text) in [
        why(&alone, &["nobody", "-o", "answer", "--exit-code"]),
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap()),
    ] {
        assert_eq!(
            json!([status, document(&text)["state"], document(&text)["exitStatus"]]),
            json!([125, "Unknown", 125])
        );
    }
}

#[test]
fn a_job_that_its_proxy_holds_open_has_its_pod_and_its_code_in_json() {
    let held = live("a", ETL, never().app(ran(600, 500, 5)).container("istio-proxy", up(600)));
    let file = lines([job("etl", None, json!({"active": 1})).0, held.0]);
    let line: Value = why(&file, &["jobs", "-o", "json"]).1.parse().unwrap();
    assert_eq!(json!([line["pod"], line["exitCode"]]), json!(["a", 5]));
}
