//! Judges events that look wrong, and finds where a stream with no packets can be resumed.
//!
//! No event may be invented, so data counts as events only where what follows it bears that out.

use std::io;

use std::sync::Arc;

use tracemill_core::text::is_text;
use tracemill_core::{Input, Note, Window};

use crate::decoder::{Decoder, Guard, Stop};
use crate::machine::{Discard, Fault, Machine, State};
use crate::model::Register;
use crate::packet::Packet;
use crate::reader::Open;
use crate::schema::Schema;

/// The last time of a stream with no packets before its first event, which makes that event suspect.
pub const NO_TIME: u64 = 1 << 63;
/// How many events must decode, with plausible times, for a stream to resume.
const RUN: usize = 8;
/// A time is told from noise only if it has this many bits.
const TELLING_BITS: u32 = 16;
/// No clock reaches this value, though text read as a number does.
const ABSURD_TIME: u64 = 1 << 61;
/// This much blank memory is never an event, once the clock has started.
const BLANK_BYTES: u64 = 32;
/// How far a trial may read: in a stream with no packets, and in a packet.
const TRIAL_BYTES: usize = 64 << 10;
const PROOF_BYTES: usize = 16 << 20;

pub enum Verdict {
    /// The event is sound.
    Sound(Option<Note>),
    /// Go on from this bit.
    Resume(Note, u64),
    /// The packet has no more events.
    Finished(Option<Note>),
}

pub struct Salvager<'a> {
    decoder: &'a Decoder,
    window: Window,
    state: State,
    discard: Discard,
    /// The bits of the event header's time.
    bits: u32,
    /// The times of the last trial's first events.
    times: Vec<u64>,
    /// Bytes that failed trials have read; see `resume`.
    wasted: u64,
}

#[derive(PartialEq, Clone, Copy)]
enum Trial {
    /// As many events as were asked for decode, or all that a trial may read.
    Passed,
    /// Events decode exactly up to the end of the data, or to blank memory.
    Ended,
    /// Events decode up to one that the end of the data cuts.
    Cut,
    Failed,
}

/// The checks that the hot loop makes on each event of a packet.
pub fn guard(schema: &Schema, packet: &Packet, last: Option<u64>) -> Guard {
    let plan = &schema.streams[packet.stream];
    let bits = plan.header_widths.bits(Register::Clock);
    let mut guard =
        Guard { last: last.unwrap_or(0), max_step: u64::MAX, ceiling: u64::MAX, blank_mask: 0, cleared: u64::MAX };
    if bits >= TELLING_BITS {
        guard.blank_mask = u64::MAX >> (64 - bits);
        if plan.has_packets() {
            (guard.last, guard.max_step, guard.ceiling) =
                (packet.not_before.unwrap_or(guard.last), 1 << 63, packet.bounds.1);
        } else {
            (guard.last, guard.max_step) = (NO_TIME, if bits < 32 { 1 << 62 } else { max_step(bits) });
        }
    }
    guard
}

/// The longest plausible pause between events: a quarter of a narrow clock's range, or about a day in nanoseconds.
fn max_step(bits: u32) -> u64 {
    1 << (bits - 2).min(46)
}

impl<'a> Salvager<'a> {
    pub fn new(decoder: &'a Decoder, input: &Arc<Input>) -> Self {
        let (window, bits) = (Window::new(input.clone(), 4096), decoder.plan().header_widths.bits(Register::Clock));
        Self {
            decoder,
            window,
            state: State::default(),
            discard: Discard::default(),
            bits,
            times: Vec::new(),
            wasted: 0,
        }
    }

