//! The native part of the Python package: thin wrappers that release the GIL and keep Ctrl-C working.

mod events;
mod process;
mod stream;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

use pyo3::prelude::*;
use tracemill::tables::Tables;
use tracemill::{ErrorKind, Options, Outcome, Selection, SpanOptions, temporary};

use self::events::{Event, Events};
use self::stream::Stream;

pyo3::import_exception!(tracemill._errors, TraceError);
pyo3::import_exception!(tracemill._errors, SelectionError);

/// How often a thread that waits for a job runs Python's signal handlers.
const SIGNAL_POLL: Duration = Duration::from_millis(50);

#[pyclass(frozen, module = "tracemill._native")]
struct Trace {
    trace: tracemill::Trace,
    spans: SpanOptions,
    tables: OnceLock<Arc<Tables>>,
    host: Host,
}

/// What a job needs of the Python side.
#[derive(Clone)]
struct Host {
    cancel: Arc<AtomicBool>,
    /// Called with each finished job's outcome, as JSON.
    report: Arc<Py<PyAny>>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Request {
    paths: Vec<PathBuf>,
    begin: Option<String>,
    end: Option<String>,
    event: Vec<String>,
    filters: Vec<String>,
    limit: Option<u64>,
    threads: usize,
    strict: bool,
    utc: bool,
    instr_map: Option<PathBuf>,
    key_file: Option<PathBuf>,
    metadata: Option<PathBuf>,
    shift: Vec<(PathBuf, i128)>,
    span: Vec<String>,
}

impl Host {
    /// Runs `work` on another thread and without the GIL; a signal such as Ctrl-C cancels it.
    fn run<T: Send>(&self, py: Python<'_>, work: impl FnOnce() -> tracemill::Result<T> + Send) -> PyResult<T> {
        let (sender, receiver) = mpsc::channel();
        let receiver = Mutex::new(receiver);
        let receive = || receiver.lock().ok().map(|receiver| receiver.recv_timeout(SIGNAL_POLL));
        let mut interrupt = None;
        let result = std::thread::scope(|scope| {
            scope.spawn(move || _ = sender.send(work()));
            loop {
                match process::detach(py, receive) {
                    Some(Err(mpsc::RecvTimeoutError::Timeout)) => {}
                    other => return other.and_then(Result::ok),
                }
                if let Err(raised) = py.check_signals() {
                    interrupt.get_or_insert(raised);
                    self.cancel.store(true, Ordering::Relaxed);
                }
            }
        });
        if let Some(interrupt) = interrupt {
            self.cancel.store(false, Ordering::Relaxed);
            return Err(interrupt);
        }
        result.ok_or_else(|| TraceError::new_err("the job failed"))?.map_err(exception)
    }

    fn report(&self, py: Python<'_>, outcome: &Outcome) -> PyResult<()> {
        // Once the interpreter is ending, there is no one to tell.
        let Some(_pass) = process::Pass::take() else { return Ok(()) };
        self.report.call1(py, (outcome.to_json(),)).map(drop)
    }
}

fn exception(error: tracemill::Error) -> PyErr {
    if error.kind() == ErrorKind::Usage {
        SelectionError::new_err(error.to_string())
    } else {
        TraceError::new_err(error.to_string())
    }
}

#[pymethods]
impl Trace {
    #[new]
    fn new(py: Python<'_>, request: Request, report: Py<PyAny>) -> PyResult<Self> {
        let host = Host { cancel: Arc::default(), report: Arc::new(report) };
        let mut options =
            Options::new().threads(request.threads).strict(request.strict).cancel_flag(host.cancel.clone());
        options = request.instr_map.into_iter().fold(options, Options::instr_map);
        options = request.key_file.into_iter().fold(options, Options::key_file);
        options = request.metadata.into_iter().fold(options, Options::metadata);
        options = request.shift.into_iter().fold(options, |options, (path, by)| options.shift(path, by));
        let mut selection = request.begin.into_iter().fold(Selection::new().utc(request.utc), Selection::begin);
        selection = request.end.into_iter().fold(selection, Selection::end);
        selection = request.event.into_iter().fold(selection, Selection::event);
        selection = request.filters.into_iter().fold(selection, Selection::filter);
        selection = request.limit.into_iter().fold(selection, Selection::limit);
        let spans =
            request.span.iter().try_fold(SpanOptions::new(), |spans, rule| spans.pair(rule)).map_err(exception)?;
        let trace = host.run(py, || options.open(&request.paths)?.select(&selection))?;
        Ok(Self { trace, spans, tables: OnceLock::new(), host })
    }

