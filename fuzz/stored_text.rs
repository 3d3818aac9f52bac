//! Any text as the witness's evidence, the corrections annotation or a termination message.
#![no_main]

use pod_status_guard::{
    api::{corrections, evidence::Evidence},
    pod::own_part,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(text.starts_with(own_part(text)));
    if let Some(evidence) = Evidence::parse(text)
        && let Some(exit) = evidence.exits.last().cloned()
        && let Some(message) = evidence.with(exit.clone())
    {
        let read_back = Evidence::parse(&message).expect("what the witness writes can be read");
        let last = read_back.exits.last().unwrap();
        assert_eq!(
            (&last.container_id, last.exit_code, last.finished_at),
            (&exit.container_id, exit.exit_code, exit.finished_at)
        );
    }
    if let Some(stored) = corrections::Parsed::from(Some(text)).current()
        && let Some(merged) = corrections::merge(Some(stored), [Default::default()].into_iter())
    {
        assert!(merged.len() < 4096 && corrections::Parsed::from(Some(&merged)).current().is_some());
    }
});