    /// Decides what becomes of the event at which the decoder stopped.
    pub fn judge(&mut self, open: &mut Open, state: &State, stop: Stop, detail: u64) -> io::Result<Verdict> {
        self.state.clone_from(state);
        let input = open.packet.input.clone();
        let (path, position, has_packets) = (input.path(), state.position, self.decoder.plan().has_packets());
        let (offset, left) = (open.offset(position), open.end().div_ceil(8).saturating_sub(position / 8));
        let is_cut = open.end() < open.packet.content_bits;
        let start = open.packet.offset + position.div_ceil(8);
        let blank = self.window.skip_blank(start)?.min(open.packet.offset + open.end() / 8).saturating_sub(start);
        let is_tail = position.div_ceil(8) + blank >= open.end() / 8;
        if open.packet.unclosed
            && !matches!(stop, Stop::Suspect(cycles) if blank < BLANK_BYTES && cycles >= open.guard.last && cycles <= open.guard.ceiling)
        {
            let note = Note::damage(path, offset, left - blank.min(left), "the tracer never closed this packet");
            return Ok(Verdict::Finished(Some(note.advise("It stopped abruptly; later events may be missing."))));
        }
        let (reason, advice) = match stop {
            // What is left of the last byte is padding, when sizes count bytes.
            Stop::Fault(_) if open.end() - position < 8 && open.end().is_multiple_of(8) && !is_cut => {
                return Ok(Verdict::Finished(None));
            }
            Stop::Limit | Stop::Fault(Fault::Short) if is_cut => {
                return Ok(Verdict::Finished(Some(Note::cut(path, offset, left, "a packet"))));
            }
            Stop::Fault(fault) if !has_packets && is_tail && (fault != Fault::Short || blank >= 4) => {
                return Ok(Verdict::Finished(Some(Note::blank_tail(path, offset, left))));
            }
            Stop::Suspect(_) if !has_packets && is_tail => {
                return Ok(Verdict::Finished(Some(Note::blank_tail(path, offset, left))));
            }
            Stop::Suspect(_) if blank >= BLANK_BYTES && state.clock != 0 => {
                ("the data is blank".into(), "This part was never written, or was wiped.")
            }
            Stop::Suspect(cycles) if self.is_sound(open, cycles)? => {
                let is_back =
                    cycles < open.guard.last && open.guard.last != NO_TIME && position > open.packet.head_bits;
                return Ok(Verdict::Sound(is_back.then(|| Note::step_back(path, offset))));
            }
            Stop::Suspect(_) | Stop::Limit => (
                "this is no event: its time is implausible".into(),
                "The file was overwritten here, or something else was written into it.",
            ),
            Stop::Fault(fault) => self.decoder.explain(fault, detail),
        };
        let is_short = matches!(stop, Stop::Fault(Fault::Short));
        let resumed = if has_packets { None } else { self.resume(open, position, is_short)? };
        let note = |skipped| Note::damage(path, offset, skipped, &reason).advise(advice);
        Ok(match resumed {
            Some(next) => Verdict::Resume(note(next / 8 - position / 8), next),
            None if is_short && !has_packets => Verdict::Finished(Some(Note::cut(path, offset, left, "an event"))),
            None => Verdict::Finished(Some(note(left))),
        })
    }

    /// Whether an event with an odd time is real all the same.
    fn is_sound(&mut self, open: &mut Open, cycles: u64) -> io::Result<bool> {
        let (position, last) = (self.state.position, open.guard.last);
        if self.decoder.plan().has_packets() {
            let only_looks_blank = cycles >= last && cycles <= open.guard.ceiling;
            if only_looks_blank || open.proven {
                return Ok(true);
            }
            let trial = self.trial(open, position, usize::MAX, PROOF_BYTES)?;
            let is_cut = open.end() < open.packet.content_bits;
            let is_near = cycles.abs_diff(last) <= max_step(64) || self.times.len() > 2;
            open.proven = trial != Trial::Failed
                && (trial != Trial::Cut || is_cut)
                && (self.bits <= 32 || is_near && self.is_steady());
            open.guard.ceiling = u64::MAX;
            return Ok(open.proven);
        }
        let looks_like_text = self.is_text(open.packet.offset + position / 8)?;
        if !looks_like_text
            && cycles < ABSURD_TIME
            && (last == NO_TIME || cycles.wrapping_sub(last) <= open.guard.max_step)
        {
            return Ok(true);
        }
        let trial = self.trial(open, position, if looks_like_text { RUN } else { 2 }, TRIAL_BYTES)?;
        let is_borne_out = self.times.len() > 1 || cycles < ABSURD_TIME && (self.bits <= 32 || cycles < last);
        Ok(trial != Trial::Failed && is_borne_out && (self.bits <= 32 && !looks_like_text || self.is_steady()))
    }

    /// The first bit after `from` at which a run of events decodes with plausible times.
    fn resume(&mut self, open: &Open, from: u64, whole_run: bool) -> io::Result<Option<u64>> {
        let (base, end, last) = (open.packet.offset, open.end() / 8, open.guard.last);
        self.window.stride = 4 * TRIAL_BYTES;
        let after_text = self.end_of_lines(base + from / 8)?.map(|offset| offset - base);
        if let Some(byte) = after_text {
            let trial = self.trial(open, byte * 8, RUN, TRIAL_BYTES)?;
            if trial != Trial::Failed && !self.times.is_empty() && (self.bits < TELLING_BITS || self.is_steady()) {
                return Ok(Some(byte * 8));
            }
        }
        if self.bits < TELLING_BITS {
            return Ok(None);
        }
        let mut byte = from / 8 + 1;
        while byte < end {
            // An event may start with a few blank bytes, but not with many.
            if byte.is_multiple_of(BLANK_BYTES) {
                byte = byte.max((self.window.skip_blank(base + byte)? - base).saturating_sub(BLANK_BYTES));
            }
            let trial = self.trial(open, byte * 8, RUN, TRIAL_BYTES)?;
            if trial != Trial::Failed && self.is_convincing(trial, last, whole_run) {
                return Ok(Some(byte * 8));
            }
            // Where every trial reads far, as in text that decodes as one long string, trying each byte would be
            // quadratic; the search then takes strides in proportion.
            byte += 1 + std::mem::take(&mut self.wasted) / 1024;
        }
        Ok(None)
    }

