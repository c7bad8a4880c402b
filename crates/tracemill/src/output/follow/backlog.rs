//! Lines that wait a moment for earlier ones from other streams.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::{Duration, Instant};

use tracemill_core::Nanos;

/// Past this, the earliest half is written without waiting.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Backlog {
    lines: BinaryHeap<Reverse<Line>>,
    bytes: usize,
    arrivals: u64,
    /// The latest time of the round under way.
    latest: Option<Nanos>,
    rounds: VecDeque<Round>,
}

/// Lines are ordered by their time, and then by their arrival.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub time: Option<Nanos>,
    arrival: u64,
    pub cycles: u64,
    /// Without its time, which is printed relative to that of the line before.
    pub text: Vec<u8>,
}

struct Round {
    ended: Instant,
    latest: Option<Nanos>,
}

impl Backlog {
    pub fn push(&mut self, time: Option<Nanos>, cycles: u64, text: &[u8]) {
        let line = Line { time, arrival: self.arrivals, cycles, text: text.to_vec() };
        self.arrivals += 1;
        self.bytes += line.weight();
        self.latest = self.latest.max(time);
        self.lines.push(Reverse(line));
    }

    pub fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub fn end_round(&mut self) {
        self.rounds.push_back(Round { ended: Instant::now(), latest: self.latest.take() });
    }

    /// The latest time among the rounds that have ended `hold` ago since the last call.
    pub fn ripe_time(&mut self, hold: Duration) -> Option<Nanos> {
        let ripe = self.rounds.iter().take_while(|round| round.ended.elapsed() >= hold).count();
        self.rounds.drain(..ripe).filter_map(|round| round.latest).max()
    }

    /// The earliest line, if it is ripe or more than half the allowance is taken.
    pub fn pop(&mut self, is_ripe: impl Fn(&Line) -> bool) -> Option<Line> {
        let Reverse(earliest) = self.lines.peek()?;
        if self.bytes <= MAX_BYTES / 2 && !is_ripe(earliest) {
            return None;
        }
        let Reverse(line) = self.lines.pop()?;
        self.bytes -= line.weight();
        Some(line)
    }
}

impl Line {
    fn weight(&self) -> usize {
        self.text.len() + 2 * size_of::<Self>()
    }
}
