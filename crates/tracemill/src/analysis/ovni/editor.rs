//! Changes one thread's channels for an event, and notes what it changes and which rule it breaks.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::channels::{Channel, allows_repeats, title};
use super::labels::Labels;
use super::operation::Put;
use super::thread::Thread;
use crate::analysis::dense::grown;

/// ovniemu's limit.
pub const MAX_DEPTH: usize = 512;

/// What an event has changed. Threads are known by their places in the machine.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Value {
        thread: usize,
        channel: Channel,
    },
    /// Its state or its CPU, which was this one. Any of its channels may show otherwise.
    Moved {
        thread: usize,
        from: Option<usize>,
    },
}

pub(super) struct Editor<'a> {
    pub thread: &'a mut Thread,
    pub place: usize,
    pub labels: &'a mut Labels,
    pub changes: &'a mut Vec<Change>,
    /// The first rule that the event breaks.
    pub broken: &'a mut Option<String>,
}

impl Editor<'_> {
    #[cold]
    pub fn breach(&mut self, rule: impl Display) {
        self.broken.get_or_insert_with(|| rule.to_string());
    }

    /// As an event asks, by the channel's rules. Setting 0 empties it.
    #[inline]
    pub fn put(&mut self, put: Put, channel: Channel, value: i64) {
        if put != Put::Pop && self.thread.value(channel) == value && !allows_repeats(channel) {
            self.breach(format_args!("{} is there already", self.describe(channel, value)));
        }
        match put {
            Put::Push => self.push(channel, value),
            Put::Pop => self.pop(channel, value),
            Put::Set => self.set(channel, value),
        }
    }

    #[inline]
    pub fn push(&mut self, channel: Channel, value: i64) {
        if self.thread.stack(channel).len() == MAX_DEPTH {
            return self.breach(format_args!("{} is nested over {MAX_DEPTH} deep", self.describe(channel, value)));
        }
        self.changing(channel).push(value);
    }

    /// One that is not the innermost takes those within it along.
    #[inline]
    pub fn pop(&mut self, channel: Channel, value: i64) {
        let stack = self.thread.stack(channel);
        let depth = stack.iter().rposition(|&own| own == value);
        if depth.is_none_or(|depth| depth + 1 < stack.len()) {
            self.refuse_pop(channel, value);
        }
        if let Some(depth) = depth {
            self.changing(channel).truncate(depth);
        }
    }

    #[inline]
    pub fn set(&mut self, channel: Channel, value: i64) {
        let stack = self.changing(channel);
        stack.clear();
        stack.extend((value != 0).then_some(value));
    }

    /// Such as "nOS-V subsystem `nosv_submit`".
    pub fn describe(&self, channel: Channel, value: i64) -> String {
        let title = title(channel).unwrap_or("mark");
        match self.labels.get(channel, value) {
            Some(label) => format!("{title} `{:.100}`", label.text),
            None => format!("{title} {value}"),
        }
    }

    #[inline]
    fn changing(&mut self, channel: Channel) -> &mut Vec<i64> {
        self.changes.push(Change::Value { thread: self.place, channel });
        grown(&mut self.thread.stacks, channel.into())
    }

    #[cold]
    fn refuse_pop(&mut self, channel: Channel, value: i64) {
        let rule = match self.thread.stack(channel).last() {
            Some(&innermost) => format!("only the innermost can end, which is {}", self.describe(channel, innermost)),
            None => "it has not begun".into(),
        };
        self.breach(format_args!("{} ends, but {rule}", self.describe(channel, value)));
    }
}
