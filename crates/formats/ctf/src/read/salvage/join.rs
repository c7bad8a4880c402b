//! Finds the first event of a stream that was joined while it ran, and has no packets to tell it.
//!
//! Unlike a search after damage, this has no earlier time to go by, and only what has arrived so far. Every byte is
//! tried as a start, which gives a few *readings* that never meet. A sender pauses between events, so after a pause the
//! true reading ends where the data does. Where nothing tells against it, the stream begins at its first byte.

use std::io;

use tracemill_core::Arrival;

use super::resume::{Resumption, id_evidence, size_of_step, time_evidence};
use super::thresholds::{LONG_PAUSE, RUN, TELLING_BITS};
use super::trial::{Ending, Trial, Trials};
use super::width::Width;

/// A start is looked for within so many bytes, and once they are there it is waited for no longer.
pub const JOINING_BYTES: u64 = 4096;
/// How far a reading is followed.
const EVENTS: usize = 1024;
/// How unlikely it must be, in bits, that noise gives a reading which starts after the first byte.
const EVIDENCE: i64 = 12;

pub enum Joining {
    /// The stream is read like any other.
    AtStart,
    At(Resumption),
    /// More must arrive first.
    NotYet,
}

struct Reading {
    trial: Trial,
    evidence: i64,
    /// Whether it ends where the sender has paused.
    lands: bool,
}

pub fn join(trials: &mut Trials<'_>, arrival: Arrival) -> io::Result<Joining> {
    let readings = readings(trials, arrival)?;
    let own = readings.first().filter(|first| first.is_own());
    let credible = || readings.iter().filter(|reading| reading.is_own() || reading.evidence >= EVIDENCE);
    let best = credible().max_by_key(|reading| (reading.lands, reading.evidence));
    let is_last_chance = arrival == Arrival::Ended || trials.end() >= 8 * JOINING_BYTES;

    let chosen = match (own, best) {
        (Some(own), _) if own.lands => Some(own),
        // A long reading from the first byte has met damage, and the best one only goes on after that.
        (Some(own), Some(best)) if own.is_sound_before(best) => Some(own),
        // Noise lands by chance too, so a landing alone does not beat more evidence.
        (Some(own), Some(best)) if best.lands && best.evidence <= own.evidence => Some(own),
        (_, Some(best)) if best.lands => Some(best),
        // None lands. Nothing further will tell them apart.
        _ if is_last_chance => own.or(best),
        _ if arrival == Arrival::Paused => {
            // One event that a part of another follows is no better than any other byte from which one is whole.
            let has_rival = readings.iter().any(|reading| reading.lands);
            own.or(best).filter(|reading| reading.trial.events.len() > 1 || !has_rival)
        }
        // Bytes are coming, so it can wait until one long reading is left.
        _ => {
            let mut long = credible().filter(|reading| reading.trial.events.len() >= RUN);
            long.next().filter(|_| long.next().is_none())
        }
    };
    Ok(match chosen {
        Some(reading) if !reading.is_own() => Joining::At(Resumption::exact(reading.trial.events[0])),
        None if !is_last_chance => Joining::NotYet,
        _ => Joining::AtStart,
    })
}

/// Each from its earliest start, in that order.
fn readings(trials: &mut Trials<'_>, arrival: Arrival) -> io::Result<Vec<Reading>> {
    let width = trials.width;
    let mut readings: Vec<Reading> = Vec::new();
    for start in (0..trials.end().min(8 * JOINING_BYTES)).step_by(8) {
        if readings.iter().any(|reading| reading.trial.has_event_at(start)) {
            continue;
        }
        let trial = trials.guess(start, 0, EVENTS)?;
        let Some(last) = trial.events.last() else { continue };
        let is_short_lived = trial.ending == Ending::Failed && trial.events.len() < RUN;
        let meets_earlier = readings.iter().any(|reading| reading.trial.has_event_at(last.start));
        if is_short_lived || meets_earlier || starts_falsely(&trial, width) {
            continue;
        }
        let from_times: i64 = trial.steps().map(|step| time_evidence(size_of_step(step, width), width)).sum();
        let evidence = from_times + (trial.events.len() as i64 - 1) * id_evidence(trials);
        let lands = arrival != Arrival::Flowing && trial.ending == Ending::Clean;
        readings.push(Reading { trial, evidence, lands });
    }
    Ok(readings)
}

/// Noise may decode as an event or two that end where a true one starts. Their times then stand apart from the rest.
fn starts_falsely(trial: &Trial, width: Width) -> bool {
    if width.bits < TELLING_BITS {
        return false;
    }
    let steps: Vec<_> = trial.steps().take(4 * RUN).collect();
    let mut sorted = steps.clone();
    sorted.sort_unstable();
    let Some(&usual) = sorted.get(sorted.len().saturating_sub(1) / 2) else { return false };
    let is_own = trial.events[0].start == 0;
    // The stream's first byte gets the benefit of the doubt.
    let near = if is_own { width.part(64).min(LONG_PAUSE) } else { 0 };
    let stands_apart = |step: u64| step > LONG_PAUSE || (step > near && step / 32 > usual.max(1));
    let is_unsupported = !is_own && steps.len() == 1 && steps[0] > width.part(64);
    is_unsupported || steps.iter().take(if is_own { 1 } else { 2 }).any(|&step| stands_apart(step))
}

impl Reading {
    fn is_sound_before(&self, later: &Self) -> bool {
        let events = &self.trial.events;
        events.len() >= RUN && self.evidence >= EVIDENCE && events[events.len() - 1].start < later.trial.events[0].start
    }

    /// Whether it starts at the stream's first byte.
    fn is_own(&self) -> bool {
        self.trial.events[0].start == 0
    }
}
