//! Decoding ahead of the reader, for events' places and times alone.

use std::io;

use tracemill_core::{MAX_EVENT_BYTES, Window};

use super::thresholds::{BLANK_BYTES, LONG_PAUSE, PAUSE, RUN};
use super::width::Width;
use crate::decode::decoder::Decoder;
use crate::decode::machine::{Discard, Fault, Machine, State};
use crate::read::open_packet::Open;

/// The bytes that a trial looks at first. It takes more for an event that does not fit.
const FIRST_REACH: usize = 4 << 10;
/// An event that is only a guess may take this much, unless its time speaks for it.
const GUESSED_REACH: usize = 64 << 10;
/// A long trial is run in pieces of this many events, so that its memory is bounded.
const PIECE_EVENTS: usize = 4096;

/// Runs trials within one packet.
pub struct Trials<'a> {
    pub decoder: &'a Decoder,
    pub width: Width,
    pub window: Window,
    /// The packet's offset in the window's input.
    pub base: u64,
    /// The bit at which the packet's events end.
    end: u64,
    state: State,
    discard: Discard,
}

pub struct Trial {
    pub events: Vec<Seen>,
    pub ending: Ending,
    /// The bit after the last event.
    pub end: u64,
    /// About what it cost, in units of searching one byte.
    pub work: u64,
}

/// An event that decodes.
#[derive(Debug, Clone, Copy)]
pub struct Seen {
    /// In bits from the start of the packet.
    pub start: u64,
    pub cycles: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// As many events as were asked for decode.
    Enough,
    /// Events decode exactly up to the end of the data, or to blank memory that lasts until then.
    Clean,
    /// Events decode up to one that the end of the data cuts.
    Cut,
    /// A fault, or blank memory amid the data.
    Failed,
}

/// Whether an event is expected at a trial's first bit.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Known,
    Guessed,
}

/// Why decoding stopped within the bytes at hand.
enum Halt {
    Ended(Ending),
    Blank,
    /// The next event needs more bytes. Its header, if that was whole, gave this time.
    Short {
        cycles: u64,
    },
}

