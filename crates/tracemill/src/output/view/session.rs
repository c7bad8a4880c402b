//! One index, and what is kept from one request to the next while it serves.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tracemill_core::Result;

use super::rows::{self, Row};
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::engine::scan::{lock, on_threads};
use crate::output::index::Index;
use crate::output::index::item::{Arrow, Item, Time, time};
use crate::output::index::replay::Replay;

/// The chapters that were replayed last are kept, up to this size.
const MAX_KEPT_BYTES: usize = 96 << 20;

pub struct Session {
    pub index: Index,
    /// With how many chapters there were when it was made.
    legend: Mutex<Option<(usize, Arc<Legend>)>>,
    /// The one that was used last is first.
    kept: Mutex<VecDeque<Arc<Replayed>>>,
}

/// What the ids in the index stand for.
pub struct Legend {
    pub scene: Scene,
    pub rows: Vec<Row>,
}

/// All that one chapter has.
pub struct Replayed {
    pub chapter: u32,
    pub items: Vec<Item>,
    pub arrows: Vec<Arrow>,
}

impl Session {
    pub fn new(index: Index) -> Self {
        Self { index, legend: Mutex::default(), kept: Mutex::default() }
    }

    /// The first and the last time so far.
    pub fn extent(&self) -> (Time, Time) {
        let head = &self.index.read().head;
        let chapters = head.chapters.0.iter().map(|chapter| chapter.extent);
        let begin = chapters.clone().map(|extent| extent.earliest).fold(Time::MAX, Time::min);
        let end = chapters.map(|extent| extent.horizon).fold(Time::MIN, Time::max);
        if begin <= end { (begin, end) } else { (time(0), time(0)) }
    }

    /// It has every id that the index had before this call. `None` while that is empty.
    pub fn legend(&self, study: &Study) -> Result<Option<Arc<Legend>>> {
        let mut known = lock(&self.legend);
        let contents = self.index.read();
        let head = &contents.head;
        let chapters = head.chapters.count();
        if chapters > 0 && known.as_ref().is_none_or(|(made_at, _)| *made_at != chapters) {
            let row = |id| Row::new(id, head.lanes.of_row(id).map(|(lane, series)| (lane, series.items)));
            let mut rows: Vec<_> = head.lanes.rows().filter_map(row).collect();
            let programs = head.rows_of_programs.clone();
            drop(contents);
            let scene = self.index.scene_after(chapters - 1, study)?;
            rows::sort(&mut rows, &programs, &scene);
            *known = Some((chapters, Arc::new(Legend { scene, rows })));
        }
        Ok(known.as_ref().map(|(_, legend)| legend.clone()))
    }

    /// For chapters in order. Those that are not kept are replayed, side by side.
    pub fn replayed(&self, chapters: &[u32], study: &Study) -> Result<Vec<Arc<Replayed>>> {
        let mut replayed = Vec::new();
        let mut missing = Vec::new();
        for &chapter in chapters {
            match lock(&self.kept).iter().find(|one| one.chapter == chapter) {
                Some(one) => replayed.push(one.clone()),
                None => missing.push(chapter),
            }
        }
        let options = study.trace().options();
        let workers = options.thread_count().min(missing.len()).max(1);
        let threads_each = options.thread_count() / workers;
        let study = study.with_trace(study.trace().with_options(options.clone().threads(threads_each)));
        let shares: Vec<_> = missing.chunks(missing.len().div_ceil(workers).max(1)).collect();
        let next = AtomicUsize::new(0);
        let shares = on_threads(workers, || {
            let own = std::iter::from_fn(|| shares.get(next.fetch_add(1, Ordering::Relaxed)));
            let stretches = own.flat_map(|share| share.chunk_by(|earlier, later| earlier + 1 == *later));
            stretches.map(|stretch| self.replay(stretch, &study)).collect::<Result<Vec<_>>>()
        });
        for own in shares {
            replayed.extend(own?.into_iter().flatten());
        }
        replayed.sort_by_key(|one| one.chapter);
        for one in &replayed {
            self.keep(one);
        }
        Ok(replayed)
    }

    /// For chapters in a row. Each is kept at once, since a request that is dropped is mostly followed by one nearby.
    fn replay(&self, chapters: &[u32], study: &Study) -> Result<Vec<Arc<Replayed>>> {
        let mut replay = Replay::of_items(&self.index, study, chapters[0] as usize)?;
        let mut replayed = Vec::new();
        for &chapter in chapters {
            let events = self.index.read().head.chapters.0[chapter as usize].extent.events;
            replay.driver.results.items.reserve(events as usize);
            replay.finish_chapter(chapter as usize)?;
            let recorder = &mut replay.driver.results;
            let mut items = std::mem::take(&mut recorder.items);
            items.shrink_to_fit();
            let arrows = recorder.arrows.replace(Vec::new()).unwrap_or_default();
            let one = Arc::new(Replayed { chapter, items, arrows });
            self.keep(&one);
            replayed.push(one);
        }
        Ok(replayed)
    }

    fn keep(&self, one: &Arc<Replayed>) {
        let mut kept = lock(&self.kept);
        kept.retain(|other| other.chapter != one.chapter);
        kept.push_front(one.clone());
        let mut bytes = 0;
        kept.retain(|one| {
            let has_room = bytes < MAX_KEPT_BYTES;
            bytes += size_of_val(&one.items[..]) + size_of_val(&one.arrows[..]);
            has_room
        });
    }
}
