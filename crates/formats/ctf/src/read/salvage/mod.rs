//! Judges the event at which the decoder stopped: is it sound, or where does the stream go on?
//!
//! The hot loops stop at a fault, and at a time that the [`Guard`] finds odd. These rules then hold:
//!
//! - **An odd time alone is no damage.** An event is damage only if the data after it fails to decode, is blank, or
//!   reads better from another byte ([`slip`]). Otherwise it is delivered, perhaps with a warning.
//! - **One wrong time moves no other.** A narrow time that falls is a wrap of the clock, unless the packet's end time
//!   or the events around it contradict that ([`wraps`]).
//! - **Noise gives no events.** After damage, reading resumes only where a run of events bears itself out ([`resume`]).
//! - **A verdict depends on the file alone,** never on where a batch ends or on what is selected. So the salvager
//!   reads for itself ([`trial`]), and takes back nothing that was delivered.
//! - **The work is linear** in the size of the packet, whatever it holds.

mod join;
mod remarks;
mod resume;
mod slip;
#[cfg(test)]
mod tests;
mod thresholds;
mod times;
mod trial;
mod width;
mod wraps;

use std::io;

use tracemill_core::{Arrival, Note};

pub use self::join::{JOINING_BYTES, Joining};
use self::remarks::{Remark, Wording};
use self::resume::{Resumption, Search};
use self::thresholds::{BLANK_BYTES, LONG_PAUSE, PAUSE, SECTOR_BYTES, TELLING_BITS};
use self::times::{Examiner, Finding};
use self::trial::{Ending, Trials};
use self::width::Width;
use crate::compile::schema::StreamPlan;
use crate::decode::decoder::{Decoder, Stop};
use crate::decode::guard::Guard;
use crate::decode::machine::{Fault, State};
use crate::metadata::model::Register;
use crate::read::open_packet::Open;
use crate::read::packet::Packet;

const OVERWRITTEN: &str = "The file was overwritten here, or something else was written into it.";

pub enum Verdict {
    /// The event is sound, and has this time.
    Sound { cycles: u64, note: Option<Note> },
    /// Go on from this bit, with the clock at this value.
    Resume { position: u64, clock: u64, note: Note },
    /// The packet has no more events.
    Finished(Option<Note>),
}

pub struct Salvager<'a> {
    decoder: &'a Decoder,
    trials: Trials<'a>,
    width: Width,
    wording: Wording,
}

/// Why the bytes at some place are no event.
struct Cause {
    reason: String,
    advice: &'static str,
}

/// The checks that the hot loops make on each event of a packet, whose header has left the clock at `clock`.
pub fn guard(plan: &StreamPlan, packet: &Packet, clock: u64) -> Guard {
    let bits = plan.header_widths.bits(Register::Clock);
    let width = Width::new(bits);
    let max_step = match bits {
        0 => u64::MAX,
        1..TELLING_BITS => u64::MAX / 2,
        64.. if plan.has_packets() => LONG_PAUSE,
        64.. => PAUSE,
        // Bytes were lost somewhere in it, and the events after them may go on decoding.
        _ if packet.present < packet.size => width.part(4096),
        // Of the two steps to and from a torn time, one is at least half a wrap.
        _ if plan.has_packets() => width.part(4),
        // With no end time to catch it later, noise must seldom pass for a time.
        wraps::ROOMY_BITS.. => width.part(1024),
        _ => width.part(8),
    };
    let is_telling = bits >= TELLING_BITS;
    let last = packet.not_before.filter(|_| is_telling).unwrap_or(clock);
    Guard {
        last,
        before_last: last,
        max_step,
        ceiling: packet.ceiling.filter(|_| is_telling).unwrap_or(u64::MAX),
        blank_mask: if is_telling { width.mask } else { 0 },
        trusted_until: 0,
    }
}

impl<'a> Salvager<'a> {
    /// `state` has the values of the packet's header and context.
    pub fn new(decoder: &'a Decoder, open: &Open, state: &State) -> Self {
        let width = Width::new(decoder.plan().header_widths.bits(Register::Clock));
        Self {
            decoder,
            trials: Trials::new(decoder, open, state, width),
            width,
            wording: Wording::new(decoder.plan(), width),
        }
    }

    /// Decides what becomes of the event at which the decoder stopped. `detail` is the machine's.
    pub fn judge(&mut self, open: &mut Open, state: &State, stop: Stop, detail: u64) -> io::Result<Verdict> {
        if open.packet.unclosed {
            return self.judge_unclosed(open, state.position, stop);
        }
        match stop {
            Stop::Suspect(cycles) => self.judge_time(open, state, cycles),
            Stop::Fault(fault) => self.judge_fault(open, state.position, fault, detail),
            Stop::Limit => Ok(cut(open, state.position, "a packet")),
        }
    }

    /// Where the events begin, in a stream with no packets that may have been joined at any byte.
    pub fn join(&mut self, arrival: Arrival) -> io::Result<Joining> {
        join::join(&mut self.trials, arrival)
    }

    /// The first sound event in a packet whose header is lost. Brings its note up to date.
    pub fn first_event(&mut self, open: &mut Open, note: &mut Note) -> io::Result<Option<Resumption>> {
        let Some(found) = Search { whole_run: true, ..Search::after(0) }.run(&mut self.trials, open)? else {
            return Ok(None);
        };
        // With no packet before it, narrow times have only the next one's to count back from.
        let is_unknown = found.may_miss_wraps && open.packet.begin.is_none();
        // Earlier events are what a longer recording left in the same file.
        if is_unknown || Some(found.clock) < open.packet.begin {
            return Ok(None);
        }
        note.skipped = found.position / 8;
        note.advice += " The events after it are given the context of a packet nearby.";
        self.wording.add_doubt(&found, note);
        Ok(Some(found))
    }

