//! Which open spans a gap affects.
//!
//! A gap may hide the end of a span, and the beginning of another like it. Such a span is doubted when the gap begins,
//! and given up when the stream goes on. Until then it may turn out to be open where the trace ends.
//!
//! A gap must not cost a visit to every open span. So each frame is filed once, at the first gap that it lives to see,
//! under all the kinds of gap that would affect it. The files may list more than is still open, and never less.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::{SourceId, StreamId};

use super::frame::{Doubt, Frame};
use super::rules::Rules;
use super::stacks::{Now, Stacks};
use crate::analysis::results::Ending;
use crate::analysis::scene::Scene;
use crate::analysis::tracks::{Track, TrackId};

#[derive(Default, Serialize, Deserialize)]
pub struct Gaps {
    sound: HashMap<Exposure, Depths>,
    doubted: HashMap<Exposure, Depths>,
}

/// By track, the depth of the outermost frame that is meant.
type Depths = BTreeMap<TrackId, usize>;

/// Where a gap would be.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Exposure {
    Stream(StreamId),
    /// In any stream of a channel: a thread's events go to the stream of whichever CPU it is on.
    Channel {
        source: SourceId,
        group: u64,
        reach: Reach,
    },
    /// In any stream that may hold an event of the user's pairs.
    Pairs(Reach),
    /// Among the switches of this source, without which a thread's events are not known for its.
    Switches(SourceId),
}

/// Whose events can end a span.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Reach {
    OwnThread,
    AnyThread,
}

impl Gaps {
    pub fn begin(&mut self, stream: StreamId, stacks: &mut Stacks, rules: &Rules, scene: &Scene) {
        self.file(stacks, scene);
        for exposure in Exposure::of_gap(stream, rules, scene) {
            for (track, outermost) in self.sound.remove(&exposure).into_iter().flatten() {
                for depth in outermost..stacks.frames(track).len() {
                    if exposure.affects(&stacks.frames(track)[depth], track, scene) {
                        stacks.doubt(track, depth, Doubt::Gap);
                    }
                }
                add(self.doubted.entry(exposure).or_default(), track, outermost);
            }
        }
    }

    pub fn end(&mut self, stream: StreamId, stacks: &mut Stacks, rules: &Rules, now: &mut Now<'_>) {
        self.file(stacks, now.scene);
        let exposures = Exposure::of_gap(stream, rules, now.scene);
        let mut depths = Depths::new();
        for exposure in &exposures {
            let files = [self.sound.remove(exposure), self.doubted.remove(exposure)];
            for (track, outermost) in files.into_iter().flatten().flatten() {
                add(&mut depths, track, outermost);
            }
        }
        for (track, outermost) in depths {
            for depth in (outermost..stacks.frames(track).len()).rev() {
                let Some(frame) = stacks.frames(track).get(depth) else { continue };
                if exposures.iter().any(|exposure| exposure.affects(frame, track, now.scene)) {
                    stacks.close(track, depth, Ending::AcrossGap, None, now);
                }
            }
        }
    }

    /// Files the frames that have come to their seats since this was last done.
    pub fn file(&mut self, stacks: &mut Stacks, scene: &Scene) {
        stacks.file_new_frames(|track, depth, frame| {
            for exposure in Exposure::of_frame(frame, track, scene) {
                add(self.sound.entry(exposure).or_default(), track, depth);
            }
        });
    }
}

impl Exposure {
    fn of_gap(stream: StreamId, rules: &Rules, scene: &Scene) -> Vec<Self> {
        let mut all = vec![Self::Stream(stream)];
        // What one thread's stream has lost was no other thread's.
        let reaches: &[_] = match scene.system.is_of_one_thread(stream) {
            true => &[Reach::AnyThread],
            false => &[Reach::AnyThread, Reach::OwnThread],
        };
        for &reach in reaches {
            all.push(Self::channel(stream, reach, scene));
            all.extend(rules.may_hold_pairs(stream).then_some(Self::Pairs(reach)));
        }
        if scene.system.may_have_switches(stream) {
            all.push(Self::Switches(scene.system.setup.opened.stream(stream).source));
        }
        all
    }

    fn of_frame(frame: &Frame, track: TrackId, scene: &Scene) -> impl Iterator<Item = Self> {
        let reach = match scene.track(track) {
            Track::Cpu { .. } => None,
            Track::Across { .. } => Some(Reach::AnyThread),
            Track::Thread(_) | Track::Aside { .. } => Some(Reach::OwnThread),
        };
        let switches = scene.system.infers_threads_from(frame.stream).filter(|_| reach == Some(Reach::OwnThread));
        let all = [
            Some(Self::Stream(frame.stream)),
            reach.map(|reach| Self::channel(frame.stream, reach, scene)),
            reach.filter(|_| frame.traits().is_users).map(Self::Pairs),
            switches.map(Self::Switches),
        ];
        let is_whole = frame.known_end().is_some();
        all.into_iter().flatten().filter(move |_| !is_whole)
    }

    fn channel(stream: StreamId, reach: Reach, scene: &Scene) -> Self {
        let stream = scene.system.setup.opened.stream(stream);
        Self::Channel { source: stream.source, group: stream.info().group, reach }
    }

    fn affects(self, frame: &Frame, track: TrackId, scene: &Scene) -> bool {
        Self::of_frame(frame, track, scene).any(|exposure| exposure == self)
    }
}

fn add(depths: &mut Depths, track: TrackId, depth: usize) {
    let outermost = depths.entry(track).or_insert(depth);
    *outermost = depth.min(*outermost);
}