impl<'a> Trials<'a> {
    pub fn new(decoder: &'a Decoder, open: &Open, state: &State, width: Width) -> Self {
        Self {
            decoder,
            width,
            window: Window::new(open.packet.input.clone(), 2 * FIRST_REACH),
            base: open.packet.offset,
            end: open.end(),
            state: state.clone(),
            discard: Discard::default(),
        }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    /// Decodes up to `count` events from the bit `position`, with the clock at `clock`.
    pub fn run(&mut self, position: u64, clock: u64, count: usize) -> io::Result<Trial> {
        self.run_as(position, clock, count, Start::Known)
    }

    /// The same from a bit that is most likely no event's first, where a length may be anything.
    pub fn guess(&mut self, position: u64, clock: u64, count: usize) -> io::Result<Trial> {
        self.run_as(position, clock, count, Start::Guessed)
    }

    /// The bit at which decoding ends if it goes on for as long as it can.
    pub fn run_to_the_end(&mut self, position: u64, clock: u64) -> io::Result<u64> {
        let mut trial = self.run(position, clock, PIECE_EVENTS)?;
        while trial.ending == Ending::Enough {
            trial = self.run(trial.end, self.state.clock, PIECE_EVENTS)?;
        }
        Ok(trial.end)
    }

    /// How many whole bytes from this bit on are blank memory, up to the end of the packet's events.
    pub fn blank_bytes(&mut self, position: u64) -> io::Result<u64> {
        let first = position.div_ceil(8);
        let most = (self.end / 8).saturating_sub(first);
        let Some(&fill @ (0 | 0xFF)) = self.window.at(self.base + first, 1)?.first() else { return Ok(0) };
        let mut count = 0;
        while count < most {
            let bytes = self.window.at(self.base + first + count, 1)?;
            let bytes = &bytes[..bytes.len().min((most - count) as usize)];
            match bytes.iter().position(|&byte| byte != fill) {
                Some(at) => return Ok(count + at as u64),
                None if bytes.is_empty() => break,
                None => count += bytes.len() as u64,
            }
        }
        Ok(count)
    }

    /// Whether `blank` bytes from this bit on are all that is left.
    pub fn is_tail(&self, position: u64, blank: u64) -> bool {
        position.div_ceil(8) + blank >= self.end / 8
    }

    fn run_as(&mut self, position: u64, clock: u64, count: usize, start: Start) -> io::Result<Trial> {
        let mut trial = Trial { events: Vec::new(), ending: Ending::Failed, end: position, work: 0 };
        self.state.clock = clock;
        let mut reach = FIRST_REACH;
        trial.ending = loop {
            let before = trial.events.len();
            match self.decode(&mut trial, count, reach)? {
                Halt::Ended(ending) => break ending,
                Halt::Blank => {
                    let blank = self.blank_bytes(trial.end)?;
                    trial.work += blank / 16;
                    break if self.is_tail(trial.end, blank) { Ending::Clean } else { Ending::Failed };
                }
                Halt::Short { .. } if trial.events.len() > before => {}
                Halt::Short { cycles } => {
                    let step = cycles.wrapping_sub(self.state.clock);
                    let is_likely = start == Start::Known || before >= 2 || step <= self.width.part(16).min(LONG_PAUSE);
                    if reach >= if is_likely { MAX_EVENT_BYTES } else { GUESSED_REACH } {
                        break Ending::Failed;
                    }
                    reach *= 4;
                }
            }
        };
        Ok(trial)
    }

    /// Adds to a trial the events that lie within the next `reach` bytes.
    fn decode(&mut self, trial: &mut Trial, count: usize, reach: usize) -> io::Result<Halt> {
        let first = trial.end / 8;
        let reach = reach.min(self.end.div_ceil(8).saturating_sub(first) as usize);
        self.window.stride = self.window.stride.max(2 * reach.min(GUESSED_REACH));
        let (bytes, _) = self.window.padded(self.base + first, reach)?;
        let Discard { slots, extra } = &mut self.discard;
        *extra = Default::default();
        let mut clock = self.state.clock;
        let mut machine = Machine::new(bytes, first as i64, reach, &mut self.state, slots, extra);
        machine.position = trial.end;
        machine.limit = machine.limit.min(self.end);
        let sees_end = machine.limit == self.end;
        let halt = loop {
            let start = machine.position;
            if start >= self.end {
                break Halt::Ended(Ending::Clean);
            }
            if trial.events.len() == count {
                break Halt::Ended(Ending::Enough);
            }
            let ahead = bytes.get(machine.index(start + 7)..machine.index(machine.limit)).unwrap_or_default();
            let ahead = &ahead[..ahead.len().min(BLANK_BYTES as usize)];
            if !sees_end && ahead.len() < BLANK_BYTES as usize {
                break Halt::Short { cycles: clock };
            }
            if !trial.events.is_empty() && is_blank(ahead) {
                break Halt::Blank;
            }
            machine.slots.clear();
            match self.decoder.event(&mut machine) {
                Ok((_, _, cycles)) => trial.events.push(Seen { start, cycles }),
                Err(_) if self.end - start < 8 => break Halt::Ended(Ending::Clean),
                Err(Fault::Short) => {
                    // A length that is too great fails at once, but a string is searched for its end.
                    let rest = bytes.get(machine.index(machine.position)..reach).unwrap_or_default();
                    let is_string = memchr::memchr(0, &rest[..rest.len().min(FIRST_REACH / 2)]).is_none();
                    trial.work += if is_string { rest.len() as u64 } else { 0 };
                    break if sees_end { Halt::Ended(Ending::Cut) } else { Halt::Short { cycles: machine.clock } };
                }
                Err(_) => break Halt::Ended(Ending::Failed),
            }
            trial.work += 4 + machine.elements;
            trial.end = machine.position;
            clock = machine.clock;
        };
        trial.work += 1 + machine.elements.min(8 * reach as u64) + (machine.position / 8 - first) / 4;
        self.state.clock = clock;
        Ok(halt)
    }
}

impl Trial {
    /// From each event's time to the next one's. A step back wraps around.
    pub fn steps(&self) -> impl Iterator<Item = u64> {
        self.events.windows(2).map(|pair| pair[1].cycles.wrapping_sub(pair[0].cycles))
    }

    /// Whether a narrow time soon falls a little. Small numbers that are read as times do, and true times hardly ever.
    pub fn falls_slightly(&self, width: Width) -> bool {
        let is_slight_fall = |step| width.allows(step) && step > width.mask - width.part(256);
        width.bits < 64 && self.steps().take(2 * RUN).any(is_slight_fall)
    }

    /// Whether the times soon leap back more than once, which one restart of the clock does not explain.
    pub fn swings(&self) -> bool {
        self.steps().take(2 * RUN).filter(|step| (PAUSE..=u64::MAX / 2).contains(&step.wrapping_neg())).count() > 1
    }

    pub fn has_event_at(&self, position: u64) -> bool {
        self.events.binary_search_by_key(&position, |event| event.start).is_ok()
    }
}

fn is_blank(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(&fill @ (0 | 0xFF)) if bytes.iter().all(|&byte| byte == fill))
}
