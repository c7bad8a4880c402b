//! The open spans that have an identity, and how they are related across tracks.
//!
//! A task is at the bottom of a track of its own, so no stack tells its parent, nor the time that its children cover.
//! [`Related`] stands between the stacks and an output, and puts both in. All openings and closings pass through it, so
//! it also forgets each span however that ends.
//!
//! A task's children are all that is on its track, and the tasks that name it as their parent. They may overlap, so its
//! self time is the time in which none of them is open.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{Event, Nanos, SourceId};

use crate::analysis::names::NameId;
use crate::analysis::results::{Begun, Closed, Point, Results, Seat};
use crate::analysis::scene::Scene;
use crate::analysis::system::ProcessId;
use crate::analysis::tracks::{Track, TrackId};

#[derive(Default, Serialize, Deserialize)]
pub struct Family {
    /// The ids that the analysis gave them, which are the keys of `members`.
    ids: HashMap<Identity, u64>,
    members: HashMap<u64, Member>,
    /// By track, the task at its bottom.
    tasks: HashMap<TrackId, u64>,
    rows: HashMap<(ProcessId, NameId), Rows>,
}

/// What the trace knows a span by.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub source: SourceId,
    pub pid: Option<u64>,
    pub id: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Member {
    pub begun: Begun,
    pub track: TrackId,
    identity: Identity,
    /// Of a task.
    parent: Option<u64>,
    cover: Cover,
}

/// The time in which any of some spans is open.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cover {
    open: u64,
    since: Nanos,
    total: u64,
}

/// The tracks for the tasks of one name.
#[derive(Default, Serialize, Deserialize)]
struct Rows {
    count: u32,
    spare: BTreeSet<TrackId>,
}

pub struct Related<'a> {
    pub family: &'a mut Family,
    results: &'a mut dyn Results,
    /// Whether the spans that it is told of were open already, at a checkpoint.
    is_restoring: bool,
}

impl Family {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn get(&self, identity: Identity) -> Option<Member> {
        self.members.get(self.ids.get(&identity)?).copied()
    }

    pub fn is_task(&self, member: &Member) -> bool {
        self.tasks.get(&member.track) == Some(&member.begun.id)
    }

    /// For a span that is about to open, on its track.
    pub fn add(&mut self, identity: Identity, begun: Begun, track: TrackId) {
        self.ids.insert(identity, begun.id);
        self.members.insert(begun.id, Member { begun, track, identity, parent: None, cover: Cover::default() });
    }

    /// Makes it a task. Its track is from [`take_row`](Self::take_row).
    pub fn make_task(&mut self, id: u64, parent: Option<u64>) {
        if let Some(member) = self.members.get_mut(&id) {
            member.parent = parent;
            self.tasks.insert(member.track, id);
        }
    }

    /// A track with no task, for which `is_empty` holds. `None` past the limits.
    pub fn take_row(
        &mut self,
        process: ProcessId,
        name: NameId,
        scene: &mut Scene,
        is_empty: impl Fn(TrackId) -> bool,
    ) -> Option<TrackId> {
        let rows = self.rows.entry((process, name)).or_default();
        std::iter::from_fn(|| rows.spare.pop_first()).find(|&track| is_empty(track)).or_else(|| {
            let track = scene.tables.tracks.id(Track::Across { host: process, name, row: rows.count })?;
            rows.count += 1;
            Some(track)
        })
    }

    pub fn remove(&mut self, id: u64, scene: &Scene) {
        let Some(member) = self.members.remove(&id) else { return };
        self.ids.remove(&member.identity);
        if let Track::Across { host, name, .. } = scene.track(member.track)
            && self.is_task(&member)
        {
            self.tasks.remove(&member.track);
            self.rows.entry((host, name)).or_default().spare.insert(member.track);
        }
    }

    /// The parent of a task, while that is open.
    fn parent_of(&self, id: u64) -> Option<Begun> {
        Some(self.members.get(&self.members.get(&id)?.parent?)?.begun)
    }

