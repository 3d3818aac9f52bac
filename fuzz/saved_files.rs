//! Any bytes as a file for `why -f` and for `check`.
#![no_main]

use pod_status_guard::{
    check::{Checker, Format},
    policy::Policy,
    saved,
    why::{
        answer::Answer,
        known::Known,
        print::{self, Document, Layout, Page},
        question::{By, Question, Target},
        read::read_files,
    },
};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let targets = ["story", "job/job", "jobs", "cronjob/job", "jobset/job", "node/n1"]
        .map(|text| text.parse().unwrap());
    for (place, target) in [Target::All].into_iter().chain(targets).enumerate() {
        let summary = (place % 3 == file.len() % 3).then_some(By::Node);
        let mut known = Known::new(Question { target, summary, is_about_files: true, ..Question::default() });
        if read_files([(String::new(), Ok(file))], &mut known, false).is_err() {
            break;
        }
        let now = Default::default();
        known.finish(now);
        let (answer, mut text) = (Answer::of(&known), Vec::new());
        for width in [None, Some(40)] {
            print::write_text(&mut Page::new(&mut text, Layout { width, is_wide: false, now }), &answer)
                .unwrap();
        }
        serde_json::to_vec(&Document::of(&answer, 0)).unwrap();
        // Colours are the only escapes.
        let text = String::from_utf8(text).unwrap().replace("\u{1b}[", "");
        assert!(!text.contains(|each: char| each.is_control() && each != '\n'));
    }
    let mut checker = Checker::new(Policy::default(), Format::Text, false);
    let _ = saved::read(file, |entry| checker.take("", entry, false));
    checker.finish().unwrap();
});
