//! Keeps each open span's first event, and makes a [`Span`] of those that end in some way.

use std::collections::VecDeque;

use tracemill_core::{Event, OwnedEvent};

use super::span::Span;
use crate::analysis::results::{Begun, Closed, Ending, Results, Seat};
use crate::analysis::scene::Scene;
use crate::output::slab::{NOTHING, Slab};

/// While so many spans are open, further ones are without their first event.
const MAX_EVENTS: usize = 1_000_000;

pub struct Collector {
    pub spans: VecDeque<Span>,
    /// How many there was no room for.
    pub left_out: u64,
    is_wanted: fn(Ending) -> bool,
    room: usize,
    begins: Slab<OwnedEvent>,
}

impl Collector {
    /// It holds at most `room` spans at a time.
    pub fn new(is_wanted: fn(Ending) -> bool, room: usize) -> Self {
        Self { spans: VecDeque::new(), left_out: 0, is_wanted, room, begins: Slab::default() }
    }
}

impl Results for Collector {
    fn open(&mut self, _: &Scene, begun: &Begun, _: Seat<'_>, _: Option<u64>, event: Option<Event<'_>>) -> u32 {
        let Some(event) = event.filter(|_| begun.is_picked && self.begins.len() < MAX_EVENTS) else { return NOTHING };
        let (token, copy) = self.begins.take(|| OwnedEvent::new(event));
        copy.replace(event);
        token
    }

    fn close(&mut self, scene: &Scene, span: &Closed<'_>, event: Option<Event<'_>>) {
        let begin = self.begins.give_back(span.begun.token).map(OwnedEvent::get);
        if !span.is_selected || !(self.is_wanted)(span.ending) {
            return;
        }
        if self.spans.len() < self.room {
            self.spans.push_back(Span::new(scene, span, begin, event));
        } else {
            self.left_out += 1;
        }
    }
}
