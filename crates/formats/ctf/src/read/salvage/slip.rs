//! Notices events that decode and are none.
//!
//! Where bytes were lost or added, events of one size can go on decoding from the wrong byte for good, with no fault.
//! All that shows is a jump of their times. So at a jump, the next few bytes are searched for a *rival* reading that
//! goes on from the last time. A sound stream has readings from the wrong byte too, and one may happen to do that, so
//! the less else speaks against the stream's own reading, the closer the rival must fit.

use std::io;

use super::resume::{Candidate, RIVAL_BITS, Resumption, Search, pace};
use super::thresholds::{PAUSE, RUN, WILD};
use super::trial::{Trial, Trials};
use super::width::Width;
use crate::decode::machine::State;
use crate::read::open_packet::Open;

/// What speaks against the stream's own reading, from least to most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Doubt {
    /// Only the jump.
    Slight,
    /// Its times stand still or fall, or its packet lacks bytes.
    Fair,
    /// Its times leave the packet, or stop dead in a packet from which bytes were dropped.
    Grave,
}

/// The stream's own reading, to hold rivals against.
struct Own<'a> {
    trial: &'a Trial,
    width: Width,
    is_narrow: bool,
    doubt: Doubt,
    /// The step to the last event before the jump.
    last_step: u64,
    packet_end: u64,
}

/// For an event with an odd time, which starts `trial`: the place from which the data makes more sense, if any.
pub fn better_reading(
    trials: &mut Trials<'_>,
    open: &mut Open,
    state: &State,
    trial: &Trial,
) -> io::Result<Option<Resumption>> {
    // Noise can decode as a few events and happen to end where a true one starts.
    let rejoin = trial.events.iter().position(|event| event.cycles.wrapping_sub(open.guard.last) <= PAUSE);
    if let Some(rejoin @ 1..) = rejoin
        && (rejoin > 1 || is_noise(trial.events[0].cycles, open.guard.last, trial.events[1].cycles))
        && trial.steps().take(rejoin).all(|step| step.min(step.wrapping_neg()) > WILD)
    {
        return Ok(Some(Resumption::exact(trial.events[rejoin])));
    }

    let own = Own::new(open, trial, trials.width);
    // Once the searches have cost about as much as decoding all that is left, that is the cheaper test.
    let is_due = open.findings.work >= open.bytes_from(state.position) / 2;
    if is_due && own.is_proven(trials, open, state)? {
        return Ok(None);
    }
    let search = Search::after(state.position);
    let before = trial.events.get(2).map_or(trial.end, |event| event.start).min(state.position + RIVAL_BITS);
    let mut rivals = Vec::new();
    let mut latest = state.position;
    while let Some(rival) = search.next_credible(trials, open, latest, before)? {
        latest = rival.start();
        if own.is_beaten_by(&rival) {
            rivals.push(rival);
        }
    }
    let Some(best) = rivals.iter().min_by_key(|rival| rival.gap.unwrap_or(u64::MAX)) else { return Ok(None) };
    if own.is_proven(trials, open, state)? {
        return Ok(None);
    }
    search.settle_clock(trials, open, best.trial.events[0]).map(Some)
}

/// Whether a lone time between `last` and `next` is beyond any clock, and is neither all ones nor one bit from fitting.
fn is_noise(cycles: u64, last: u64, next: u64) -> bool {
    let is_one_flip = (0..64).any(|bit| (last..=next).contains(&(cycles ^ 1 << bit)));
    cycles >= 1 << 61 && cycles != u64::MAX && !is_one_flip
}

impl<'a> Own<'a> {
    fn new(open: &Open, trial: &'a Trial, width: Width) -> Self {
        let packet = &open.packet;
        let packet_end = packet.ceiling.unwrap_or(u64::MAX);
        let last_step = open.guard.last.abs_diff(open.guard.before_last);
        let is_long = trial.events.len() >= RUN;
        let leaves_packet = is_long && trial.events.iter().skip(1).all(|event| event.cycles > packet_end);
        let stands_still = is_long && (pace(trial, width) == 0 || trial.falls_slightly(width));
        let lacks_bytes = packet.present < packet.size;
        let had_bytes_dropped = lacks_bytes && packet.offset + packet.present < packet.input.size();
        let doubt = if leaves_packet || (stands_still && last_step > 0 && had_bytes_dropped) {
            Doubt::Grave
        } else if stands_still || lacks_bytes {
            Doubt::Fair
        } else {
            Doubt::Slight
        };
        let is_narrow = width.bits < 64 && width.allows(trial.events[0].cycles.wrapping_sub(open.guard.last));
        Self { trial, width, is_narrow, doubt, last_step, packet_end }
    }

    /// What decodes to its very end is sound, whatever its times, unless the packet's header says otherwise.
    fn is_proven(&self, trials: &mut Trials<'_>, open: &mut Open, state: &State) -> io::Result<bool> {
        if self.doubt == Doubt::Grave || open.packet.present < open.packet.size {
            return Ok(false);
        }
        let decodes_until = match open.findings.decodes_until {
            Some(until) if state.position < until => until,
            _ => *open.findings.decodes_until.insert(trials.run_to_the_end(state.position, state.clock)?),
        };
        Ok(decodes_until + 8 > trials.end())
    }

    fn is_beaten_by(&self, rival: &Candidate) -> bool {
        let events = &rival.trial.events;
        let joins_own = events.iter().any(|event| self.trial.has_event_at(event.start));
        let steady_steps = rival.trial.steps().filter(|&step| step <= self.width.part(64).min(PAUSE)).count();
        let is_steady = 4 * (steady_steps + 1) >= 3 * events.len();
        if joins_own || !is_steady || events.iter().any(|event| event.cycles > self.packet_end) {
            return false;
        }
        let rivals_pace = pace(&rival.trial, self.width);
        let is_within = |most: u64| rival.gap.is_some_and(|gap| gap <= most);
        // A slip of one byte makes the steps 256 times as long.
        let keeps_pace = rivals_pace / 16 <= pace(self.trial, self.width).max(self.last_step);
        match self.doubt {
            Doubt::Grave => rival.gap.is_some() || (self.is_narrow && rivals_pace > 0),
            _ if !self.is_narrow => {
                let near = rivals_pace.max(self.last_step).saturating_mul(4096).min(PAUSE);
                is_within(near) && (keeps_pace || self.doubt == Doubt::Fair)
            }
            Doubt::Fair if rivals_pace > 0 => is_within(self.width.part(512)),
            _ => keeps_pace && is_within(rivals_pace.saturating_mul(64).min(self.width.part(4096))),
        }
    }
}
