//! A thread that is being written.

use std::collections::BTreeSet;

use tracemill_core::{Appender, Event, Nanos};

/// A higher index of a CPU is taken for noise, and not declared.
pub const MAX_CPU: u64 = 1 << 16;

pub struct Thread {
    pub loom: String,
    pub pid: u64,
    pub tid: u64,
    pub offset: Nanos,
    pub file: Appender,
    pub bytes: Vec<u8>,
    pub usage: Usage,
}

/// What one thread's events need the metadata to declare.
#[derive(Default)]
pub struct Usage {
    /// The first letters of their codes.
    pub models: BTreeSet<u8>,
    pub highest_cpu: u64,
}

impl Usage {
    pub fn add(&mut self, code: [u8; 3], event: Event<'_>) {
        self.models.insert(code[0]);
        let cpu = match &code {
            b"OHx" | b"OAs" | b"OAr" => event.field("cpu").and_then(|cpu| cpu.as_u64()),
            _ => event.cpu(),
        };
        if let Some(cpu) = cpu.filter(|&cpu| cpu < MAX_CPU) {
            self.highest_cpu = self.highest_cpu.max(cpu);
        }
    }
}
