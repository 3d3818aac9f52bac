//! Holds `src/` to the picture in `docs/architecture.md`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use proc_macro2::{TokenStream, TokenTree};

/// A part may use the rows before its own, and nothing in its own row.
const LAYERS: &[&[&str]] = &[
    &["text"],
    &["api"],
    &["pod"],
    &["cause"],
    &["job"],
    &["rules", "ending"],
    &["policy"],
    &["service", "saved"],
    &["webhook", "recorder", "witness"],
    &["check", "why", "doctor"],
    &["cli"],
];
/// These rows and the ones before them do no I/O, read no clock and await nothing.
const LAST_PURE_ROW: usize = 6;
const IMPURE: [&str; 8] = ["async", "tokio", "tracing", "Client", "fs", "io", "Instant", "SystemTime"];

fn row(part: &str) -> usize {
    let row = LAYERS.iter().position(|parts| parts.contains(&part));
    row.unwrap_or_else(|| panic!("give {part} a place in LAYERS and in docs/architecture.md"))
}

/// The code without its comments and strings.
fn words(tokens: TokenStream) -> Vec<String> {
    let flatten = |token| match token {
        TokenTree::Group(group) => [vec!["{".into()], words(group.stream()), vec!["}".into()]].concat(),
        TokenTree::Literal(_) => Vec::new(),
        other => vec![other.to_string()],
    };
    tokens.into_iter().flat_map(flatten).collect()
}

/// The first names under `root`: `a` and `c` for `root::{a::b, c}`.
fn names_under<'a>(words: &'a [String], root: &str) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for start in (3..words.len()).filter(|&start| words[start - 3..start] == [root, ":", ":"]) {
        let mut depth = 0;
        for (before, word) in words[start - 1..].iter().zip(&words[start..]) {
            match word.as_str() {
                "{" => depth += 1,
                "}" => depth -= 1,
                name if depth == 0 || (depth == 1 && before != ":" && name != ":") => {
                    names.insert(name);
                }
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    names.retain(|name| name.starts_with(char::is_alphabetic));
    names
}

fn faults(files: &BTreeMap<PathBuf, String>) -> Vec<String> {
    let files: BTreeMap<_, _> =
        files.iter().map(|(path, code)| (path, words(code.parse().unwrap()))).collect();
    let stem = |path: &Path| path.file_stem().unwrap().to_str().unwrap().to_owned();
    let mut faults = Vec::new();
    for (path, words) in files.iter().filter(|(path, _)| !["lib", "main"].contains(&&*stem(path))) {
        let (part, name) = (stem(path.iter().next().unwrap().as_ref()), path.display());
        let mut used = names_under(words, "crate");
        // Enough `super`s reach the root too.
        used.extend(names_under(words, "super").into_iter().filter(|name| {
            LAYERS.concat().contains(name) && !files.contains_key(&path.with_file_name(format!("{name}.rs")))
        }));
        for other in used.into_iter().filter(|other| *other != part && row(other) >= row(&part)) {
            faults.push(format!("{name} uses {other}"));
        }
        let reads_clock = words.windows(4).any(|call| call == ["Timestamp", ":", ":", "now"]);
        if row(&part) <= LAST_PURE_ROW && (reads_clock || words.iter().any(|word| IMPURE.contains(&&**word)))
        {
            faults.push(format!("{name} is not pure"));
        }
        for sibling in names_under(words, "super") {
            let theirs = files.get(&path.with_file_name(format!("{sibling}.rs")));
            if theirs.is_some_and(|theirs| names_under(theirs, "super").contains(&*stem(path))) {
                faults.push(format!("{name} and {sibling} use each other"));
            }
        }
    }
    faults
}

fn read_all(root: &Path, folder: &Path, files: &mut BTreeMap<PathBuf, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            read_all(root, &path, files);
        } else {
            files.insert(path.strip_prefix(root).unwrap().to_owned(), fs::read_to_string(&path).unwrap());
        }
    }
}

#[test]
fn imports_follow_the_arrows() {
    let (root, mut files) = (support::repository().join("src"), BTreeMap::new());
    read_all(&root, &root, &mut files);
    assert!(files.len() > 50);
    assert_eq!(faults(&files), [""; 0]);
}

#[test]
fn each_kind_of_fault_is_found() {
    let files = [
        ("api/a.rs", "use crate::{text::one_line, pod::{Exit, Text}};"),
        ("check/a.rs", "use super::b::B; // crate::cli"),
        ("check/b.rs", "use super::{a::A, Other};"),
        ("ending/a.rs", "fn f() { Timestamp::now(); }"),
        ("recorder/a.rs", "fn f() { crate::webhook::f(super::super::cli::g()); }"),
    ];
    assert_eq!(
        faults(&files.map(|(path, code)| (path.into(), code.to_owned())).into()),
        [
            "api/a.rs uses pod",
            "check/a.rs and b use each other",
            "check/b.rs and a use each other",
            "ending/a.rs is not pure",
            "recorder/a.rs uses cli",
            "recorder/a.rs uses webhook",
        ]
    );
}
