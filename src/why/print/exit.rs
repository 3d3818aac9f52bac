//! One exit, in words.

use strum::EnumMessage;

use crate::{pod::own_part, why::answer::RunEnd};

/// Such as "ran out of memory at its limit of 64Mi".
pub fn out_of_memory(limit: Option<&str>) -> String {
    format!("ran out of memory{}", limit.map(|limit| format!(" at its limit of {limit}")).unwrap_or_default())
}

/// The codes with which Windows most often ends a process.
const WINDOWS_CODES: [(u32, &str); 18] = [
    (0x4001_0004, "DBG_TERMINATE_PROCESS"),
    (0x8000_0003, "STATUS_BREAKPOINT"),
    (0xC000_0005, "STATUS_ACCESS_VIOLATION"),
    (0xC000_0017, "STATUS_NO_MEMORY"),
    (0xC000_001D, "STATUS_ILLEGAL_INSTRUCTION"),
    (0xC000_0022, "STATUS_ACCESS_DENIED"),
    (0xC000_007B, "STATUS_INVALID_IMAGE_FORMAT"),
    (0xC000_0094, "STATUS_INTEGER_DIVIDE_BY_ZERO"),
    (0xC000_00FD, "STATUS_STACK_OVERFLOW"),
    (0xC000_012D, "STATUS_COMMITMENT_LIMIT"),
    (0xC000_0135, "STATUS_DLL_NOT_FOUND"),
    (0xC000_0139, "STATUS_ENTRYPOINT_NOT_FOUND"),
    (0xC000_013A, "STATUS_CONTROL_C_EXIT"),
    (0xC000_0142, "STATUS_DLL_INIT_FAILED"),
    (0xC000_0374, "STATUS_HEAP_CORRUPTION"),
    (0xC000_0409, "STATUS_STACK_BUFFER_OVERRUN"),
    (0xE043_4352, "an unhandled .NET exception"),
    (0xE06D_7363, "an unhandled C++ exception"),
];

/// Such as `code 137 (SIGKILL)`.
pub fn code(code: i32) -> String {
    meaning(code)
        .or(in_a_shell(code).map(str::to_owned))
        .map_or_else(|| format!("code {code}"), |meaning| format!("code {code} ({meaning})"))
}

pub fn in_a_shell(code: i32) -> Option<&'static str> {
    match code {
        126 => Some("in a shell, a command that is not executable"),
        127 => Some("in a shell, a command or a library that was not found"),
        _ => None,
    }
}

/// The runtime wraps its error in several layers, and the innermost comes last.
pub fn start_error(message: &str) -> String {
    let own = own_part(message).rsplit("container process: ").next().unwrap_or_default();
    if own.is_empty() { String::new() } else { format!(": {}", own.trim_end_matches(['.', '\n'])) }
}

/// The signal that a code stands for, or a Windows code as its documentation writes it.
pub fn meaning(code: i32) -> Option<String> {
    // Only Windows has codes beyond a byte, and it writes the small ones in decimal.
    if code.unsigned_abs() <= 0xFFFF {
        return signal(code);
    }
    let code = code.cast_unsigned();
    let name = WINDOWS_CODES.iter().find(|(known, _)| *known == code).map(|(_, name)| format!(", {name}"));
    Some(format!("0x{code:08X}{}", name.unwrap_or_default()))
}

/// By Linux's numbers, which are the node's, whatever machine this runs on.
fn signal(code: i32) -> Option<String> {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP \
                         TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    NAMES.split(' ').nth(usize::try_from(code.checked_sub(129)?).ok()?).map(|name| format!("SIG{name}"))
}

/// What follows a container's name, such as "ran out of memory, with exit code 137 (SIGKILL)".
pub fn how_run_ended(RunEnd { run, killed_for, memory_limit }: &RunEnd) -> String {
    let exit = code(run.exit_code.unwrap_or(0));
    match killed_for.and_then(|detail| detail.get_message()) {
        _ if run.was_oom_killed() => format!("{}, with exit {exit}", out_of_memory(memory_limit.as_deref())),
        _ if run.is_start_error() => {
            format!("could not start, with exit {exit}{}", start_error(&run.message))
        }
        Some(killed) => format!("{killed}, with exit {exit}"),
        None => format!("exited with {exit}"),
    }
}
