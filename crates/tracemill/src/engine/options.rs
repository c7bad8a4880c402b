//! How to open and read traces.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use tracemill_core::{Error, Format, Nanos, Note, Result, Settings};

use super::control::JobControl;
use super::paths::{absolute, parent};
use super::registry::Registry;
use super::spool::Spool;

type Listener = Arc<dyn Fn(&Note) + Send + Sync>;
type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// Settings for [opening](Options::open) traces.
#[derive(Clone)]
pub struct Options {
    pub(crate) threads: usize,
    pub(crate) strict: bool,
    pub(crate) registry: Registry,
    pub(crate) settings: Settings,
    /// The user's words on threads, which only the analysis understands.
    pub(crate) thread_field: Option<String>,
    pub(crate) switch_rules: Vec<String>,
    pub(crate) offset: Nanos,
    pub(crate) shifts: Vec<(PathBuf, Nanos)>,
    pub(crate) correlate: bool,
    pub(crate) cache: Option<PathBuf>,
    /// A copy of all that the only input, a pipe or a device, has given.
    pub(crate) received: Option<Arc<Spool>>,
    pub(crate) listener: Option<Listener>,
    pub(crate) progress: Option<Progress>,
    pub(crate) cancel: Arc<AtomicBool>,
    pub(crate) control: Option<JobControl>,
    /// The bytes of input in a batch and the events in a run, where they are not left to the job.
    pub(crate) batch_bytes: Option<usize>,
    pub(crate) run_events: Option<usize>,
}

impl Options {
    /// Lenient reading of these formats, on all cores.
    pub(crate) fn of_formats(registry: Registry) -> Self {
        Self {
            threads: 0,
            strict: false,
            registry,
            settings: Settings::default(),
            thread_field: None,
            switch_rules: Vec::new(),
            offset: 0,
            shifts: Vec::new(),
            correlate: false,
            cache: None,
            received: None,
            listener: None,
            progress: None,
            cancel: Arc::default(),
            control: None,
            batch_bytes: None,
            run_events: None,
        }
    }

    /// Uses this many threads; zero means one for each core, up to eight. Results do not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Holds traces to their specification: the first quirk or damage is an error.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Sets an option of some format, by its name on the command line: `setting("instr-map", "app")`.
    pub fn setting(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.settings.set(name, value);
        self
    }

    /// Gives such an option a further value, where it can be repeated: `add_setting("instr-map", "libx.so")`.
    pub fn add_setting(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.settings.add(name, value);
        self
    }

    /// Takes this field for the id or name of the thread that an event ran in.
    pub fn thread_field(self, field: impl Into<String>) -> Self {
        Self { thread_field: Some(field.into()), ..self }
    }

    /// Names an event that gives a CPU to a thread, as `EVENT,THREAD[,NAME]`: the last two are its fields with that
    /// thread's id and name. The events that follow on that CPU then belong to the thread.
    pub fn switch_event(mut self, rule: impl Into<String>) -> Self {
        self.switch_rules.push(rule.into());
        self
    }

    /// Adds this to the time of every event.
    pub fn clock_offset(self, offset: Nanos) -> Self {
        Self { offset, ..self }
    }

    /// Adds `by` to the times of the traces at or below `path`.
    pub fn shift(mut self, path: impl Into<PathBuf>, by: Nanos) -> Self {
        self.shifts.push((path.into(), by));
        self
    }

    /// Takes all clocks to have the same origin, and so gives no warning that they may not.
    pub fn correlate(self, correlate: bool) -> Self {
        Self { correlate, ..self }
    }

    /// The folder in which `tracemill view` keeps its indexes. A job with a time range uses the one of its trace, if
    /// that is there, to read less. Results do not depend on it.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Calls `listener` with each note as a job finds it, in an order that does not depend on the threads.
    pub fn on_note(self, listener: impl Fn(&Note) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Calls `progress`, from any thread and often, with the bytes that a job has read and the bytes that there are.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// Stops any job soon after `flag` is set, with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn cancel_flag(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancel: flag, ..self }
    }

    /// For tests, which must see that results do not depend on where batches and runs end.
    #[doc(hidden)]
    pub fn piece_sizes(self, batch_bytes: usize, run_events: usize) -> Self {
        Self { batch_bytes: Some(batch_bytes.max(64)), run_events: Some(run_events.max(1)), ..self }
    }

    /// Registers one more format. The trait is no part of the stable API.
    #[doc(hidden)]
    pub fn format(mut self, format: &'static dyn Format) -> Self {
        self.registry.add(format);
        self
    }

    /// For a preliminary reading, whose notes the job proper will report.
    pub(crate) fn quiet(&self) -> Self {
        Self { listener: None, strict: false, ..self.clone() }
    }

    pub(crate) fn wants_progress(&self) -> bool {
        self.progress.is_some() || self.control.is_some()
    }

    pub(crate) fn report_progress(&self, bytes_read: u64, bytes: u64) {
        if let Some(progress) = &self.progress {
            progress(bytes_read, bytes);
        }
        if let Some(control) = &self.control {
            control.report(bytes_read, bytes);
        }
    }

    /// What is added to the times of a trace at this path.
    pub(crate) fn shift_of(&self, path: &Path) -> Nanos {
        let path = absolute(parent(path)).join(path.file_name().unwrap_or_default());
        let applying = self.shifts.iter().filter(|(prefix, _)| path.starts_with(absolute(prefix)));
        self.offset + applying.map(|(_, by)| by).sum::<Nanos>()
    }

    pub(crate) fn thread_count(&self) -> usize {
        // Counting the cores reads several files.
        static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        match self.threads {
            0 => CORES.min(8),
            threads => threads.min(256),
        }
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        let is_cancelled =
            self.cancel.load(Ordering::Relaxed) || self.control.as_ref().is_some_and(JobControl::is_cancelled);
        if is_cancelled { Err(Error::cancelled()) } else { Ok(()) }
    }
}
