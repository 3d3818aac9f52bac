//! Any bytes as a file for `why -f` and for `check`.
#![no_main]

use pod_status_guard::{
    check::{Checker, Format},
    policy::Policy,
    saved,
    why::{self, Answer, Observations, Question, Target},
};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    for target in [Target::All, "story".parse().unwrap(), "job/job".parse().unwrap()] {
        let question =
            Question { target, namespace: None, selector: Default::default(), filter: Default::default() };
        let mut observations = Observations::new(question);
        if why::read_files([(String::new(), Ok(file))], &mut observations).is_err() {
            break;
        }
        observations.finish();
        let now = Default::default();
        let mut text = Vec::new();
        if let Some(answer) = Answer::new(&observations, true, now) {
            answer.write(&mut text, None).unwrap();
        }
        why::summary(&mut text, observations.scope.attempts(), true).unwrap();
        why::exit_code(&observations.scope, now);
        // Colours are the only escapes.
        let text = String::from_utf8(text).unwrap().replace("\u{1b}[", "");
        assert!(!text.contains(|each: char| each.is_control() && each != '\n'));
    }
    let mut checker = Checker::new(Policy::default(), Format::Text, false);
    let _ = saved::read(file, |record| checker.take("", record));
    checker.finish().unwrap();
});
