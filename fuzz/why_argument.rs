//! Any text as `why`'s NAME or TYPE/NAME.
#![no_main]

use pod_status_guard::why::Target;

libfuzzer_sys::fuzz_target!(|argument: &str| {
    if let Ok(
        Target::Pod(name)
        | Target::Node(name)
        | Target::Job(name)
        | Target::CronJob(name)
        | Target::Workload { name, .. },
    ) = argument.parse()
    {
        // It goes into a selector as it is.
        assert!(
            argument.ends_with(&name) && !name.is_empty() && !name.contains([',', '=', '!', '(', ' ', '/'])
        );
    }
});
