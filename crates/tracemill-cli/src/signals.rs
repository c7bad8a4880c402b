//! The signals that end a job, in a way that leaves no temporary files.
//!
//! The first one sets a flag, and the job stops of itself. It may be blocked, on a pipe or a peer: so if it has not
//! ended after a grace, or at a second signal, its temporary folders are removed and the process ends. A job that takes
//! the signal for the end of its input clears the flag, and has all the time that it needs.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

/// The exit status.
pub const INTERRUPTED: u8 = 130;
const POLL: Duration = Duration::from_millis(10);

/// Has the signals that ask a process to end set `interrupted`. If they cannot be caught, they keep their effect.
pub fn catch(interrupted: &Arc<AtomicBool>, grace: Duration) {
    let heeded = heeded().into_iter().filter(|signal| [SIGHUP, SIGQUIT].contains(signal));
    let caught: Vec<_> = [SIGINT, SIGTERM].into_iter().chain(heeded).collect();
    for &signal in &caught {
        let _ = signal_hook::flag::register(signal, interrupted.clone());
    }
    if let Ok(signals) = Signals::new(caught) {
        let interrupted = interrupted.clone();
        let _ =
            std::thread::Builder::new().stack_size(256 << 10).spawn(move || end_after(signals, &interrupted, grace));
    }
    // A limit on file size then shows as a failed write, which is cleaned up after.
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
}

fn end_after(mut signals: Signals, interrupted: &AtomicBool, grace: Duration) {
    signals.forever().next();
    let start = Instant::now();
    let may_go_on = || start.elapsed() < grace || !interrupted.load(Ordering::Relaxed);
    // A closing terminal sends SIGHUP twice, from the kernel and from the shell, so that shows no impatience.
    while may_go_on() && signals.pending().all(|signal| signal == SIGHUP) {
        std::thread::sleep(POLL);
    }
    tracemill::temporary::remove_all(|| signal_hook::low_level::exit(INTERRUPTED.into()));
}

/// Those that ask a process to end, but for any that it was started with orders to ignore.
pub fn heeded() -> Vec<c_int> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(|&signal| is_heeded(signal, &status)).collect()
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
