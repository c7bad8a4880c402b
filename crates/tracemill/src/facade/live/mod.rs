//! A pipe or a serial device as the input: printed as its bytes come, read once it has ended, or stored.
//!
//! All that arrives goes to a file first, which is followed like any other. The first interrupt ends the input, and not
//! the job: the cancel flag is cleared again, so that all that has arrived is read.

mod pace;
#[cfg(test)]
mod tests;
mod trim;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracemill_core::{Error, Note, Result, held};
use tracemill_net::Collected;
use tracemill_net::store::{Store, TraceFormat};

use self::pace::Pace;
use crate::engine::archive::is_packed;
use crate::engine::follow::{Flow, Follower, TICK, follow_spool};
use crate::engine::inlet::Inlet;
use crate::engine::select::check_syntax;
use crate::engine::spool::Spool;
use crate::output::follow::LinePrinter;
use crate::{Options, Outcome, PrintOptions, Selection};

/// So many bytes tell any format that can be told.
const TELLING_BYTES: u64 = 64;

/// An open pipe or device.
pub struct LiveInput {
    inlet: Inlet,
    given: PathBuf,
    spool: Arc<Spool>,
    options: Options,
}

impl LiveInput {
    /// `None` unless the paths are one pipe or device.
    pub fn open(options: &Options, paths: &[PathBuf], baud: Option<u32>) -> Result<Option<Self>> {
        let given = match paths {
            [given] if Inlet::is_one(given) => given,
            _ if baud.is_some() => return Err(Error::usage("--baud is for a serial device that is the only input")),
            _ => return Ok(None),
        };
        let spool = Arc::new(Spool::new(given)?);
        let input = Self { inlet: Inlet::open(given, baud)?, given: given.clone(), spool, options: options.clone() };
        // Nobody should watch a port for long to learn that the metadata is wrong.
        if input.has_metadata() {
            input.options_for_copy().quiet().open_growing(&[input.spool.path().into()])?;
        }
        Ok(Some(input))
    }

    /// Takes all until the input ends, and gives the options that open its path with that.
    pub fn receive(self) -> Result<Options> {
        let was_stopped = self.inlet.pour(|| self.is_interrupted(), |bytes| self.spool.append(bytes))?;
        if was_stopped && !self.inlet.is_serial() && !self.has_metadata() {
            return Err(Error::cancelled());
        }
        self.take_interrupt();
        if self.has_metadata() && (was_stopped || self.inlet.is_serial()) {
            trim::keep_whole_events(self.spool.path(), &self.given, &self.options, &self.options_for_copy())?;
        }
        Ok(self.into_options())
    }

    /// Stores all until the input ends, with its metadata, as a further trace in a collector's folder.
    pub fn collect(self, metadata: &Path, folder: &Path, quota: u64) -> Result<Collected> {
        let failed = |error| Error::file(folder, error);
        let text = std::fs::read(metadata).map_err(|error| Error::file(metadata, error))?;
        let store = Store::new(folder, quota).map_err(failed)?;
        let trace = store.add_trace(TraceFormat::Ctf).map_err(failed)?;
        store.metadata(&trace, |write| write(&text)).map_err(failed)?;
        let stream = Store::stream_path(&trace, 0);
        let keep = |bytes: &[u8]| store.append(&stream, |write| write(bytes)).map_err(failed);
        let poured = self.inlet.pour(|| self.is_interrupted(), keep);
        self.take_interrupt();
        if stream.exists() {
            trim::keep_whole_events(&stream, &self.given, &self.options, &self.options_for_copy())?;
        }
        poured.map(|_| held(store.counts.into_inner()))
    }

    /// Prints the events as they come. An input that is no slower than a file is read whole first, unless `is_eager`;
    /// and so is one of which, or with options with which, nothing can be said before its end.
    pub fn print(
        self,
        selection: &Selection,
        print: &PrintOptions,
        mut output: impl Write + Send,
        is_eager: bool,
    ) -> Result<Outcome> {
        let given = self.given.clone();
        let needs_all =
            check_syntax(selection)?.asks_about_threads() || selection.needs_all() || print.debug_info.is_some();
        let options = if needs_all {
            self.receive()?
        } else {
            match self.watch(selection, print, &mut output, is_eager)? {
                Some(outcome) => return Ok(outcome),
                None => self.into_options(),
            }
        };
        options.open([&given])?.select(selection)?.print(print, output)
    }

