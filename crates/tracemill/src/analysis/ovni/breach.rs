//! Where a trace breaks the rules of a model.

use serde::{Deserialize, Serialize};
use tracemill_core::text::counted;
use tracemill_core::{Nanos, Note, StreamId};

use crate::engine::trace::Opened;

/// One breach mostly brings on many, so only the first are told.
const TOLD: usize = 5;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Breach {
    pub stream: StreamId,
    pub time: Nanos,
    /// The thread, the time, the event and the rule.
    pub text: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Breaches {
    first: Vec<Breach>,
    count: u64,
}

impl Breaches {
    pub fn add(&mut self, breach: Breach) {
        self.count += 1;
        if self.first.len() < TOLD {
            self.first.push(breach);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// They are warnings, and under strict reading errors.
    pub(crate) fn notes(&self, opened: &Opened) -> Vec<Note> {
        let note = |breach: &Breach| Note::quirk(&opened.stream(breach.stream).info().path, &breach.text);
        let mut notes: Vec<_> = self.first.iter().map(note).collect();
        if let Some(first) = notes.first_mut() {
            first.advice = "The runtime's instrumentation is at fault, or events are missing.".into();
        }
        let untold = self.count - self.first.len() as u64;
        if untold > 0 {
            let reason = format!("ovni's models are broken in {} more", counted(untold, "place"));
            notes.push(Note::warning("".as_ref(), reason).advise("They may all follow from the first."));
        }
        notes
    }
}