    /// A packet with no content size ends at the first thing that is not plainly an event.
    fn judge_unclosed(&mut self, open: &Open, position: u64, stop: Stop) -> io::Result<Verdict> {
        let blank = self.trials.blank_bytes(position)?;
        if let Stop::Suspect(cycles) = stop
            && blank < BLANK_BYTES
            && (open.guard.last..=open.guard.ceiling).contains(&cycles)
        {
            return Ok(Verdict::Sound { cycles, note: None });
        }
        let skipped = open.bytes_from(position).saturating_sub(blank);
        let note = Note::damage(open.path(), open.offset(position), skipped, "the tracer never closed this packet");
        Ok(Verdict::Finished(Some(note.advise("It stopped abruptly; later events may be missing."))))
    }

    fn judge_fault(&mut self, open: &mut Open, position: u64, fault: Fault, detail: u64) -> io::Result<Verdict> {
        // What is left of the last byte is padding, when sizes count bytes.
        if open.end() - position < 8 && open.end().is_multiple_of(8) && !open.is_cut() {
            return Ok(Verdict::Finished(None));
        }
        let has_packets = self.decoder.plan().has_packets();
        let blank = self.trials.blank_bytes(position)?;
        if open.is_headless() && self.trials.is_tail(position, blank) {
            return Ok(Verdict::Finished(None));
        }
        if !has_packets && self.trials.is_tail(position, blank) && (fault != Fault::Short || blank >= 4) {
            return Ok(blank_tail(open, position));
        }
        // The bytes of an event that the file cuts are no place to look for a few more.
        let may_be_cut = fault == Fault::Short && (open.is_cut() || !has_packets);
        let found = Search { whole_run: may_be_cut, ..Search::after(position) }.run(&mut self.trials, open)?;
        if found.is_none() && may_be_cut {
            return Ok(cut(open, position, if has_packets { "a packet" } else { "an event" }));
        }
        let (reason, advice) = self.decoder.explain(fault, detail);
        Ok(self.skip(open, position, Cause { reason, advice }, found))
    }

    fn judge_time(&mut self, open: &mut Open, state: &State, cycles: u64) -> io::Result<Verdict> {
        let position = state.position;
        if self.width.bits >= TELLING_BITS && cycles & self.width.mask == 0 {
            let blank = self.trials.blank_bytes(position)?;
            if !self.decoder.plan().has_packets() && self.trials.is_tail(position, blank) {
                return Ok(blank_tail(open, position));
            }
            if open.is_headless() && self.trials.is_tail(position, blank) {
                return Ok(Verdict::Finished(None));
            }
            if self.is_wiped(&open.guard, state, cycles, blank)? {
                let advice = "This part was never written, or was wiped.";
                let found = Search::after(position).run(&mut self.trials, open)?;
                return Ok(self.skip(open, position, Cause { reason: "the data is blank".into(), advice }, found));
            }
        }
        let found = match Examiner::new(&mut self.trials).examine(open, state, cycles)? {
            Finding::Sound { cycles, remark } => {
                let is_late = cycles > open.guard.ceiling && !self.decoder.quirks().event_after_packet;
                let remark = remark.or(is_late.then_some(Remark::AfterPacket));
                if cycles > open.guard.ceiling {
                    open.guard.ceiling = u64::MAX;
                }
                return Ok(Verdict::Sound {
                    cycles,
                    note: remark.and_then(|remark| self.wording.warn(open, position, remark)),
                });
            }
            Finding::Skip(found) => Some(found),
            Finding::Garbled => Search::after(position).run(&mut self.trials, open)?,
        };
        let cause = Cause { reason: "this is no event: its time is implausible".into(), advice: OVERWRITTEN };
        Ok(self.skip(open, position, cause, found))
    }

    /// Whether an event whose time is all zeros, and which starts with `blank` blank bytes, is just blank memory.
    fn is_wiped(&mut self, guard: &Guard, state: &State, cycles: u64, blank: u64) -> io::Result<bool> {
        if blank < BLANK_BYTES && !self.trials.is_tail(state.position, blank) {
            return Ok(false);
        }
        if !guard.is_in_step(cycles) {
            return Ok(true);
        }
        // The time may really be zero, or have wrapped to it, but hardly that of the next event too.
        let trial = self.trials.run(state.position, state.clock, 2)?;
        let covers_two = trial.events.len() == 1 && trial.ending != Ending::Cut && trial.end < self.trials.end();
        Ok(covers_two && (state.clock != 0 || blank >= SECTOR_BYTES))
    }

    /// The verdict on damage at `position`.
    fn skip(&self, open: &Open, position: u64, cause: Cause, found: Option<Resumption>) -> Verdict {
        let note = |skipped| Note::damage(open.path(), open.offset(position), skipped, &cause.reason);
        let Some(found) = found else {
            return Verdict::Finished(Some(note(open.bytes_from(position)).advise(cause.advice)));
        };
        let mut note = note(found.position / 8 - position / 8).advise(cause.advice);
        self.wording.add_doubt(&found, &mut note);
        Verdict::Resume { position: found.position, clock: found.clock, note }
    }
}

fn cut(open: &Open, position: u64, what: &str) -> Verdict {
    // A packet that the next one cuts short has its note already.
    let is_last = open.packet.offset + open.packet.present >= open.packet.input.size() || open.packet.present == 0;
    Verdict::Finished(is_last.then(|| Note::cut(open.path(), open.offset(position), open.bytes_from(position), what)))
}

fn blank_tail(open: &Open, position: u64) -> Verdict {
    Verdict::Finished(Some(Note::blank_tail(open.path(), open.offset(position), open.bytes_from(position))))
}
