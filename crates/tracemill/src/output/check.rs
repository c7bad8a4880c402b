//! Checking a trace, and the outcome as `tracemill check` prints it.

use serde_json::json;
use tracemill_core::{Note, NoteKind, Result};

use crate::analysis::ovni;
use crate::engine::outcome::Outcome;
use crate::engine::trace::Trace;

impl Trace {
    /// Decodes every field of every event, on all threads and in no order. [Strict](crate::Options::strict) reading
    /// also holds an ovni trace to the rules of its models.
    pub fn check(&self) -> Result<Outcome> {
        let outcome = self.decode_all()?;
        ovni::check(self).map(|()| outcome)
    }
}

impl Outcome {
    /// The object that `check --json` prints.
    pub fn to_json(&self) -> String {
        crate::output::text_table::json_text(&self.json())
    }

    fn json(&self) -> serde_json::Value {
        let list = |damage: bool| {
            let notes = self.notes.iter().filter(|note| (note.kind == NoteKind::Damage) == damage);
            let entry = |note: &Note| {
                let mut entry = json!({"path": note.path.to_string_lossy(), "offset": note.offset});
                entry["reason"] = tracemill_core::text::printable(&note.reason).into();
                if damage {
                    entry["skipped"] = note.skipped.into();
                }
                entry
            };
            notes.map(entry).collect::<Vec<_>>()
        };
        json!({
            "events": self.events,
            "lost_events": self.lost_events,
            "lost_packets": self.lost_packets,
            "gaps": self.gaps,
            "damage": list(true),
            "warnings": list(false),
        })
    }
}

/// The line that `tracemill check` prints.
impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use tracemill_core::text::counted;
        write!(f, "{}", counted(self.events, "event"))?;
        if self.lost_events > 0 || self.lost_packets > 0 {
            write!(
                f,
                "; the tracer lost {} and {}",
                counted(self.lost_events, "event"),
                counted(self.lost_packets, "packet")
            )?;
        }
        match self.gaps {
            0 => write!(f, "; no damage"),
            gaps => {
                write!(f, "; damaged in {}, {} skipped", counted(gaps, "place"), counted(self.skipped_bytes, "byte"))
            }
        }
    }
}
