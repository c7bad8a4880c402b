//! The options of a file that mean the same in both versions.

use std::io;

use tracemill_core::ByteOrder;
use tracemill_tracefs::{Cursor, until_nul};

const DATE: u64 = 1;
const CPU_STATISTICS: u64 = 2;
const TRACE_CLOCK: u64 = 4;
const UNAME: u64 = 5;
const OFFSET: u64 = 7;
const TIME_SHIFT: u64 = 12;
const TSC_TO_NANOS: u64 = 14;

#[derive(Default)]
pub struct Options {
    /// What `--date` adds to all times, in nanoseconds.
    pub date: Option<i128>,
    /// The same for `--ts-offset`.
    pub offset: i128,
    /// The main instance's clock. In version 6 this says only that each list of CPUs has the name after it.
    pub clock: Option<String>,
    pub rate: Option<Rate>,
    pub is_of_guest: bool,
    /// The system, the host, the release and the machine.
    pub uname: String,
    pub statistics: Vec<Statistics>,
    /// The instance whose statistics come now.
    instance: String,
}

/// Nanoseconds are cycles times `multiplier`, shifted right.
#[derive(Clone, Copy)]
pub struct Rate {
    pub multiplier: u32,
    pub shift: u32,
}

/// What the kernel had counted for a CPU when the recording ended.
pub struct Statistics {
    pub instance: String,
    pub cpu: u64,
    pub has_events: bool,
    /// Those that found the buffer full while it was not to be overwritten. No page tells of them.
    pub dropped: u64,
}

impl Options {
    pub fn take(&mut self, id: u64, data: &[u8], order: ByteOrder) -> io::Result<()> {
        let text = || String::from_utf8_lossy(until_nul(data));
        match id {
            DATE => self.date = number(&text()).map(|micros| micros * 1000),
            OFFSET => self.offset = number(&text()).unwrap_or(0),
            CPU_STATISTICS => self.take_statistics(&text()),
            TRACE_CLOCK => self.clock = Some(chosen_clock(&text())),
            UNAME => self.uname = text().into(),
            TIME_SHIFT => self.is_of_guest = true,
            TSC_TO_NANOS => {
                let mut cursor = Cursor::new(data, order);
                let rate = Rate { multiplier: cursor.number::<4>()? as u32, shift: cursor.number::<4>()? as u32 };
                self.rate = Some(rate).filter(|rate| rate.multiplier > 0 && rate.shift < 64);
            }
            _ => {}
        }
        Ok(())
    }

    fn take_statistics(&mut self, text: &str) {
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let count = |key| value(key).and_then(|count| count.parse::<u64>().ok());
        if let Some(instance) = value("Buffer:") {
            self.instance = instance.into();
        }
        if let Some(cpu) = count("CPU:") {
            self.statistics.push(Statistics {
                instance: self.instance.clone(),
                cpu,
                has_events: count("entries:") != Some(0) || count("read events:") != Some(0),
                dropped: count("dropped events:").unwrap_or(0),
            });
        }
    }
}

/// tracefs lists all clocks, with the chosen one in brackets.
pub fn chosen_clock(list: &str) -> String {
    let chosen = list.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
    chosen.map_or(list, |(name, _)| name).trim().into()
}

fn number(text: &str) -> Option<i128> {
    let text = text.trim();
    let number = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok()? as i64,
        None => text.parse().ok()?,
    };
    Some(number.into())
}
