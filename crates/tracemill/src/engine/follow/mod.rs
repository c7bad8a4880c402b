//! Reading traces while they grow.
//!
//! The [`Watch`] tells when files change. Each *round* of the [`Follower`] then opens the traces anew, and reads on from
//! the positions that the last round reached. No event is passed over without a word, whatever becomes of the files'
//! names.

mod arriving;
mod follower;
mod watch;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tracemill_core::{Note, Result};

pub use self::arriving::{Flow, TICK, follow_spool, is_before_joining, joined, left_off};
pub use self::follower::{Audience, Follower};
pub use self::watch::Watch;

pub const POLL: Duration = Duration::from_millis(40);
/// How long an event waits for earlier ones from other streams.
const HOLD: Duration = Duration::from_millis(160);
/// A round is made this often even if no file seems to have changed, for a mapped file changes without a sign.
const RETRY: Duration = Duration::from_millis(500);
/// Looking for changes takes at most one part in this many of the time, so very many files are looked at less often.
const IDLE_SHARE: u32 = 60;

/// Makes rounds over files and folders for as long as the follower goes on.
pub fn follow_files(follower: &mut Follower<'_, impl Audience>, paths: &[PathBuf]) -> Result<()> {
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
        follower.audience.release(HOLD, 0)?;
        std::thread::sleep(POLL);
    }
    Ok(())
}
