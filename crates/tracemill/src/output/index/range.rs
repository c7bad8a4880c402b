//! The results for a time range, from its chapters alone.
//!
//! A checkpoint has what is open when the range begins. What is still open when its last chapter ends is a late item of
//! some later one, so the index has its end.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use tracemill_core::{Nanos, Result, SourceId, TimeRange};

use super::analyses::Analyses;
use super::contents::Index;
use super::item::{Lane, RowId, RowOwner, Time, What, time};
use super::piece::Piece;
use super::replay::Replay;
use super::series::Visit;
use crate::analysis::driver::Driver;
use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Ending, Results};
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::analysis::schedule::{Schedule, Stint, Wait};
use crate::analysis::tracks::TrackId;

/// What later chapters have of what began earlier.
#[derive(Default)]
struct Late {
    /// Where several are alike, the one that ends first is the last.
    ends: HashMap<(RowId, Time, NameId), Vec<(Nanos, Ending)>>,
    stints: Vec<(RowId, Piece)>,
}

impl Index {
    /// The chapters that a range needs. The index must be complete.
    pub fn chapters_of(&self, range: TimeRange) -> RangeInclusive<usize> {
        let chapters = &self.read().head.chapters;
        let first = chapters.first_reaching(time(range.begin)).min(chapters.count() - 1);
        first..=chapters.last_until(time(range.end)).unwrap_or(0).max(first)
    }

    /// Gives an output what reading the whole trace would, for a study that selects by one time range alone.
    ///
    /// Only gaps within the chapters are told, and a stint that ends after them has no more than its thread, state and
    /// times. Threads have their last names.
    pub fn analyse<R: Results>(&self, study: &Study, results: impl Fn() -> R) -> Result<Driver<Analyses, R>> {
        let chapters = self.chapters_of(study.trace().criteria.range(SourceId(0)));
        let final_chapter = self.read().head.chapters.count() - 1;
        let mut replay = Replay::new(self, study, *chapters.start(), results())?;
        replay.finish_chapter(*chapters.end())?;
        let mut driver = replay.driver;
        if *chapters.end() == final_chapter {
            return Ok(driver);
        }

        let Late { mut ends, stints } = self.late_after(*chapters.end(), study)?;
        let end_of = |scene: &Scene, track: TrackId, begun: &Begun| {
            ends.get_mut(&(RowId::of_track(track, scene), time(begun.start), begun.name))?.pop()
        };
        let now = driver.time();
        if !driver.analysis.1.finish_early(&mut driver.scene, &mut driver.results, now, end_of) {
            // Some span turns out to be another thread's, which only reading on can tell.
            let mut replay = Replay::new(self, study, *chapters.start(), results())?;
            return replay.finish_chapter(final_chapter).map(|()| replay.driver);
        }
        driver.scene.system.restore(self.scene_after(final_chapter, study)?.system.into_state());
        for stint in stints.iter().filter_map(|(row, piece)| as_stint(*row, piece)) {
            driver.results.schedule(&driver.scene, Schedule::Ended(&stint));
        }
        driver.results.flush()?;
        Ok(driver)
    }

    fn late_after(&self, chapter: usize, study: &Study) -> Result<Late> {
        let latest = self.read().head.chapters.0[chapter].extent.latest;
        let is_late = |start: Time, own_chapter: u32| start <= latest && own_chapter as usize > chapter;
        let mut late = Late::default();
        let rows: Vec<_> = self.read().head.lanes.rows().collect();
        for row in rows {
            study.trace().options().check_cancelled()?;
            let lanes: Vec<Lane> = self.read().head.lanes.of_row(row).map(|(lane, _)| lane).collect();
            for lane in lanes.into_iter().filter(|lane| ![Lane::COUNTER, Lane::INSTANTS].contains(lane)) {
                self.walk(
                    row,
                    lane,
                    |node| if is_late(node.start, node.last_chapter) { Visit::Enter } else { Visit::Skip },
                    |piece| {
                        if piece.is_exact() && is_late(piece.start, piece.chapter) {
                            late.add(row, piece);
                        }
                    },
                )?;
            }
        }
        Ok(late)
    }
}

impl Late {
    /// A row's lanes come from the outermost on.
    fn add(&mut self, row: RowId, piece: Piece) {
        match piece.what.name() {
            Some(name) => self.ends.entry((row, piece.start, name)).or_default().push((piece.end.into(), piece.ending)),
            None => self.stints.push((row, piece)),
        }
    }
}

fn as_stint(row: RowId, piece: &Piece) -> Option<Stint> {
    let (RowOwner::Thread(thread), What::State(state)) = (row.owner(), piece.what) else { return None };
    Some(Stint {
        thread,
        // All sources have the same range.
        source: SourceId(0),
        state,
        start: piece.start.into(),
        end: piece.end.into(),
        cpu: None,
        wait: Wait::default(),
        wakeup: None,
        next: None,
        ends_with_switch: false,
        is_picked: true,
    })
}
