//! The index's use to other commands: a time range costs its own chapters, and gives the same as without.

use tracemill_core::{Result, SourceId};

use super::analyses::Analyses;
use super::cache::Entry;
use super::contents::{Head, Index};
use super::item::time;
use crate::analysis::driver::Driver;
use crate::analysis::findings::Problem;
use crate::analysis::results::Results;
use crate::analysis::run::{Analysed, Study, Verdict};
use crate::engine::outcome::Outcome;

/// A replay runs more analyses on fewer threads, so it pays only for up to this part of the chapters.
const MOST_PART: usize = 3;

/// An index that is worth using for a study.
pub struct Shortcut(pub Index);

/// [`Study::run_apart`], by a shortcut if there is one.
pub fn run_apart<R: Results + Send>(
    study: &Study,
    results: impl Fn() -> R + Sync,
) -> Result<(Vec<Analysed<R>>, Verdict)> {
    match Shortcut::find(study).map(|shortcut| shortcut.run(study, &results)).transpose()?.flatten() {
        Some((Driver { results, scene, .. }, verdict)) => Ok((vec![Analysed { results, scene }], verdict)),
        None => study.run_apart(results),
    }
}

impl Shortcut {
    pub fn find(study: &Study) -> Option<Self> {
        let criteria = &study.trace().criteria;
        let is_by_time = criteria.ranges.len() == 1 && !criteria.is_by_class() && criteria.limit.is_none();
        if !is_by_time || study.options().checkpoint.is_some() {
            return None;
        }
        // One with all kinds serves any.
        let mut options = study.options().clone();
        options.kinds.clear();
        let index = Entry::existing(study.trace(), &options)?.open()?;
        let range = criteria.range(SourceId(0));
        let needed = index.chapters_of(range).count();
        let contents = index.read();
        let Head { chapters, facts, .. } = &contents.head;
        let is_worth_it = needed * MOST_PART <= chapters.count();
        // A span that is open where its source ends counts as unmatched in any later range.
        let misses_unmatched = facts.unmatched > 0 && facts.first_end < time(range.begin);
        let has_all_notes = facts.reading_notes.len() < Outcome::KEPT && !misses_unmatched;
        drop(contents);
        (is_worth_it && has_all_notes).then_some(Self(index))
    }

    /// `None` if the index turns out to be unsound. No one has then been told anything.
    pub fn run<R: Results>(
        &self,
        study: &Study,
        results: impl Fn() -> R,
    ) -> Result<Option<(Driver<Analyses, R>, Verdict)>> {
        let mut driver = match self.0.analyse(&study.quiet(), results) {
            Err(_) if self.0.is_unsound() => return Ok(None),
            driver => driver?,
        };
        driver.scene.tables.findings.forget(Problem::EarlyMessage);

        let trace = study.trace();
        let facts = &self.0.read().head.facts;
        let mut notes: Vec<_> = facts.reading_notes.iter().map(|note| note.to_note(&trace.opened.paths)).collect();
        let after_opening = trace.opened.notes.len().min(notes.len());
        notes.splice(after_opening..after_opening, trace.criteria.notes.iter().cloned());
        let mut outcome = Outcome::default();
        for note in &notes {
            outcome.record(note, trace.options())?;
        }
        for note in facts.symbol_notes.iter().map(|note| note.to_note(&[])) {
            study.symbolizer().warn(note.reason, &note.advice);
        }
        let verdict = study.judge(&[&driver], outcome)?;
        Ok(Some((driver, verdict)))
    }
}
