//! An open span.
//!
//! All of `covered`, `credited` and `passed` is time within the selected range.

use serde::{Deserialize, Serialize};
use tracemill_core::{Nanos, StreamId};

use crate::analysis::results::Begun;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Frame {
    pub begun: Begun,
    pub stream: StreamId,
    pub is_system_call: bool,
    /// The time that measured spans within it cover.
    pub covered: u64,
    /// `None` for one that can take the quick path.
    pub traits: Option<Traits>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Traits {
    /// The duration of a whole span.
    pub whole: Option<u64>,
    /// Of a whole span: how far into it its children reach. They may overlap each other, and cover it only once.
    pub reach: u64,
    /// What its end must have too.
    pub tag: Option<u64>,
    /// Of one that has outlived a span: how much of its own time and of `covered` its new parent has counted.
    pub credited: u64,
    pub passed: u64,
    /// It is by a rule of the user's, and its end may be in any source.
    pub is_users: bool,
    /// If it ends, it is not measured, for this reason.
    pub doubt: Option<Doubt>,
    /// Whether it is filed for gaps, at its present seat. Those that are not are the innermost.
    pub is_filed: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Doubt {
    Gap,
    WrongThread,
}

impl Traits {
    pub const NONE: Self = Self {
        whole: None,
        reach: 0,
        tag: None,
        credited: 0,
        passed: 0,
        is_users: false,
        doubt: None,
        is_filed: false,
    };

    /// Of a whole span.
    pub fn lasting(duration: u64) -> Self {
        Self { whole: Some(duration), ..Self::NONE }
    }

    /// Of a span that a later event ends, unless it is a plain one.
    pub fn of_half(tag: Option<u64>, is_users: bool) -> Option<Self> {
        (tag.is_some() || is_users).then_some(Self { tag, is_users, ..Self::NONE })
    }
}

impl Frame {
    #[inline(always)]
    pub fn new(begun: Begun, stream: StreamId, traits: Option<Traits>) -> Self {
        Self { begun, stream, is_system_call: false, covered: 0, traits }
    }

    #[inline]
    pub fn traits(&self) -> &Traits {
        self.traits.as_ref().unwrap_or(&Traits::NONE)
    }

    pub fn traits_mut(&mut self) -> &mut Traits {
        self.traits.get_or_insert(Traits::NONE)
    }

    /// Of a whole span.
    #[inline]
    pub fn known_end(&self) -> Option<Nanos> {
        Some(self.begun.start + Nanos::from(self.traits.as_ref()?.whole?))
    }
}