    fn events(&self) -> Events {
        Events::new(&self.trace, &self.host)
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        self.host.report(py, &self.host.run(py, || self.trace.check())?)
    }

    fn info(&self, py: Python<'_>) -> PyResult<String> {
        self.host.run(py, || Ok(self.trace.info()?.to_json()))
    }

    fn names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.tables(py)?.names().map_err(exception)
    }

    fn parts(&self, py: Python<'_>, bytes: u64) -> PyResult<Vec<(usize, usize, usize)>> {
        let tables = self.tables(py)?;
        self.host.run(py, || {
            Ok(tables.parts(bytes).into_iter().map(|(lane, range)| (lane, range.start, range.end)).collect())
        })
    }

    /// A table that is decoded each time it is read.
    fn stream(&self, py: Python<'_>, name: String, part: Option<(usize, usize, usize)>) -> PyResult<Stream> {
        let (tables, spans) = (self.tables(py)?, self.spans.clone());
        let part = part.map(|(lane, start, end)| (lane, start..end));
        Stream::lazy(move || tables.reader(std::slice::from_ref(&name), &spans, part.clone()), &self.host)
    }

    /// Several tables, decoded now and in one pass.
    fn load(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Vec<Stream>> {
        let (mut reader, mut batches) =
            (self.tables(py)?.reader(&names, &self.spans, None).map_err(exception)?, vec![Vec::new(); names.len()]);
        self.host.run(py, || {
            while let Some((index, batch)) = reader.next_batch()? {
                batches[index].push(batch);
            }
            Ok(())
        })?;
        self.host.report(py, reader.outcome())?;
        Ok(batches
            .into_iter()
            .enumerate()
            .map(|(index, batches)| Stream::loaded(reader.schema(index), batches))
            .collect())
    }
}

impl Trace {
    fn tables(&self, py: Python<'_>) -> PyResult<Arc<Tables>> {
        let tables = self
            .tables
            .get()
            .cloned()
            .map_or_else(|| self.host.run(py, || Tables::new(&self.trace).map(Arc::new)), Ok)?;
        Ok(self.tables.get_or_init(|| tables).clone())
    }
}

/// Runs the `tracemill` command, and gives its exit status.
#[pyfunction]
fn run(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    process::detach(py, || tracemill_cli::run(arguments))
}

/// Has an interrupt remove the temporary files and end the process, whatever Python is doing.
#[pyfunction]
fn exit_on_interrupts() {
    tracemill_cli::exit_on_interrupts();
}

/// A new folder that is removed with the other temporary files, when the process ends.
#[pyfunction]
fn temporary_folder() -> PyResult<PathBuf> {
    let folder = std::mem::ManuallyDrop::new(temporary::Folder::new().map_err(exception)?);
    Ok(folder.path().to_owned())
}

#[pyfunction]
fn has_temporary_files() -> bool {
    temporary::exist()
}

/// Removes the temporary files, and calls `end` before any can be made again.
#[pyfunction]
fn remove_temporary_files(end: Bound<'_, PyAny>) -> PyResult<()> {
    let mut ended = Ok(());
    temporary::remove_all(|| ended = end.call0().map(drop));
    ended
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Trace>()?;
    module.add_class::<Event>()?;
    module.add_class::<Stream>()?;
    module.add_function(wrap_pyfunction!(run, module)?)?;
    module.add_function(wrap_pyfunction!(exit_on_interrupts, module)?)?;
    module.add_function(wrap_pyfunction!(temporary_folder, module)?)?;
    module.add_function(wrap_pyfunction!(has_temporary_files, module)?)?;
    module.add_function(wrap_pyfunction!(remove_temporary_files, module)?)?;
    process::watch_for_exit(module.py())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
