//! Objects as people save them, and `why` on such a file.

use serde_json::Value;

use crate::{pki::write, process::isolated};

pub fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

pub fn pretty(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record:#}\n")).collect()
}

pub fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

/// The exit status, and standard output followed by standard error.
pub fn why(binary: &str, input: &str, args: &[&str]) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "saved", input);
    let output = isolated(binary).args(["why", "-f", &file]).args(args).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}
