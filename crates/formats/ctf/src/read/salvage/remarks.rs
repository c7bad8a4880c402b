//! What the user is told about odd times.

use tracemill_core::Note;
use tracemill_core::text::grouped;

use super::resume::Resumption;
use super::thresholds::LONG_PAUSE;
use super::width::Width;
use crate::compile::schema::StreamPlan;
use crate::read::open_packet::Open;

/// A packet's further odd times get no warning of their own.
const MAX_WARNINGS: u32 = 10;

/// What is worth saying about a sound event's time.
pub enum Remark {
    StepBack,
    Pause { cycles: u64 },
    AfterPacket,
    DoubtfulWrap,
    FalseWrap,
}

/// Puts remarks into words, in the units of a stream's clock.
pub struct Wording {
    width: Width,
    /// In cycles a second.
    frequency: f64,
}

impl Remark {
    /// The remark on the event at this bit, if its time is taken as it is.
    pub fn on_time(open: &Open, position: u64, cycles: u64) -> Option<Self> {
        let last = open.guard.last;
        // How packets with times of their own follow each other is told by their headers.
        let starts_packet = position == open.packet.head_bits && open.packet.begin.is_some();
        if starts_packet || last == 0 {
            None
        } else if cycles < last {
            Some(Self::StepBack)
        } else {
            (cycles - last > LONG_PAUSE).then_some(Self::Pause { cycles: cycles - last })
        }
    }
}

impl Wording {
    pub fn new(plan: &StreamPlan, width: Width) -> Self {
        Self { width, frequency: plan.clock.as_ref().map_or(1e9, |clock| clock.frequency as f64) }
    }

    pub fn warn(&self, open: &mut Open, position: u64, remark: Remark) -> Option<Note> {
        if open.findings.warnings == MAX_WARNINGS {
            return None;
        }
        open.findings.warnings += 1;
        let offset = open.offset(position);
        let warning = |reason: &str, advice: &str| Note::warning(open.path(), reason).at(offset).advise(advice);
        let mut note = match remark {
            Remark::StepBack => Note::step_back(open.path(), offset),
            Remark::Pause { cycles } => warning(
                &format!("the clock jumps ahead by {}", self.duration(cycles)),
                "If the program did not pause for so long, this time is wrong.",
            ),
            Remark::AfterPacket => warning(
                "an event is later than the end time of its packet",
                "One of the two times is wrong, and a time range may miss the event.",
            ),
            Remark::DoubtfulWrap => warning(
                &format!(
                    "the {}-bit time comes back to where it was, which reads as {} later",
                    self.width.bits,
                    self.wrap()
                ),
                "If the clock only stepped back or this time is torn, all later times are too late by that much.",
            ),
            Remark::FalseWrap => Note::quirk(open.path(), "a time is out of line with those around it")
                .at(offset)
                .advise(format_args!("It is not read as a wrap of the clock, which would add {}.", self.wrap())),
        };
        if open.findings.warnings == MAX_WARNINGS {
            note.advice += " Further odd times nearby get no warning.";
        }
        Some(note)
    }

    pub fn add_doubt(&self, found: &Resumption, note: &mut Note) {
        if found.may_miss_wraps {
            note.advice += &format!(" The times that follow may be early by a multiple of {}.", self.wrap());
        }
    }

    fn wrap(&self) -> String {
        self.duration(self.width.mask.saturating_add(1))
    }

    fn duration(&self, cycles: u64) -> String {
        match cycles as f64 / self.frequency {
            seconds @ ..1.0 => format!("{:.3} ms", seconds * 1e3),
            seconds @ ..3600.0 => format!("{seconds:.2} s"),
            seconds => format!("{} h", grouped((seconds / 3600.0).round() as u64)),
        }
    }
}
