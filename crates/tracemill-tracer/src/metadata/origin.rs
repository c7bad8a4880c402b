//! Where and when a recording was made.

use crate::clock;

#[derive(Clone)]
pub struct Origin {
    pub host: String,
    pub pid: u32,
    pub process_name: String,
    /// Tells this run of the kernel, and so its clock, from any other.
    pub boot_id: Option<String>,
    /// The Unix time at which the clock is zero, in nanoseconds.
    pub epoch: u64,
}

impl Origin {
    pub fn of_this_process() -> Self {
        let read = |path| Some(String::from_utf8_lossy(std::fs::read(path).ok()?.trim_ascii_end()).into_owned());
        Self {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            pid: std::process::id(),
            process_name: read("/proc/self/comm").unwrap_or_default(),
            boot_id: read("/proc/sys/kernel/random/boot_id"),
            epoch: clock::epoch(),
        }
    }

    pub(super) fn environment(&self) -> [(&str, &str); 3] {
        [("hostname", &self.host), ("tracer_name", "tracemill"), ("process_name", &self.process_name)]
    }

    /// The epoch's whole seconds, and the rest.
    pub(super) fn offset(&self) -> (u64, u64) {
        (self.epoch / 1_000_000_000, self.epoch % 1_000_000_000)
    }
}
