//! What some lanes have within a range of time, as finely as a picture of so many cells needs.
//!
//! The index gives the coarsest pieces that are fine enough. Where even a leaf's are not, that lane takes the items of
//! their chapter in place of all its pieces.

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};
use tracemill_core::Result;

use super::answer::{Labels, piece_numbers};
use super::query::Query;
use super::session::{Replayed, Session};
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::output::index::analyses::has_arrows;
use crate::output::index::item::{Arrow, Lane, RowId, Time};
use crate::output::index::lanes::PerLane;
use crate::output::index::piece::{Piece, merge, reduce};
use crate::output::index::series::Visit;

const MAX_LANES: usize = 400;
const MAX_CELLS: u64 = 4096;
/// For all lanes together. A lane that has no overlaps needs at most two for each cell.
const MAX_PIECES: usize = 400_000;
/// Further chapters are drawn from their pieces, however coarse.
const MAX_REPLAYS: usize = 32;
/// The same past so many events, whose items are all in memory at once.
const MAX_REPLAYED_EVENTS: u64 = 2 << 20;
/// A window that reaches into more chapters has no arrows.
const MAX_CHAPTERS_WITH_ARROWS: usize = 2;
const MAX_ARROWS: usize = 400;

struct Window {
    begin: Time,
    end: Time,
    cell: u64,
}

/// One lane's part of the answer.
struct Strip {
    row: RowId,
    lane: Lane,
    pieces: Vec<Piece>,
    /// Of a counter: the last piece before the window.
    earlier: Option<Piece>,
}

pub fn answer(session: &Session, study: &Study, query: &Query) -> Result<Value> {
    let (begin, end) = query.times()?;
    let cells = query.number::<u64>("cells")?.clamp(1, MAX_CELLS);
    let window = Window { begin, end, cell: end.abs_diff(begin) / cells };
    let lanes = query.lanes(MAX_LANES)?;
    let mut strips = Vec::new();
    for &(row, lane) in &lanes {
        study.trace().options().check_cancelled()?;
        strips.push(window.strip(session, row, lane)?);
    }

    let mut chapters = window.coarse_chapters(session, &strips);
    let with_arrows = if has_arrows(study) { window.chapters_with_arrows(session) } else { Vec::new() };
    chapters.extend(&with_arrows);
    chapters.sort_unstable();
    chapters.dedup();
    if window.follows_indexing(session) {
        chapters.clear();
    }
    let replayed = session.replayed(&chapters, study)?;
    for whole in &replayed {
        window.refine(&mut strips, whole);
    }

    let most = (MAX_PIECES / strips.len().max(1)).min(4 * cells as usize + 1000);
    for strip in &mut strips {
        // Back in the order in which the analyses gave them.
        strip.pieces.sort_by_key(|piece| piece.chapter);
        merge(&mut strip.pieces, window.cell);
        reduce(&mut strip.pieces, most);
        strip.pieces.sort_by_key(|piece| piece.start);
    }

    let rows: HashSet<_> = lanes.iter().map(|&(row, _)| row).collect();
    let arrows = replayed.iter().filter(|whole| with_arrows.contains(&whole.chapter)).flat_map(|whole| &whole.arrows);
    let arrows = arrows.filter(|arrow| (begin..=end).contains(&arrow.to) && rows.contains(&arrow.to_row));
    let mut arrows: Vec<_> = arrows.take(MAX_ARROWS + 1).map(|arrow| window.arrow_json(arrow)).collect();
    if arrows.len() > MAX_ARROWS {
        arrows.clear();
    }

    let mut labels = Labels::default();
    let mut lanes = Vec::new();
    if let Some(legend) = session.legend(study)? {
        lanes.extend(strips.iter().map(|strip| window.strip_json(strip, &mut labels, &legend.scene)));
    }
    let is_coarse = strips.iter().flat_map(|strip| &strip.pieces).any(|piece| window.is_too_coarse(piece.coarseness()));
    let mut answer = json!({"isCoarse": is_coarse});
    answer["lanes"] = lanes.into();
    answer["labels"] = labels.list.into();
    answer["arrows"] = arrows.into();
    Ok(answer)
}

impl Window {
    fn is_too_coarse(&self, coarseness: u64) -> bool {
        coarseness > self.cell.saturating_mul(2)
    }

    /// Whether it is all that was indexed at some moment. It is then wider soon, so a replay would be in vain.
    fn follows_indexing(&self, session: &Session) -> bool {
        let begin = session.extent().0;
        let head = &session.index.read().head;
        let ends_with_chapter = || head.chapters.0.iter().any(|chapter| chapter.extent.horizon == self.end);
        !head.is_complete && self.begin == begin && ends_with_chapter()
    }

