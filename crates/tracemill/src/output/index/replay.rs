//! Reads chapters of an indexed trace again, from the checkpoint before them.

use tracemill_core::Result;

use super::analyses::{Analyses, analyses, analyses_for_items};
use super::chapters::Chapter;
use super::contents::Index;
use super::items::Recorder;
use super::states::{chain, expand};
use crate::analysis::checkpoint::decode;
use crate::analysis::driver::Driver;
use crate::analysis::results::Results;
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::engine::scan::{Events, Needs, Run};

/// Gives an output just what indexing gave for the same chapters. The study may select a time range.
pub struct Replay<'a, R> {
    pub driver: Driver<Analyses, R>,
    runs: ChapterRuns<'a>,
}

/// The events of one chapter after another, with no analysis.
pub struct ChapterRuns<'a> {
    index: &'a Index,
    events: Events,
    /// The chapter at hand, and how many of its events have been given.
    number: usize,
    given: u64,
}

/// An output for a driver of which only the scene is wanted.
struct Nothing;

impl Results for Nothing {}

impl Index {
    /// What ids stand for at the end of a chapter.
    pub fn scene_after(&self, number: usize, study: &Study) -> Result<Scene> {
        Ok(self.restored(number + 1, study.driver(analyses_for_items(study)?, Nothing))?.scene)
    }

    /// Brings a new driver to the beginning of a chapter.
    fn restored<R: Results>(&self, number: usize, mut driver: Driver<Analyses, R>) -> Result<Driver<Analyses, R>> {
        let contents = self.read();
        let names = contents.head.names.clone();
        let read = |chapter: usize| contents.store.read(contents.head.chapters.0[chapter].state);
        let blocks: std::io::Result<Vec<_>> = number.checked_sub(1).into_iter().flat_map(chain).map(read).collect();
        drop(contents);
        if number == 0 {
            driver.scene.tables.names = names;
        } else {
            let state = blocks.and_then(|blocks| expand(&blocks)).map_err(|error| self.condemn(error))?;
            driver.restore(&state, names).map_err(|error| self.condemn(error))?;
        }
        Ok(driver)
    }

    fn chapter(&self, number: usize) -> Option<Chapter> {
        self.read().head.chapters.0.get(number).copied()
    }
}

impl<'a> ChapterRuns<'a> {
    pub fn new(index: &'a Index, study: &Study, number: usize) -> Result<Self> {
        let mut needs = Needs { bookmark_every: Some(index.read().head.stride), ..Needs::ORDERED };
        if let Some(block) = number.checked_sub(1).and_then(|earlier| index.chapter(earlier)?.bookmark) {
            let bytes = index.read().store.read(block).map_err(|error| index.condemn(error))?;
            needs.from = Some(decode(&bytes)?);
        }
        let mut events = study.events(needs);
        events.start()?;
        Ok(Self { index, events, number, given: 0 })
    }

    /// `None` at the end of a chapter, after which the next one follows.
    pub fn next_run(&mut self) -> Result<Option<Run>> {
        let Some(Chapter { extent, bookmark, .. }) = self.index.chapter(self.number) else { return Ok(None) };
        let is_over = bookmark.is_some() && self.given >= extent.events;
        if let Some(run) = if is_over { None } else { self.events.next_run()? } {
            self.given += run.len() as u64;
            return Ok(Some(run));
        }
        if std::mem::take(&mut self.given) != extent.events {
            return Err(self.index.condemn("the trace has changed"));
        }
        self.number += 1;
        Ok(None)
    }
}

impl<'a> Replay<'a, Recorder> {
    /// One that gives items and arrows, and so needs fewer analyses.
    pub fn of_items(index: &'a Index, study: &Study, first: usize) -> Result<Self> {
        Self::with(index, study, first, study.driver(analyses_for_items(study)?, Recorder::new(study.setup(), true)))
    }
}

impl<'a, R: Results> Replay<'a, R> {
    pub fn new(index: &'a Index, study: &Study, first: usize, results: R) -> Result<Self> {
        Self::with(index, study, first, study.driver(analyses(study)?, results))
    }

    fn with(index: &'a Index, study: &Study, first: usize, driver: Driver<Analyses, R>) -> Result<Self> {
        // Decoding begins while the state is restored.
        let runs = ChapterRuns::new(index, study, first)?;
        Ok(Self { driver: index.restored(first, driver)?, runs })
    }

    /// The chapter at hand.
    pub fn chapter(&self) -> usize {
        self.runs.number
    }

    /// Analyses a few thousand events. Returns whether the index has more.
    pub fn advance(&mut self) -> Result<bool> {
        let index = self.runs.index;
        let Some(Chapter { extent, bookmark, .. }) = index.chapter(self.chapter()) else { return Ok(false) };
        if let Some(run) = self.runs.next_run()? {
            return self.driver.run(&run).map(|()| true);
        }
        if bookmark.is_none() {
            self.driver.finish()?;
        }
        let tables = &self.driver.scene.tables;
        if tables.spans_begun != extent.spans_begun || tables.names.count() > index.read().head.names.count() {
            return Err(index.condemn("the trace or its binaries have changed"));
        }
        Ok(index.chapter(self.chapter()).is_some())
    }

    /// Goes on to the end of this chapter.
    pub fn finish_chapter(&mut self, last: usize) -> Result<()> {
        while self.chapter() <= last && self.advance()? {}
        Ok(())
    }
}