    /// That of the task whose child a span is.
    fn cover_around(&mut self, id: u64, track: TrackId) -> Option<&mut Cover> {
        let task = match *self.tasks.get(&track)? {
            own if own == id => self.members.get(&id)?.parent?,
            task => task,
        };
        Some(&mut self.members.get_mut(&task)?.cover)
    }
}

impl Cover {
    pub fn open(&mut self, time: Nanos) {
        if self.open == 0 {
            self.since = time;
        }
        self.open += 1;
    }

    /// `length` tells how much of the time between two moments counts.
    pub fn close(&mut self, time: Nanos, length: impl FnOnce(Nanos, Nanos) -> u64) {
        if self.open == 1 {
            self.total = self.until(time, length);
        }
        self.open = self.open.saturating_sub(1);
    }

    pub fn until(&self, time: Nanos, length: impl FnOnce(Nanos, Nanos) -> u64) -> u64 {
        self.total.saturating_add(if self.open > 0 { length(self.since, time) } else { 0 })
    }
}

impl<'a> Related<'a> {
    pub fn new(family: &'a mut Family, results: &'a mut dyn Results) -> Self {
        Self { family, results, is_restoring: false }
    }

    /// Parents must be reopened before their children.
    pub fn restoring(family: &'a mut Family, results: &'a mut dyn Results, scene: &Scene) -> Self {
        // The range begins after all that has been covered.
        for member in family.members.values_mut().filter(|_| scene.has_window()) {
            member.cover.total = 0;
        }
        Self { family, results, is_restoring: true }
    }
}

/// It passes on all that the analysis of spans gives.
impl Results for Related<'_> {
    fn open(
        &mut self,
        scene: &Scene,
        begun: &Begun,
        seat: Seat<'_>,
        duration: Option<u64>,
        event: Option<Event<'_>>,
    ) -> u32 {
        let parent = self.family.parent_of(begun.id);
        let token =
            self.results.open(scene, begun, Seat { parent: parent.as_ref().or(seat.parent), ..seat }, duration, event);
        if let Some(member) = self.family.members.get_mut(&begun.id) {
            member.begun = Begun { token, ..*begun };
        }
        if let Some(cover) = self.family.cover_around(begun.id, seat.track).filter(|_| !self.is_restoring) {
            cover.open(begun.start);
        }
        token
    }

    fn close(&mut self, scene: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        let id = span.begun.id;
        let inside = |start, end| scene.inside(span.begun.source, start, end);
        let parent = self.family.parent_of(id);
        let own = match self.family.members.get(&id) {
            Some(task) if self.family.is_task(task) => span.inside.saturating_sub(task.cover.until(span.end(), inside)),
            _ => span.own,
        };
        let seat = Seat { parent: parent.as_ref().or(span.seat.parent), ..span.seat };
        self.results.close(scene, &Closed { seat, own, ..*span }, event);
        if let Some(cover) = self.family.cover_around(id, seat.track) {
            cover.close(span.end(), inside);
        }
        self.family.remove(id, scene);
    }

    fn lift(&mut self, scene: &Scene, begun: &Begun, from: Point) {
        self.results.lift(scene, begun, from);
    }

    fn settle(&mut self, scene: &Scene, begun: &Begun, seat: Seat<'_>, time: Nanos) -> u32 {
        let token = self.results.settle(scene, begun, seat, time);
        if let Some(member) = self.family.members.get_mut(&begun.id) {
            member.begun.token = token;
            member.track = seat.track;
        }
        token
    }

    fn counter(&mut self, scene: &Scene, at: Point, name: NameId, value: f64) {
        self.results.counter(scene, at, name, value);
    }

    fn flow(&mut self, scene: &Scene, from: Point, to: Point, name: NameId) {
        self.results.flow(scene, from, to, name);
    }
}