    /// `None` if the input has ended with nothing printed.
    fn watch(
        &self,
        selection: &Selection,
        print: &PrintOptions,
        output: &mut dyn Write,
        is_eager: bool,
    ) -> Result<Option<Outcome>> {
        let has_enough = AtomicBool::new(false);
        let was_stopped = AtomicBool::new(false);
        std::thread::scope(|scope| {
            // A thread of its own, since a device does not wait for a slow reader of the output.
            let pump = scope.spawn(|| {
                let stops = || has_enough.load(Relaxed) || self.is_interrupted();
                was_stopped.store(self.inlet.pour(stops, |bytes| self.spool.append(bytes))?, Relaxed);
                Ok::<_, Error>(())
            });
            let flow = || match pump.is_finished() {
                false => Flow::Open,
                true if was_stopped.load(Relaxed) => Flow::Stopped,
                true => Flow::Closed,
            };
            let printed = self.print_if_slow(selection, print, output, is_eager, flow);
            has_enough.store(true, Relaxed);
            pump.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(printed)
        })
    }

    fn print_if_slow(
        &self,
        selection: &Selection,
        print: &PrintOptions,
        output: &mut dyn Write,
        is_eager: bool,
        flow: impl Fn() -> Flow,
    ) -> Result<Option<Outcome>> {
        let mut pace = Pace::default();
        let mut is_unknown = false;
        loop {
            let now = flow();
            let size = self.spool.size();
            let is_slow = pace.is_slow(size) && now == Flow::Open;
            let wants_rounds = is_eager || self.inlet.is_serial() || is_slow || now == Flow::Stopped;
            if wants_rounds && (size > 0 || now == Flow::Stopped) && self.is_sequential() {
                break;
            }
            match now {
                Flow::Stopped => return Err(Error::cancelled()),
                Flow::Closed => return Ok(None),
                Flow::Open => std::thread::sleep(TICK),
            }
            if self.inlet.is_serial() && size >= TELLING_BYTES && !std::mem::replace(&mut is_unknown, true) {
                let note = Note::warning(&self.given, "what arrives cannot be printed before it ends");
                Outcome::default()
                    .record(&note.advise("For barectf or Zephyr, add --metadata FILE."), &self.options)?;
            }
        }
        let options = self.options_for_copy();
        let follower = Follower::new(&options, selection, |limit| LinePrinter::new(print, output, limit))?;
        let flow = || {
            let now = flow();
            if now != Flow::Open {
                self.take_interrupt();
            }
            now
        };
        follow_spool(follower, &self.spool, &self.given, flow).map(Some)
    }

    fn has_metadata(&self) -> bool {
        self.options.registry.claimant_of_all(&self.options.settings).is_some()
    }

    /// Whether the events of what has arrived can be read before the rest.
    fn is_sequential(&self) -> bool {
        let registry = &self.options.registry;
        let by_content = || registry.claimant_of_file(&tracemill_core::head_of(self.spool.path()).ok()?);
        let format = registry.claimant_of_all(&self.options.settings).or_else(by_content);
        format.is_some_and(|format| registry.formats()[format].is_sequential()) && !is_packed(self.spool.path())
    }

    fn is_interrupted(&self) -> bool {
        self.options.check_cancelled().is_err()
    }

    fn take_interrupt(&self) {
        self.options.cancel.store(false, Relaxed);
    }

    /// For reading the copy by its own path. No interrupt cuts that short.
    fn options_for_copy(&self) -> Options {
        let offset = self.options.shift_of(&self.given);
        Options { offset, shifts: Vec::new(), cancel: Arc::default(), progress: None, ..self.options.clone() }
    }

    fn into_options(self) -> Options {
        Options { received: Some(self.spool), ..self.options }
    }
}
