//! Any text as `why`'s NAME or TYPE/NAME.
#![no_main]

use pod_status_guard::why::question::Target;

libfuzzer_sys::fuzz_target!(|argument: &str| {
    let name = match argument.parse() {
        Ok(Target::Pod(name) | Target::Node(name)) => Some(name),
        target => target.ok().and_then(|target| Some(target.owner()?.name.clone())),
    };
    // It goes into a selector as it is.
    if let Some(name) = name {
        assert!(
            argument.ends_with(&name) && !name.is_empty() && !name.contains([',', '=', '!', '(', ' ', '/'])
        );
    }
});
