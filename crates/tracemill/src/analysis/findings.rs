//! What did not fit the model, counted by name, and the warnings that say so.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::Note;
use tracemill_core::text::{counted, grouped};

use super::names::{MAX_NAMES, NameId, Names};
use super::ovni::Breaches;

/// A warning names so many of the commonest.
const NAMED: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Problem {
    /// A begin whose end the trace does not have.
    Unended,
    Unbegun,
    AcrossGap,
    Contradicted,
    /// A call that was measured, though it has no exit of its own.
    Unwound,
    /// Named by the thread that should have had the CPU.
    WrongSwitch,
    OverLimit,
    /// Named by its topic.
    EarlyMessage,
}

/// The findings of one driver.
#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    counts: HashMap<(Problem, NameId), u64>,
    /// How many selected spans were measured.
    pub spans: u64,
    /// Of ovni's models, within the time range.
    pub breaches: Breaches,
}

/// The findings of all drivers of a job.
#[derive(Debug, Clone, Default)]
pub struct Census {
    pub spans: u64,
    /// Whether there was any span, selected or not.
    pub has_begun_any: bool,
    counts: BTreeMap<Problem, BTreeMap<String, u64>>,
    has_too_many_names: bool,
}

impl Findings {
    pub fn count(&mut self, problem: Problem, name: NameId) {
        *self.counts.entry((problem, name)).or_default() += 1;
    }

    pub fn forget(&mut self, problem: Problem) {
        self.counts.retain(|(own, _), _| *own != problem);
    }
}

impl Census {
    pub fn add(&mut self, findings: &Findings, names: &Names) {
        self.spans += findings.spans;
        self.has_too_many_names |= names.has_overflowed;
        for (&(problem, name), count) in &findings.counts {
            *self.counts.entry(problem).or_default().entry(names.text(name).into()).or_default() += count;
        }
    }

    pub fn total(&self, problem: Problem) -> u64 {
        self.counts.get(&problem).map_or(0, |names| names.values().sum())
    }

    pub fn notes(&self) -> Vec<Note> {
        let mut notes: Vec<_> = self.unmatched().into_iter().collect();
        for &problem in self.counts.keys() {
            let count = self.total(problem);
            let (reason, advice) = match problem {
                Problem::Unended | Problem::Unbegun => continue,
                Problem::AcrossGap => {
                    (format!("not measured, since events are missing within: {}", counted(count, "span")), "")
                }
                Problem::Contradicted => {
                    (format!("not measured, since later events contradict them: {}", counted(count, "span")), "")
                }
                Problem::Unwound => (
                    format!("with no exit of their own, as after an exception: {}", counted(count, "call")),
                    " They count until their caller's exit, which may be too long, and are marked `unwound`.",
                ),
                Problem::WrongSwitch => (
                    format!("another thread left the CPU than the last switch gave it to: {}", counted(count, "time")),
                    " Switches are missing, or the recording was limited to some threads.",
                ),
                Problem::EarlyMessage => (
                    format!(
                        "the clocks of the hosts disagree: {} taken before being published",
                        counted(count, "message")
                    ),
                    " Those have no latency, and that of others is off. Move one host's trace with --shift.",
                ),
                Problem::OverLimit => (
                    format!(
                        "not measured, being past the limits on threads and open spans: {}",
                        counted(count, "span")
                    ),
                    " If begins have no ends, pair other events with --span.",
                ),
            };
            notes.push(warning(reason).advise(format_args!("Mostly {}.{advice}", self.commonest(problem))));
        }
        if self.has_too_many_names {
            let reason =
                format!("spans past the first {} names, or 1 GiB of them, share one", grouped(MAX_NAMES as u64));
            notes.push(warning(reason));
        }
        notes
    }

    fn unmatched(&self) -> Option<Note> {
        let begins = self.total(Problem::Unended);
        let ends = self.total(Problem::Unbegun);
        let mut advice = Vec::new();
        if begins > 0 {
            advice.push(format!("With no end: {}.", self.commonest(Problem::Unended)));
        }
        if ends > 0 {
            advice.push(format!("With no begin: {}.", self.commonest(Problem::Unbegun)));
        }
        if begins > 0 {
            advice.push("`account --open` lists those still open at the end.".into());
        }
        let halves = format!("{} with no end and {} with no begin", counted(begins, "begin"), counted(ends, "end"));
        (begins + ends > 0)
            .then(|| warning(format!("unmatched, and counted in no span: {halves}")).advise(advice.join(" ")))
    }

    fn commonest(&self, problem: Problem) -> String {
        let mut names: Vec<_> = self.counts.get(&problem).into_iter().flatten().collect();
        names.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let named = names.iter().take(NAMED).map(|(name, count)| format!("`{name:.100}` ({})", grouped(**count)));
        named.collect::<Vec<_>>().join(", ")
    }
}

fn warning(reason: String) -> Note {
    Note::warning(Path::new(""), reason)
}
