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

/// The folders of `why`. Each may use those before it.
const WHY: [&str; 5] = ["question", "read", "known", "answer", "print"];
/// A sentence is made with one of these, and a width comes from one.
const PROSE: [&str; 6] = ["write", "writeln", "Layout", "Page", "textwrap", "get_message"];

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

type Files<'a> = BTreeMap<&'a PathBuf, Vec<String>>;

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

/// The files of its own folder that a file uses: by their name, or by a name that `mod.rs` takes from them.
fn siblings_used<'a>(files: &Files<'a>, path: &Path) -> Vec<&'a PathBuf> {
    let used = names_under(&files[&path.to_owned()], "super");
    let parent = files.get(&path.with_file_name("mod.rs")).map_or(&[][..], Vec::as_slice);
    let imports =
        || parent.split(|word| word == ";").filter(|item| item.iter().take(2).any(|word| word == "use"));
    let is_used = |other: &str| {
        used.contains(other) || imports().any(|item| !names_under(item, other).is_disjoint(&used))
    };
    let siblings = files.keys().filter(|other| other.parent() == path.parent() && stem(other) != "mod");
    siblings.copied().filter(|other| *other != path && is_used(stem(other))).collect()
}

/// Whether a file reaches itself through its siblings.
fn is_in_a_circle(files: &Files, path: &PathBuf) -> bool {
    let (mut reached, mut next) = (BTreeSet::new(), siblings_used(files, path));
    while let Some(other) = next.pop() {
        if reached.insert(other) {
            next.extend(siblings_used(files, other));
        }
    }
    stem(path) != "mod" && reached.contains(path)
}

/// The strings that have a space between two words.
fn sentences(tokens: TokenStream) -> usize {
    let count = |token| match token {
        // That is an attribute, such as a doc comment.
        TokenTree::Group(group) if group.to_string().starts_with("[doc") => 0,
        TokenTree::Group(group) => sentences(group.stream()),
        TokenTree::Literal(text) => {
            usize::from(text.to_string().trim_matches(['"', '\'', ' ']).contains(' '))
        }
        _ => 0,
    };
    tokens.into_iter().map(count).sum()
}

fn faults_in_why(path: &Path, words: &[String], code: &str) -> Vec<String> {
    let folder = path.strip_prefix("why").ok().and_then(|rest| rest.iter().next()?.to_str());
    let Some(place) = WHY.iter().position(|name| Some(*name) == folder) else { return Vec::new() };
    let (name, has) = (path.display(), |word: &str| words.iter().any(|other| other == word));
    let used: Vec<_> = ["why", "super"].iter().flat_map(|root| names_under(words, root)).collect();
    let is_forbidden = |other: &&&str| match WHY[place] {
        "print" => ["read", "known"].contains(other),
        _ => WHY[place + 1..].contains(other),
    };
    let forbidden = WHY.iter().filter(|other| used.contains(other)).filter(is_forbidden);
    let mut faults: Vec<_> = forbidden.map(|other| format!("{name} uses {other}")).collect();
    if WHY[place] == "answer" {
        // `print` could reach the store through a name or a field that `answer` hands on.
        let mut items = words.split(|word| word == ";");
        let re_exports = items.any(|item| {
            item.starts_with(&["pub", "use"].map(String::from)) && item.contains(&"known".into())
        });
        let has_field = code
            .lines()
            .any(|line| line.starts_with("    pub ") && !line.contains("fn ") && line.contains("Known"));
        faults.extend((re_exports || has_field).then(|| format!("{name} hands on the store")));
        let has_prose = PROSE.into_iter().any(has) || sentences(code.parse().unwrap()) > 0;
        faults.extend(has_prose.then(|| format!("{name} has prose")));
    }
    faults
}

fn faults(sources: &BTreeMap<PathBuf, String>) -> Vec<String> {
    let files: Files = sources.iter().map(|(path, code)| (path, words(code.parse().unwrap()))).collect();
    let mut faults = Vec::new();
    for (path, words) in files.iter().filter(|(path, _)| !["lib", "main"].contains(&stem(path))) {
        let (part, name) = (stem(path.iter().next().unwrap().as_ref()), path.display());
        let mut used = names_under(words, "crate");
        // Enough `super`s reach the root too.
        used.extend(names_under(words, "super").into_iter().filter(|name| {
            LAYERS.concat().contains(name) && !files.contains_key(&path.with_file_name(format!("{name}.rs")))
        }));
        for other in used.into_iter().filter(|other| *other != part && row(other) >= row(part)) {
            faults.push(format!("{name} uses {other}"));
        }
        let reads_clock = words.windows(4).any(|call| call == ["Timestamp", ":", ":", "now"]);
        let must_be_pure = row(part) <= LAST_PURE_ROW || path.starts_with("why/answer");
        if must_be_pure && (reads_clock || words.iter().any(|word| IMPURE.contains(&&**word))) {
            faults.push(format!("{name} is not pure"));
        }
        faults.extend(is_in_a_circle(&files, path).then(|| format!("{name} is in a circle")));
        faults.extend(faults_in_why(path, words, &sources[*path]));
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
        ("cause/mod.rs", "pub use a::{A, f}; use b::B; pub use c::C;"),
        ("cause/a.rs", "use super::B;"),
        ("cause/b.rs", "use super::{Own, C};"),
        ("cause/c.rs", "use super::f;"),
        ("check/a.rs", "use super::b::B; // crate::cli"),
        ("check/b.rs", "use super::{a::A, Other};"),
        ("ending/a.rs", "fn f() { Timestamp::now(); }"),
        ("recorder/a.rs", "fn f() { crate::webhook::f(super::super::cli::g()); }"),
        ("why/answer/a.rs", "/// Two words.\nfn f() { format!(\"Pod {name} failed\"); }"),
        ("why/answer/b.rs", "pub use crate::why::known::Known;"),
        ("why/answer/c.rs", "fn f(layout: Layout) {}"),
        ("why/print/a.rs", "use crate::why::{answer::Answer, known::Known};"),
        ("why/read/a.rs", "use super::super::known::Known;"),
    ];
    assert_eq!(
        faults(&files.map(|(path, code)| (path.into(), code.to_owned())).into()),
        [
            "api/a.rs uses pod",
            "cause/a.rs is in a circle",
            "cause/b.rs is in a circle",
            "cause/c.rs is in a circle",
            "check/a.rs is in a circle",
            "check/b.rs is in a circle",
            "ending/a.rs is not pure",
            "recorder/a.rs uses cli",
            "recorder/a.rs uses webhook",
            "why/answer/a.rs has prose",
            "why/answer/b.rs hands on the store",
            "why/answer/c.rs has prose",
            "why/print/a.rs uses known",
            "why/read/a.rs uses known",
        ]
    );
}