    fn strip(&self, session: &Session, row: RowId, lane: Lane) -> Result<Strip> {
        let mut strip = Strip { row, lane, pieces: Vec::new(), earlier: None };
        session.index.walk(
            row,
            lane,
            |node| match node.end < self.begin {
                true if lane == Lane::COUNTER => Visit::Take,
                true => Visit::Skip,
                false if node.start > self.end => Visit::Skip,
                false if self.is_too_coarse(node.coarseness) => Visit::Enter,
                false => Visit::Take,
            },
            |piece| {
                if self.admits(&mut strip, &piece) {
                    strip.pieces.push(piece);
                }
            },
        )?;
        Ok(strip)
    }

    /// Whether a piece is in the window. It also takes note of a counter's value before that.
    #[inline]
    fn admits(&self, strip: &mut Strip, piece: &Piece) -> bool {
        let is_latest = || strip.earlier.is_none_or(|earlier| earlier.end <= piece.end);
        if strip.lane == Lane::COUNTER && piece.end < self.begin && is_latest() {
            strip.earlier = Some(*piece);
        }
        piece.overlaps(self.begin, self.end)
    }

    /// Those that have pieces that are too coarse, the worst first.
    fn coarse_chapters(&self, session: &Session, strips: &[Strip]) -> Vec<u32> {
        let mut worst = HashMap::<u32, u64>::default();
        let pieces = strips.iter().flat_map(|strip| &strip.pieces);
        for piece in pieces.filter(|piece| self.is_too_coarse(piece.coarseness())) {
            let known = worst.entry(piece.chapter).or_default();
            *known = piece.coarseness().max(*known);
        }
        let mut chapters: Vec<_> = worst.keys().copied().collect();
        chapters.sort_by_key(|chapter| (std::cmp::Reverse(worst[chapter]), *chapter));
        chapters.truncate(MAX_REPLAYS);
        let all = &session.index.read().head.chapters.0;
        let mut events = 0;
        chapters.retain(|&chapter| {
            let has_room = events < MAX_REPLAYED_EVENTS;
            events += all[chapter as usize].extent.events;
            has_room
        });
        chapters
    }

    fn chapters_with_arrows(&self, session: &Session) -> Vec<u32> {
        let chapters = &session.index.read().head.chapters;
        let within = chapters.first_at(self.begin)..chapters.last_until(self.end).map_or(0, |last| last + 1);
        if within.len() <= MAX_CHAPTERS_WITH_ARROWS { within.map(|number| number as u32).collect() } else { Vec::new() }
    }

    fn refine(&self, strips: &mut [Strip], whole: &Replayed) {
        let is_own = |piece: &Piece| piece.chapter == whole.chapter;
        // By lane: its strip, and how many pieces that has beside this chapter's.
        let mut wanting = PerLane::<Option<(usize, usize)>>::default();
        for (place, strip) in strips.iter_mut().enumerate() {
            if strip.pieces.iter().any(|piece| is_own(piece) && self.is_too_coarse(piece.coarseness())) {
                strip.pieces.retain(|piece| !is_own(piece));
                *wanting.entry(strip.row, strip.lane) = Some((place, strip.pieces.len()));
            }
        }
        for item in &whole.items {
            let Some(&Some((place, others))) = wanting.get(item.row, item.lane) else { continue };
            let strip = &mut strips[place];
            let piece = Piece::of(item, whole.chapter);
            if self.admits(strip, &piece)
                && !strip.pieces[others..].last_mut().is_some_and(|last| last.absorb(&piece, self.cell))
            {
                strip.pieces.push(piece);
            }
        }
    }

    fn offset(&self, time: Time) -> Value {
        time.checked_sub(self.begin).map_or_else(|| (time as f64 - self.begin as f64).into(), Value::from)
    }

    fn strip_json(&self, strip: &Strip, labels: &mut Labels, scene: &Scene) -> Value {
        let mut numbers = Vec::with_capacity(6 * (strip.pieces.len() + 1));
        for piece in strip.earlier.iter().chain(&strip.pieces) {
            numbers.extend([self.offset(piece.start), piece.length().into()]);
            numbers.extend(piece_numbers(piece, labels, scene));
        }
        let mut lane = json!({"row": strip.row.0, "lane": strip.lane.0});
        lane["pieces"] = numbers.into();
        lane
    }

    fn arrow_json(&self, arrow: &Arrow) -> Value {
        let Arrow { from_row, from, to_row, to } = *arrow;
        json!({"fromRow": from_row.0, "from": self.offset(from), "toRow": to_row.0, "to": self.offset(to)})
    }
}
