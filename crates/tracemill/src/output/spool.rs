//! A file that another thread writes, since filling the page cache takes as long as making its text.

use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::JoinHandle;

use tracemill_core::{Appender, Result};

use crate::output::print::out::Out;

pub struct Spool {
    file: Appender,
    /// `None` once it has ended, or if it could not be started.
    writer: Option<Writer>,
}

struct Writer {
    full: SyncSender<Out>,
    empty: Receiver<Out>,
    thread: JoinHandle<Result<()>>,
}

impl Spool {
    pub fn new(path: &Path) -> Self {
        let file = Appender(path.into());
        let (full, waiting) = sync_channel::<Out>(4);
        let (written, empty) = channel();
        let write = move || {
            for out in waiting {
                file.append(out.as_bytes())?;
                // The buffer is only offered for reuse.
                let _ = written.send(out);
            }
            Ok(())
        };
        let writer = std::thread::Builder::new().spawn(write).ok().map(|thread| Writer { full, empty, thread });
        Self { file: Appender(path.into()), writer }
    }

    /// Has what `out` holds written, and leaves it empty.
    pub fn take(&mut self, out: &mut Out) -> Result<()> {
        match &self.writer {
            Some(Writer { full, empty, .. }) => {
                // The thread only stops early on an error.
                if full.send(std::mem::replace(out, empty.try_recv().unwrap_or_default())).is_err() {
                    self.finish()?;
                }
            }
            None => self.file.append(out.as_bytes())?,
        }
        out.truncate(0);
        Ok(())
    }

    /// Waits until all is written.
    pub fn finish(&mut self) -> Result<()> {
        let Some(Writer { full, thread, .. }) = self.writer.take() else { return Ok(()) };
        drop(full);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Spool {
    /// Nothing may be written after an unfinished output has been removed.
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
