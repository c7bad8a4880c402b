//! What a reader has to say beside events: loss, damage and quirks.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use crate::text::{counted, grouped, printable};
use crate::{Error, Nanos};

/// One finding about a trace.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Note {
    /// How serious it is.
    pub kind: NoteKind,
    /// The file concerned.
    pub path: PathBuf,
    /// The byte of the file where it was found.
    pub offset: Option<u64>,
    /// The cause, in one line.
    pub reason: String,
    /// What to do about it; may be empty.
    pub advice: String,
    /// How many bytes could not be read.
    pub skipped: u64,
    /// How many events the tracer reports that it dropped.
    pub lost_events: u64,
    /// How many packets the tracer reports that it dropped.
    pub lost_packets: u64,
    /// About when the loss happened.
    pub time: Option<Nanos>,
}

/// The seriousness of a [`Note`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NoteKind {
    /// Worth knowing; the trace is within its specification.
    Warning,
    /// A breach of the specification that cost no data. Strict reading stops here.
    Quirk,
    /// The tracer itself dropped data, and said so.
    Loss,
    /// Part of the trace cannot be read. Strict reading stops here.
    Damage,
    /// The end of the stretch in which the last loss happened. A packet counts what was lost between the end of the
    /// one before and its own, so events may be missing at either edge of it. No outcome or listener gets this.
    #[doc(hidden)]
    LossEnd,
}

#[doc(hidden)]
impl Note {
    fn new(kind: NoteKind, path: &Path, reason: impl Display) -> Self {
        Self {
            kind,
            path: path.to_owned(),
            offset: None,
            reason: reason.to_string(),
            advice: String::new(),
            skipped: 0,
            lost_events: 0,
            lost_packets: 0,
            time: None,
        }
    }

    pub fn warning(path: &Path, reason: impl Display) -> Self {
        Self::new(NoteKind::Warning, path, reason)
    }

    pub fn quirk(path: &Path, reason: impl Display) -> Self {
        Self::new(NoteKind::Quirk, path, reason)
    }

    pub fn damage(path: &Path, offset: u64, skipped: u64, reason: impl Display) -> Self {
        Self { skipped, ..Self::new(NoteKind::Damage, path, reason).at(offset) }
    }

    /// The file ends inside `what`, which starts at `offset`.
    pub fn cut(path: &Path, offset: u64, skipped: u64, what: &str) -> Self {
        Self::damage(path, offset, skipped, format_args!("the file ends inside {what}"))
            .advise("The recording or the copy was cut short; copy the trace again if the original is whole.")
    }

    /// The file ends with `count` bytes of blank memory, which start at `offset`.
    pub fn blank_tail(path: &Path, offset: u64, count: u64) -> Self {
        Self::quirk(path, format_args!("the last {} were never written, and are ignored", counted(count, "byte")))
            .at(offset)
    }

    pub fn step_back(path: &Path, offset: u64) -> Self {
        let advice = "The stream's own order is kept, so the output is not sorted by time here.";
        Self::quirk(path, "the clock steps back").at(offset).advise(advice)
    }

    /// Data that is not what the format needs there.
    pub fn garbled(path: &Path, offset: u64, skipped: u64, reason: impl Display) -> Self {
        Self::damage(path, offset, skipped, reason)
            .advise("The file was overwritten here, or something else was written into it.")
    }

    /// Reading failed at `offset`, with `skipped` bytes to go.
    pub fn unreadable(path: &Path, offset: u64, skipped: u64, error: &std::io::Error) -> Self {
        Self::damage(path, offset, skipped, format_args!("cannot be read: {error}"))
            .advise("Run again once nothing is changing the file.")
    }

    pub fn loss(path: &Path, events: u64, packets: u64, time: Option<Nanos>) -> Self {
        let lost = [(events, "event"), (packets, "packet")].into_iter().filter(|(count, _)| *count > 0);
        let lost: Vec<_> = lost.map(|(count, noun)| counted(count, noun)).collect();
        let note = Self::new(NoteKind::Loss, path, format_args!("the tracer lost {}", lost.join(" and ")));
        Self { lost_events: events, lost_packets: packets, time, ..note }
    }

    /// A scan was to start at a position that the stream does not have.
    pub fn lost_position(path: &Path) -> Self {
        Self::damage(path, 0, 0, "the place from which to read is not in this stream")
            .advise("The trace has changed since that place was found; start again.")
    }

    pub fn loss_end(path: &Path) -> Self {
        Self::new(NoteKind::LossEnd, path, "")
    }

    /// Whether events may be missing at the note's place in its stream.
    pub fn is_gap(&self) -> bool {
        matches!(self.kind, NoteKind::Loss | NoteKind::LossEnd | NoteKind::Damage)
    }

    pub fn at(self, offset: u64) -> Self {
        Self { offset: Some(offset), ..self }
    }

    pub fn advise(self, advice: impl Display) -> Self {
        Self { advice: advice.to_string(), ..self }
    }

    /// Whether strict reading stops here.
    pub fn is_breach(&self) -> bool {
        matches!(self.kind, NoteKind::Quirk | NoteKind::Damage)
    }

    /// The note as the error that ends a strict reading.
    pub fn to_error(&self) -> Error {
        Error::new(self.headline()).about(&self.path).advise("Without --strict, tracemill reads on from here.")
    }

    fn headline(&self) -> String {
        let mut place = self.path.display().to_string();
        if let Some(offset) = self.offset {
            place += &format!(", byte {}", grouped(offset));
        }
        if place.is_empty() { self.reason.clone() } else { format!("{place}: {}", self.reason) }
    }
}

impl Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.headline()))?;
        if let Some(time) = self.time {
            write!(f, " near {}", crate::text::seconds(time))?;
        }
        if !self.advice.is_empty() {
            write!(f, "\n  {}", printable(&self.advice))?;
        }
        if self.skipped > 0 {
            write!(f, "\n  Skipped {}.", counted(self.skipped, "byte"))?;
        }
        Ok(())
    }
}
