//! Tables through the Arrow C stream interface.

use std::thread::ThreadId;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tracemill::JobControl;
use tracemill::tables::Reader;

use crate::host::{Host, TraceError, exception};
use crate::process::{self, Unshared};

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

/// The native part of `tracemill.Table`.
#[pyclass(frozen, name = "Table", module = "tracemill._native")]
pub struct Stream {
    schema: SchemaRef,
    batches: Box<dyn Fn() -> PyResult<Batches> + Send + Sync>,
}

struct Decoding {
    /// `None` after the last batch, or an error.
    reader: Option<Unshared<Reader>>,
    control: JobControl,
    host: Host,
    /// The thread that asked for the stream. Only there is it safe to take the GIL for every batch.
    home: ThreadId,
    schema: SchemaRef,
    /// Whether Ctrl-C has cost it its reader.
    is_interrupted: bool,
}

/// Why there is no batch. Only the text of an error can cross the stream's interface.
enum Failure {
    /// Ctrl-C, which is pending again and will be raised as soon as Python runs.
    Interrupt,
    Error(String),
}

impl Stream {
    pub(crate) fn lazy(
        open: impl Fn(&JobControl) -> tracemill::Result<Reader> + Send + Sync + 'static,
        host: &Host,
    ) -> PyResult<Self> {
        let schema = open(&JobControl::new()).map_err(exception)?.schema(0);
        let host = host.clone();
        let own_schema = schema.clone();
        let start = move || {
            let control = JobControl::new();
            Ok(Box::new(Decoding {
                reader: Some(Unshared::new(open(&control).map_err(exception)?)),
                control,
                host: host.clone(),
                home: std::thread::current().id(),
                schema: own_schema.clone(),
                is_interrupted: false,
            }) as Batches)
        };
        Ok(Self { schema, batches: Box::new(start) })
    }

    pub fn loaded(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { schema, batches: Box::new(move || Ok(Box::new(batches.clone().into_iter().map(Ok)))) }
    }
}

#[pymethods]
impl Stream {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface lets a producer pass over the request.
        drop(requested_schema);
        let reader = RecordBatchIterator::new((self.batches)()?, self.schema.clone());
        PyCapsule::new(py, FFI_ArrowArrayStream::new(Box::new(reader)), Some(c"arrow_array_stream".into()))
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema =
            FFI_ArrowSchema::try_from(&*self.schema).map_err(|error| TraceError::new_err(error.to_string()))?;
        PyCapsule::new(py, schema, Some(c"arrow_schema".into()))
    }

    /// The columns' names.
    #[getter]
    fn column_names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    fn __repr__(&self) -> String {
        format!("Table({})", self.column_names().join(", "))
    }
}

impl Iterator for Decoding {
    type Item = Result<RecordBatch, ArrowError>;

    /// An error would reach the program as the consumer's own, ahead of the `KeyboardInterrupt`. So an interrupt gives
    /// an empty batch. A consumer that asks again with the interrupt still pending is reading everything in one call:
    /// it gets the end, and the interrupt is raised in place of its result. Anyone else gets an error, never the end.
    fn next(&mut self) -> Option<Self::Item> {
        let batch = if self.is_interrupted {
            in_python(|py| py.check_signals())
                .and(Err(Failure::Error("reading was interrupted; read the table again".into())))
        } else {
            self.next_batch()
        };
        match batch {
            Ok(batch) => batch.map(Ok),
            Err(Failure::Interrupt) if self.is_interrupted => None,
            Err(Failure::Interrupt) => {
                self.is_interrupted = true;
                Some(Ok(RecordBatch::new_empty(self.schema.clone())))
            }
            Err(Failure::Error(message)) => Some(Err(ArrowError::ExternalError(message.into()))),
        }
    }
}

impl Decoding {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Failure> {
        let Some(mut owned) = self.reader.take() else { return Ok(None) };
        if owned.is_inherited() {
            let message = "this stream was made before the process forked; read the table again in the child";
            return Err(Failure::Error(message.into()));
        }
        let reader = owned.get();
        let is_home = std::thread::current().id() == self.home;
        let batch = match is_home {
            true => in_python(|py| {
                py.check_signals().and_then(|()| self.host.run(py, || self.control.cancel(), || reader.next_batch()))
            })?,
            false => reader.next_batch().map_err(|error| Failure::Error(error.to_string()))?,
        };
        if batch.is_some() {
            self.reader = Some(owned);
        } else if is_home || !reader.outcome().notes.is_empty() {
            in_python(|py| self.host.report(py, reader.outcome()))?;
        }
        Ok(batch.map(|(_, batch)| batch))
    }
}

/// Runs `work` with the GIL.
fn in_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, Failure> {
    let result = process::attach(|py| {
        work(py).map_err(|error| {
            let text = error.to_string();
            let is_pending = error.is_instance_of::<PyKeyboardInterrupt>(py) && interrupt_again(py).unwrap_or(false);
            if is_pending { Failure::Interrupt } else { Failure::Error(text) }
        })
    });
    result.unwrap_or_else(|| Err(Failure::Error("the interpreter is ending".into())))
}

/// Has Python handle SIGINT once more. Says whether that is sure to raise `KeyboardInterrupt`.
fn interrupt_again(py: Python<'_>) -> PyResult<bool> {
    let signal = py.import("signal")?;
    let handler = signal.call_method1("getsignal", (signal.getattr("SIGINT")?,))?;
    let is_default = handler.is(signal.getattr("default_int_handler")?);
    py.import("_thread")?.call_method0("interrupt_main")?;
    Ok(is_default)
}
