//! The trait through which a format is written.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Error, Event, Note, Result, StreamInfo};

/// A writer of some format. It gets the events of all streams, merged in time order.
pub trait Sink: Send {
    fn event(&mut self, event: Event<'_>) -> Result<()>;

    /// The tracer lost data at this point of `stream`.
    fn loss(&mut self, stream: &Arc<StreamInfo>, note: &Note) -> Result<()>;

    /// Completes the output, and says what it could not hold.
    fn finish(self: Box<Self>) -> Result<Omissions>;
}

/// What a target format could not hold, and how many times.
#[derive(Debug, Default)]
pub struct Omissions(BTreeMap<String, u64>);

impl Omissions {
    /// Past this many kinds, the rest are counted together.
    const KINDS: usize = 200;

    pub fn add(&mut self, what: &str, count: u64) {
        let what = if self.0.len() < Self::KINDS || self.0.contains_key(what) { what } else { "further omissions" };
        match self.0.get_mut(what) {
            Some(sum) => *sum = sum.saturating_add(count),
            None if count > 0 => drop(self.0.insert(what.into(), count)),
            None => {}
        }
    }

    /// Counts a tracer's loss that the target has no place for.
    pub fn add_loss(&mut self, note: &Note) {
        self.add("the tracer's count of lost events", note.lost_events);
        self.add("the tracer's count of lost packets", note.lost_packets);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(what, count)| (what.as_str(), *count))
    }
}

/// A file that is opened for each write, so that thousands can be written under a low limit on descriptors.
pub struct Appender(pub PathBuf);

impl Appender {
    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        let open = || OpenOptions::new().create(true).append(true).open(&self.0);
        let file = open().or_else(|_| self.0.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| open()));
        file.and_then(|mut file| file.write_all(bytes)).map_err(|error| Error::file(&self.0, error))
    }
}
