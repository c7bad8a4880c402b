//! A program's handle on its recording.

use std::path::Path;

use tracemill_base::{Error, Result};

use crate::config::Config;
use crate::process;
use crate::recording::active;
use crate::summary::Summary;

/// A recording in progress. Dropping it finishes it, and so does the program's `exit`.
///
/// After a `fork`, the child records a trace of its own, and its copy of the session stands for that.
#[must_use = "recording stops when this is dropped"]
pub struct Session {
    number: u64,
}

impl Config {
    /// Starts recording. A process has one session at a time.
    ///
    /// Under `tracemill record`, the program's events go to that command's folder instead, from start to end.
    pub fn start(self) -> Result<Session> {
        match active().filter(|recording| process::is_recorded(recording)) {
            Some(recording) => Ok(Session { number: recording.session }),
            None => Ok(Session { number: process::start(self)? }),
        }
    }
}

impl Session {
    /// Writes or sends all events so far. They are otherwise written within 50 ms.
    pub fn flush(&self) {
        if let Some(recording) = process::recording_of(self.number) {
            recording.flush();
        }
    }

    /// Writes a flight recorder's events to a new or empty folder. Recording goes on.
    pub fn snapshot(&self, folder: impl AsRef<Path>) -> Result<()> {
        let recording = process::recording_of(self.number).ok_or_else(|| Error::usage("the session has ended"))?;
        recording.snapshot(folder.as_ref())
    }

    /// Stops recording, and writes what is left.
    pub fn finish(self) -> Summary {
        self.stop()
    }

    fn stop(&self) -> Summary {
        match process::recording_of(self.number) {
            Some(recording) if !process::is_recorded(&recording) => process::finish(self.number),
            _ => Summary::default(),
        }
    }
}

/// For the C library, which keeps a session as a number that is not zero.
#[doc(hidden)]
impl Session {
    pub fn into_number(self) -> u64 {
        std::mem::ManuallyDrop::new(self).number
    }

    pub fn from_number(number: u64) -> Self {
        Self { number }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop();
    }
}
