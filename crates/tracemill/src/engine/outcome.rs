//! What a job found beside events.

use serde_json::json;
use tracemill_core::{Note, NoteKind, Result};

use crate::Options;

/// The count of events that a job read, and the loss, damage and quirks that it met.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The events that were selected.
    pub events: u64,
    /// The events that the tracer says it dropped.
    pub lost_events: u64,
    /// The packets that the tracer says it dropped.
    pub lost_packets: u64,
    /// How many places could not be read.
    pub gaps: u64,
    /// The bytes in those places.
    pub skipped_bytes: u64,
    /// The first 10,000 notes of each kind.
    pub notes: Vec<Note>,
    kept: [usize; 3],
}

impl Outcome {
    const KEPT: usize = 10_000;

    /// Whether any part of the input could not be read.
    pub fn is_damaged(&self) -> bool {
        self.gaps > 0
    }

    /// The object that `check --json` prints.
    pub fn to_json(&self) -> String {
        crate::output::text_table::json_text(&self.json())
    }

    pub(crate) fn json(&self) -> serde_json::Value {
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

    /// Takes in a note, or in strict reading refuses it.
    pub(crate) fn record(&mut self, note: &Note, options: &Options) -> Result<()> {
        if options.strict && note.is_breach() {
            return Err(note.to_error());
        }
        self.lost_events = self.lost_events.saturating_add(note.lost_events);
        self.lost_packets = self.lost_packets.saturating_add(note.lost_packets);
        self.gaps += u64::from(note.kind == NoteKind::Damage);
        self.skipped_bytes = self.skipped_bytes.saturating_add(note.skipped);
        let kept =
            &mut self.kept[usize::from(note.kind == NoteKind::Loss) + 2 * usize::from(note.kind == NoteKind::Damage)];
        if *kept < Self::KEPT {
            *kept += 1;
            self.notes.push(note.clone());
        }
        options.listener.iter().for_each(|listener| listener(note));
        Ok(())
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
