//! Any bytes as a file for `why -f` and for `check`.
#![no_main]

use pod_status_guard::{
    check::{Checker, Format},
    policy::Policy,
    saved,
    why::{self, Observations, Question, Target},
};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let mut observations =
        Observations::new(Question { target: Target::All, namespace: None, selector: None });
    if why::read_files([(String::new(), Ok(file))], &mut observations).is_ok() {
        let mut text = Vec::new();
        observations.attempts().for_each(|attempt| why::report(&mut text, &attempt).unwrap());
        why::table(&mut text, observations.attempts(), true).unwrap();
        why::exit_code(&observations);
        // Colours are the only escapes.
        let text = String::from_utf8(text).unwrap().replace("\u{1b}[", "");
        assert!(!text.contains(|each: char| each.is_control() && each != '\n'));
    }
    let mut checker = Checker::new(Policy::default(), Format::Text, false);
    let _ = saved::read(file, |record| checker.take("", record));
    checker.finish().unwrap();
});
