//! The native part of the Python package: thin wrappers that release the GIL and keep Ctrl-C working.

mod events;
mod host;
mod process;
mod stream;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use tracemill::tables::{Part, Projection, Tables};
use tracemill::{ExplainOptions, JobControl, Options, Selection, SpanOptions, temporary};

use self::events::{Event, Events};
use self::host::{Host, exception};
use self::stream::Stream;

#[pyclass(frozen, module = "tracemill._native")]
struct Trace {
    trace: tracemill::Trace,
    spans: SpanOptions,
    tables: OnceLock<Arc<Tables>>,
    host: Host,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Request {
    paths: Vec<PathBuf>,
    begin: Option<String>,
    end: Option<String>,
    duration: Option<String>,
    stream_intersection: bool,
    event: Vec<String>,
    exclude: Vec<String>,
    filters: Vec<String>,
    limit: Option<u64>,
    threads: usize,
    strict: bool,
    utc: bool,
    settings: Vec<(String, OsString)>,
    thread: Option<String>,
    switch: Vec<String>,
    shift: Vec<(PathBuf, i128)>,
    clock_offset: i128,
    correlate: bool,
    span: Vec<String>,
    kind: Vec<String>,
    counter: Vec<String>,
}

#[pymethods]
impl Trace {
    #[new]
    fn new(py: Python<'_>, request: Request, report: Py<PyAny>) -> PyResult<Self> {
        let host = Host { report: Arc::new(report) };
        // Only opening sets it; each later job has a control of its own.
        let cancel = Arc::new(AtomicBool::new(false));
        let mut options = Options::new().threads(request.threads).strict(request.strict).cancel_flag(cancel.clone());
        options =
            request.settings.into_iter().fold(options, |options, (name, value)| options.add_setting(&name, value));
        options = request.thread.into_iter().fold(options, Options::thread_field);
        options = request.switch.into_iter().fold(options, Options::switch_event);
        options = request.shift.into_iter().fold(options, |options, (path, by)| options.shift(path, by));
        options = options.clock_offset(request.clock_offset).correlate(request.correlate);
        let mut selection = request.begin.into_iter().fold(Selection::new().utc(request.utc), Selection::begin);
        selection = request.end.into_iter().fold(selection, Selection::end);
        selection = request.duration.into_iter().fold(selection, Selection::duration);
        selection = selection.stream_intersection(request.stream_intersection);
        selection = request.event.into_iter().fold(selection, Selection::event);
        selection = request.exclude.into_iter().fold(selection, Selection::exclude);
        selection = request.filters.into_iter().fold(selection, Selection::filter);
        selection = request.limit.into_iter().fold(selection, Selection::limit);
        let spans =
            request.span.iter().try_fold(SpanOptions::new(), |spans, rule| spans.pair(rule)).map_err(exception)?;
        let spans =
            request.kind.iter().try_fold(spans, |spans, kind| Ok(spans.kind(kind.parse()?))).map_err(exception)?;
        let spans = request.counter.iter().fold(spans, |spans, field| spans.counter(field));
        let trace = host.run(
            py,
            || cancel.store(true, Ordering::Relaxed),
            || options.open(&request.paths)?.select(&selection),
        )?;
        Ok(Self { trace, spans, tables: OnceLock::new(), host })
    }

    fn events(&self) -> Events {
        Events::new(&self.trace, &self.host)
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        self.host.report(py, &self.host.run_job(py, &self.trace, tracemill::Trace::check)?)
    }

    fn info(&self, py: Python<'_>) -> PyResult<String> {
        self.host.run_job(py, &self.trace, |trace| Ok(trace.info()?.to_json()))
    }

    fn names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.tables(py)?.names().map_err(exception)
    }

    fn further_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.tables(py)?.further_names().map_err(exception)
    }

    /// As `explain --format json` prints it.
    fn explain(&self, py: Python<'_>, slowest: usize, tids: Vec<u64>) -> PyResult<String> {
        let mut options = ExplainOptions::default();
        options.spans = self.spans.clone();
        options.slowest = slowest;
        options.tids = tids;
        let explained = self.host.run_job(py, &self.trace, |trace| trace.explain(&options))?;
        self.host.report(py, &explained.outcome).map(|()| explained.to_json())
    }

    /// Each as a text that `stream` takes, in this process or another.
    fn parts(&self, py: Python<'_>, bytes: u64) -> PyResult<Vec<String>> {
        let tables = self.tables(py)?;
        self.host.run(py, || (), || tables.parts(bytes).iter().map(Part::to_text).collect())
    }

    /// A table that is decoded each time it is read.
    #[pyo3(signature = (name, part, thread = false, columns = None, dictionaries = false))]
    fn stream(
        &self,
        py: Python<'_>,
        name: String,
        part: Option<&str>,
        thread: bool,
        columns: Option<Vec<String>>,
        dictionaries: bool,
    ) -> PyResult<Stream> {
        let projection = Projection { columns, has_dictionaries: dictionaries };
        let mut tables = self.tables(py)?;
        if thread {
            tables = Arc::new(tables.with_threads().map_err(exception)?);
        }
        let spans = self.spans.clone();
        let part = part.map(Part::from_text).transpose().map_err(exception)?;
        Stream::lazy(
            move |control| tables.reader(std::slice::from_ref(&name), &projection, &spans, part.clone(), Some(control)),
            &self.host,
        )
    }

    /// Several tables, decoded now and in one pass.
    fn load(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Vec<Stream>> {
        let control = JobControl::new();
        let mut reader = self
            .tables(py)?
            .reader(&names, &Projection::default(), &self.spans, None, Some(&control))
            .map_err(exception)?;
        let mut batches = vec![Vec::new(); names.len()];
        self.host.run(
            py,
            || control.cancel(),
            || {
                while let Some((index, batch)) = reader.next_batch()? {
                    batches[index].push(batch);
                }
                Ok(())
            },
        )?;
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
            .map_or_else(|| self.host.run_job(py, &self.trace, |trace| Tables::new(trace).map(Arc::new)), Ok)?;
        Ok(self.tables.get_or_init(|| tables).clone())
    }
}

/// Runs the `tracemill` command, and gives its exit status.
#[pyfunction]
fn run(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    process::detach(py, || tracemill_cli::run(arguments))
}

/// The nanoseconds of a duration such as `-1.5s`.
#[pyfunction]
fn parse_duration(text: &str) -> PyResult<i128> {
    tracemill::parse_duration(text).map_err(exception)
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
    module.add_function(wrap_pyfunction!(parse_duration, module)?)?;
    module.add_function(wrap_pyfunction!(exit_on_interrupts, module)?)?;
    module.add_function(wrap_pyfunction!(temporary_folder, module)?)?;
    module.add_function(wrap_pyfunction!(has_temporary_files, module)?)?;
    module.add_function(wrap_pyfunction!(remove_temporary_files, module)?)?;
    process::watch_for_exit(module.py())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
