//! Examines an event whose time is odd and whose bytes are not blank.

use std::io;

use super::remarks::Remark;
use super::resume::{self, Resumption, Search};
use super::slip;
use super::thresholds::{JITTER, LOOK_AHEAD, PAUSE, RUN, TELLING_BITS, WILD};
use super::trial::{Ending, Seen, Trial, Trials};
use super::width::Width;
use super::wraps::{self, Detour};
use crate::decode::decoder::Decoder;
use crate::decode::machine::State;
use crate::read::open_packet::Open;

/// What an event with an odd time turns out to be.
pub enum Finding {
    Sound {
        cycles: u64,
        remark: Option<Remark>,
    },
    /// No event, and the place where events go on is known.
    Skip(Resumption),
    /// No event.
    Garbled,
}

/// Finds that out, with the salvager's trials.
pub struct Examiner<'t, 'a> {
    decoder: &'a Decoder,
    width: Width,
    trials: &'t mut Trials<'a>,
}

impl<'t, 'a> Examiner<'t, 'a> {
    pub fn new(trials: &'t mut Trials<'a>) -> Self {
        Self { decoder: trials.decoder, width: trials.width, trials }
    }

    /// The cheap tests come first, since most odd times are a pause or a little jitter.
    pub fn examine(&mut self, open: &mut Open, state: &State, cycles: u64) -> io::Result<Finding> {
        let last = open.guard.last;
        let step = cycles.wrapping_sub(last);
        let as_it_is = Finding::Sound { cycles, remark: Remark::on_time(open, state.position, cycles) };
        let is_jitter = cycles < last && last - cycles <= JITTER.min(last / 256);
        let is_narrow = self.width.bits < 64 && cycles >= last && step <= self.width.mask;
        let is_pause = !is_narrow && step <= PAUSE && cycles <= open.guard.ceiling;
        if self.width.bits < TELLING_BITS || open.guard.is_in_step(cycles) || is_jitter || is_pause {
            return Ok(as_it_is);
        }
        if !self.decoder.plan().has_packets()
            && let Some(found) = resume::after_console_text(self.trials, open, state.position)?
        {
            return Ok(Finding::Skip(found));
        }
        let is_first = last == 0;
        if is_first && !is_narrow && cycles < 1 << 61 {
            return Ok(as_it_is);
        }
        let trial = self.trials.run(state.position, state.clock, LOOK_AHEAD)?;
        if !self.is_borne_out(&trial, last, is_narrow) || (!is_narrow && self.misleads(open, &trial)) {
            return Ok(Finding::Garbled);
        }
        // What looks like the cut end of the data is a length of noise, if events go on after it.
        if trial.ending == Ending::Cut
            && trial.events.len() < RUN
            && let Some(found) = (Search { whole_run: true, ..Search::after(state.position) }).run(self.trials, open)?
        {
            return Ok(Finding::Skip(found));
        }
        if !is_first && let Some(found) = slip::better_reading(self.trials, open, state, &trial)? {
            return Ok(Finding::Skip(found));
        }
        if is_narrow { self.examine_narrow(open, state, &trial) } else { Ok(as_it_is) }
    }

    /// Whether enough decodes after an event for it to be one.
    fn is_borne_out(&self, trial: &Trial, last: u64, is_narrow: bool) -> bool {
        let small = if is_narrow { self.width.part(4096) } else { PAUSE };
        let starts_steadily = trial.events.len() >= RUN / 2 && trial.steps().all(|step| (1..=small).contains(&step));
        let is_tame = |time: u64| time.abs_diff(last) <= WILD || (last == 0 && time < 1 << 63);
        match trial.ending {
            _ if trial.events.len() >= RUN => true,
            Ending::Enough | Ending::Clean => !trial.events.is_empty(),
            Ending::Cut => is_narrow || trial.events.iter().all(|event| is_tame(event.cycles)),
            Ending::Failed => starts_steadily,
        }
    }

    /// Whether a whole time far outside its packet is wrong. The narrow times after it would all count from it.
    fn misleads(&self, open: &Open, trial: &Trial) -> bool {
        let (Some(begin), Some(end), Some(first)) = (open.packet.begin, open.packet.ceiling, trial.events.first())
        else {
            return false;
        };
        let quirks = self.decoder.quirks();
        let margin = if quirks.event_after_packet { PAUSE.max(self.width.mask) } else { self.width.mask };
        if (begin.saturating_sub(margin)..=end.saturating_add(margin)).contains(&first.cycles) {
            return false;
        }
        // Where a clock may really jump, the next event's low bits show which time it follows.
        let is_close =
            |earlier: u64, next: &Seen| next.cycles.wrapping_sub(earlier) & self.width.mask <= self.width.part(1024);
        let is_passed_over = |next: &Seen| {
            let is_narrow = self.width.allows(next.cycles.wrapping_sub(first.cycles));
            is_narrow && is_close(open.guard.last, next) && !is_close(first.cycles, next)
        };
        quirks.keeps_order || trial.events.get(1).is_some_and(is_passed_over)
    }

    /// Judges a narrow time that takes a large step or passes the packet's end. `trial` starts with its event.
    fn examine_narrow(&mut self, open: &mut Open, state: &State, trial: &Trial) -> io::Result<Finding> {
        let times = wraps::times(&open.guard, trial);
        let cycles = times[wraps::SUSPECT];
        let Some(detour) = wraps::detour_at(open, state.position, &times, self.width) else {
            open.guard.trusted_until = wraps::end_of_plain_steps(open, trial, &times, self.width);
            return Ok(Finding::Sound { cycles, remark: None });
        };
        let has_end_time = open.packet.ceiling.is_some();
        if has_end_time && state.position >= open.findings.surveyed_until {
            wraps::survey(self.trials, open, state)?;
        }
        let is_false = if open.findings.false_wraps.binary_search(&state.position).is_ok() {
            true
        } else if !has_end_time || (open.findings.is_end_loose && detour.is_one_flip(&times, self.width)) {
            self.is_contradicted_by_neighbours(open, state.position, detour, &times)?
        } else {
            false
        };
        if !is_false {
            let is_doubtful = !has_end_time && detour.is_doubtful(&times, self.width);
            return Ok(Finding::Sound { cycles, remark: is_doubtful.then_some(Remark::DoubtfulWrap) });
        }
        Ok(match detour.mended_time(&times, self.width) {
            Some(cycles) => Finding::Sound { cycles, remark: Some(Remark::FalseWrap) },
            None => Finding::Skip(Resumption::exact(detour.rejoin(&times, trial))),
        })
    }

    fn is_contradicted_by_neighbours(
        &mut self,
        open: &mut Open,
        position: u64,
        detour: Detour,
        times: &[u64],
    ) -> io::Result<bool> {
        if !detour.is_sharp(times, self.width) || !detour.is_beyond_chance(1, self.width) {
            return Ok(false);
        }
        let close_pauses = match open.findings.close_pauses {
            Some(count) => count,
            None => *open.findings.close_pauses.insert(wraps::close_pauses(self.trials, open, position)?),
        };
        Ok(detour.is_beyond_chance(close_pauses, self.width))
    }
}