    fn is_convincing(&self, trial: Trial, last: u64, whole_run: bool) -> bool {
        let Some(&first) = self.times.first().filter(|&&first| first << (64 - self.bits) != 0) else { return false };
        let follows = self.bits > 32 && first.wrapping_sub(last) <= max_step(self.bits);
        let least = match trial {
            _ if whole_run => RUN,
            Trial::Ended | Trial::Cut if follows => 1,
            Trial::Ended => 3,
            _ => RUN,
        };
        let mut steps = self.times.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
        // A false first event can happen to end where a true one starts, but its time then stands apart.
        let (first_step, longest) = (steps.next().unwrap_or(0), steps.max().unwrap_or(0));
        let belongs = follows || (longest > 0 && first_step / 64 <= longest);
        self.times.len() >= least && self.is_steady() && belongs
    }

    fn is_steady(&self) -> bool {
        self.times.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) <= max_step(self.bits))
    }

    fn is_text(&mut self, offset: u64) -> io::Result<bool> {
        Ok(self.window.at(offset, 8)?.first_chunk::<8>().is_some_and(|bytes| bytes.is_ascii() && is_text(bytes)))
    }

    /// The end of the whole lines of text that start at `offset`.
    fn end_of_lines(&mut self, offset: u64) -> io::Result<Option<u64>> {
        let lines = self.window.at(offset, TRIAL_BYTES)?.split_inclusive(|&byte| byte == b'\n');
        let is_line = |line: &&[u8]| line.ends_with(b"\n") && (line.trim_ascii().is_empty() || is_text(line));
        let length: usize = lines.take_while(is_line).map(<[u8]>::len).sum();
        Ok((length >= 4).then_some(offset + length as u64))
    }

    /// Decodes up to `count` events from the bit `position`, reading at most `reach` bytes.
    fn trial(&mut self, open: &Open, position: u64, count: usize, reach: usize) -> io::Result<Trial> {
        let reach = reach.min((open.end().div_ceil(8)).saturating_sub(position / 8) as usize);
        let (bytes, _) = self.window.padded(open.packet.offset + position / 8, reach)?;
        let Discard { slots, extra } = &mut self.discard;
        let mut machine = Machine::new(bytes, (position / 8) as i64, reach, &mut self.state, slots, extra);
        (machine.position, machine.limit) = (position, machine.limit.min(open.end()));
        let (sees_end, strict_steps) = (machine.limit == open.end(), count == RUN && self.bits >= TELLING_BITS);
        self.times.clear();
        for _ in 0..count {
            let (index, end) = (machine.index(machine.position), machine.index(machine.limit));
            let is_blank =
                || !self.times.is_empty() && bytes[index..end].iter().take(BLANK_BYTES as usize).all(|&byte| byte == 0);
            if machine.position >= machine.limit || (count <= RUN && is_blank()) {
                return Ok(if sees_end || index < end { Trial::Ended } else { Trial::Passed });
            }
            machine.slots.clear();
            match self.decoder.event(&mut machine) {
                Ok((_, _, cycles))
                    if strict_steps
                        && self.times.last().is_some_and(|last| cycles.wrapping_sub(*last) > max_step(self.bits)) =>
                {
                    self.wasted = (machine.position - position) / 8;
                    return Ok(Trial::Failed);
                }
                Ok((_, _, cycles)) if self.times.len() < 4096 => self.times.push(cycles),
                Ok(_) => {}
                Err(Fault::Short) => {
                    self.wasted = reach as u64
                        * u64::from(!sees_end && !bytes[index..end].iter().take(1024).any(|&byte| byte == 0));
                    return Ok(if sees_end { Trial::Cut } else { Trial::Passed });
                }
                Err(_) => {
                    self.wasted = (machine.position - position) / 8;
                    return Ok(Trial::Failed);
                }
            }
        }
        Ok(Trial::Passed)
    }
}
