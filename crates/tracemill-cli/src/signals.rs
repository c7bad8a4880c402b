//! The signals that end a job. They set a flag, so that the job stops of itself and removes its temporary files.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

/// Has the signals that ask a process to end set `interrupted`. If one cannot be caught, it keeps its usual effect.
pub fn catch(interrupted: &Arc<AtomicBool>) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let quit = is_heeded(SIGQUIT, &status).then_some(SIGQUIT);
    for signal in [SIGINT, SIGTERM].into_iter().chain(quit) {
        // Whoever asks a second time does not want to wait.
        let _ = flag::register_conditional_shutdown(signal, crate::INTERRUPTED.into(), interrupted.clone());
        let _ = flag::register(signal, interrupted.clone());
    }
    // A closing terminal sends this twice, from the kernel and from the shell, so a second one means no impatience.
    if is_heeded(SIGHUP, &status) {
        let _ = flag::register(SIGHUP, interrupted.clone());
    }
    // A limit on file size then shows as a failed write, which is cleaned up after.
    let _ = flag::register(SIGXFSZ, Arc::default());
}

/// Whether the process's `status` shows that the signal is not ignored. Catching one that is would undo `nohup`.
fn is_heeded(signal: c_int, status: &str) -> bool {
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|ignored| ignored & (1 << (signal - 1)) == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_that_is_or_may_be_ignored_is_left_alone() {
        let under_nohup = "SigBlk:\t0000000000000000\nSigIgn:\t0000000000001001\n";
        assert!(!is_heeded(SIGHUP, under_nohup));
        assert!(is_heeded(SIGQUIT, under_nohup));
        assert!(!is_heeded(SIGHUP, ""));
    }
}
