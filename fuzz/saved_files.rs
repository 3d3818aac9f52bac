//! Any bytes as a file for `why -f` and for `check`.
#![no_main]

use pod_status_guard::{
    check::{Checker, Format},
    policy::Policy,
    saved,
    why::{self, Answer, By, Layout, Observations, Question, Target},
};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let targets = ["story", "job/job", "jobs", "cronjob/job", "jobset/job", "node/n1"]
        .map(|text| text.parse().unwrap());
    for target in [Target::All].into_iter().chain(targets) {
        let (selector, filter) = Default::default();
        let question =
            Question { target, namespace: None, selector, filter, is_about_files: true, is_watch: false };
        let mut observations = Observations::new(question);
        if why::read_files([(String::new(), Ok(file))], &mut observations).is_err() {
            break;
        }
        observations.finish();
        let now = Default::default();
        let mut text = Vec::new();
        for width in [None, Some(40)] {
            observations.scope.layout = Layout { width, is_wide: false, now };
            if let Some(answer) = Answer::new(&observations.scope, now) {
                answer.write(&mut text, None).unwrap();
                answer.write_summary(&mut text, By::Node, false).unwrap();
            }
        }
        let _ = why::exit_code(&observations.scope, now);
        // Colours are the only escapes.
        let text = String::from_utf8(text).unwrap().replace("\u{1b}[", "");
        assert!(!text.contains(|each: char| each.is_control() && each != '\n'));
    }
    let mut checker = Checker::new(Policy::default(), Format::Text, false);
    let _ = saved::read(file, |record| checker.take("", record, false));
    checker.finish().unwrap();
});
