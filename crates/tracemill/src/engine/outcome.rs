//! What a job found beside events.

use tracemill_core::{Note, NoteKind, Result};

use super::options::Options;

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
    /// How many notes told of lost events, and how many of lost packets.
    pub(crate) event_losses: u64,
    pub(crate) packet_losses: u64,
}

impl Outcome {
    pub(crate) const KEPT: usize = 10_000;

    /// Whether any part of the input could not be read.
    pub fn is_damaged(&self) -> bool {
        self.gaps > 0
    }

    /// Takes in a note, or in strict reading refuses it.
    pub(crate) fn record(&mut self, note: &Note, options: &Options) -> Result<()> {
        if note.kind == NoteKind::LossEnd {
            return Ok(());
        }
        if options.strict && note.is_breach() {
            return Err(note.to_error());
        }
        self.lost_events = self.lost_events.saturating_add(note.lost_events);
        self.lost_packets = self.lost_packets.saturating_add(note.lost_packets);
        self.event_losses += u64::from(note.lost_events > 0);
        self.packet_losses += u64::from(note.lost_packets > 0);
        self.gaps += u64::from(note.kind == NoteKind::Damage);
        self.skipped_bytes = self.skipped_bytes.saturating_add(note.skipped);
        let kept =
            &mut self.kept[usize::from(note.kind == NoteKind::Loss) + 2 * usize::from(note.kind == NoteKind::Damage)];
        if *kept < Self::KEPT {
            *kept += 1;
            self.notes.push(note.clone());
        }
        if let Some(listener) = &options.listener {
            listener(note);
        }
        Ok(())
    }
}
