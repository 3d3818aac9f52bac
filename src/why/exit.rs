//! One exit, in words.

use crate::cause::ContainerRuns;

/// Such as "ran out of memory at its limit of 64Mi".
pub fn out_of_memory(container: &ContainerRuns) -> String {
    let limit = container.memory_limit.as_ref().map(|limit| format!(" at its limit of {limit}"));
    format!("ran out of memory{}", limit.unwrap_or_default())
}

/// Such as `code 137 (SIGKILL)`.
pub fn code(code: i32) -> String {
    signal(code).map_or_else(|| format!("code {code}"), |signal| format!("code {code} ({signal})"))
}

/// By Linux's numbers, which are the node's, whatever machine this runs on.
pub fn signal(code: i32) -> Option<String> {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP \
                         TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    NAMES.split(' ').nth(usize::try_from(code.checked_sub(129)?).ok()?).map(|name| format!("SIG{name}"))
}
