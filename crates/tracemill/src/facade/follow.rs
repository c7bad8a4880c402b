//! Printing traces while they grow, in files or on an LTTng relay.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use tracemill_core::{Error, Result};
use tracemill_net::live::Viewer;

use crate::engine::follow::{Audience, Follower, POLL, Watch, follow_files};
use crate::engine::temporary;
use crate::output::follow::LinePrinter;
use crate::{Options, Outcome, PrintOptions, Selection};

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
        refuse_debug_info(print)?;
        if let Some(path) = paths.iter().find(|path| !path.is_file() && !path.is_dir()) {
            return Err(Error::file(path, "there is no such file or folder to follow"));
        }
        let mut follower = Follower::new(self, selection, |limit| LinePrinter::new(print, &mut output, limit))?;
        follow_files(&mut follower, paths)?;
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
        refuse_debug_info(print)?;
        let mut viewer = Viewer::connect(url)?;
        if !viewer.names_a_session() {
            return Ok(output.write_all(viewer.listing()?.as_bytes()).map(|()| Outcome::default())?);
        }
        let mirror = temporary::Folder::new()?;
        let paths = [mirror.path().to_owned()];
        viewer.attach(mirror.path())?;
        let mut follower = Follower::new(self, selection, |limit| LinePrinter::new(print, &mut output, limit))?;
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
            follower.audience.release(2 * viewer.timer + Duration::from_secs(1), reached)?;
            if !has_changed {
                std::thread::sleep(POLL);
            }
        }
        follower.finish()
    }
}

fn refuse_debug_info(print: &PrintOptions) -> Result<()> {
    if print.debug_info.is_none() {
        return Ok(());
    }
    Err(Error::usage("--debug-info is not for a trace that is still being written")
        .advise("Print it once it has ended."))
}
