//! Printing traces while they grow.
//!
//! The [`Watch`] tells when files change. Each *round* of the [`Follower`] then opens the traces anew, and reads on from
//! the marks that the last round left. No event is printed twice, and none is passed over without a word, whatever
//! becomes of the files' names.

mod backlog;
mod follower;
mod printed;
#[cfg(test)]
mod tests;
mod watch;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tracemill_core::{Error, Note, Result};
use tracemill_net::live::Viewer;

use self::follower::Follower;
use self::watch::Watch;
use crate::{Options, Outcome, PrintOptions, Selection};

const POLL: Duration = Duration::from_millis(40);
/// How long an event waits for earlier ones from other streams.
const HOLD: Duration = Duration::from_millis(160);
/// A round is made this often even if no file seems to have changed, for a mapped file changes without a sign.
const RETRY: Duration = Duration::from_millis(500);
/// Looking for changes takes at most one part in this many of the time, so very many files are looked at less often.
const IDLE_SHARE: u32 = 60;

impl Options {
    /// Prints traces that are still being written, until the selection's limit or the
    /// [cancel flag](Self::cancel_flag). Events are merged in order if they arrive within 160 ms of each other.
    pub fn follow(
        &self,
        paths: &[PathBuf],
        selection: &Selection,
        print: &PrintOptions,
        mut output: impl Write,
    ) -> Result<Outcome> {
        if let Some(path) = paths.iter().find(|path| !path.is_file() && !path.is_dir()) {
            return Err(Error::file(path, "there is no such file or folder to follow"));
        }
        let mut follower = Follower::new(self, selection, print, &mut output)?;
        let mut watch = Watch::new(paths);
        let mut next_look = Instant::now();
        let mut next_retry = Instant::now();
        while follower.goes_on() {
            let start = Instant::now();
            if start >= next_look {
                let changes = watch.look();
                next_look = start + start.elapsed() * IDLE_SHARE;
                follower.see_off(&changes)?;
                if changes.any || start >= next_retry {
                    let opening = follower.round(paths, Note::clone)?;
                    let pause = if follower.is_waiting() { RETRY } else { RETRY.max(opening * 2 * IDLE_SHARE) };
                    next_retry = Instant::now() + pause;
                }
            }
            follower.release(HOLD, 0)?;
            std::thread::sleep(POLL);
        }
        follower.finish()
    }

    /// Prints an LTTng live session, `net://HOST[:PORT]/host/NAME/SESSION`, from its beginning until it ends. For
    /// `net://HOST[:PORT]` alone, lists the relay's sessions.
    pub fn follow_live(
        &self,
        url: &str,
        selection: &Selection,
        print: &PrintOptions,
        mut output: impl Write,
    ) -> Result<Outcome> {
        let mut viewer = Viewer::connect(url)?;
        if !viewer.names_a_session() {
            return Ok(output.write_all(viewer.listing()?.as_bytes()).map(|()| Outcome::default())?);
        }
        let mirror = crate::engine::temporary::Folder::new()?;
        let paths = [mirror.path().to_owned()];
        viewer.attach(mirror.path())?;
        let mut follower = Follower::new(self, selection, print, &mut output)?;
        let mut watch = Watch::new(&paths);
        while follower.goes_on() {
            let pumped = viewer.pump(mirror.path());
            let has_changed = watch.look().any;
            if has_changed {
                follower.round(&paths, |note| viewer.explain(note))?;
            }
            let Ok(Some(reached)) = pumped else {
                return follower.finish().and_then(|outcome| pumped.map(|_| outcome));
            };
            follower.release(2 * viewer.timer + Duration::from_secs(1), reached)?;
            if !has_changed {
                std::thread::sleep(POLL);
            }
        }
        follower.finish()
    }
}
