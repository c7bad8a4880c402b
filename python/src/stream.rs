//! Tables through the Arrow C stream interface.

use std::thread::ThreadId;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tracemill::tables::Reader;

use crate::{Host, TraceError, exception};

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

/// A table that pyarrow, Polars, pandas and DuckDB take as it is. It can be read any number of times.
#[pyclass(frozen, name = "Table", module = "tracemill")]
pub struct Stream {
    schema: SchemaRef,
    batches: Box<dyn Fn() -> PyResult<Batches> + Send + Sync>,
}

struct Decoding {
    reader: Option<Reader>,
    host: Host,
    /// The thread that asked for the stream. Only there is it safe to take the GIL for every batch.
    home: ThreadId,
}

impl Stream {
    pub(crate) fn lazy(
        open: impl Fn() -> tracemill::Result<Reader> + Send + Sync + 'static,
        host: &Host,
    ) -> PyResult<Self> {
        let (schema, host) = (open().map_err(exception)?.schema(0), host.clone());
        let start = move || {
            Ok(Box::new(Decoding {
                reader: Some(open().map_err(exception)?),
                host: host.clone(),
                home: std::thread::current().id(),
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

    fn next(&mut self) -> Option<Self::Item> {
        let (mut reader, is_home) = (self.reader.take()?, std::thread::current().id() == self.home);
        let at_home = |py: Python<'_>| {
            // The consumer turns our error into one of its own, so the interrupt is raised again after that.
            py.check_signals().and_then(|()| self.host.run(py, || reader.next_batch())).inspect_err(|error| {
                if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                    let _ = py.import("_thread").and_then(|module| module.call_method0("interrupt_main"));
                }
            })
        };
        let batch = if is_home {
            Python::attach(at_home).map_err(|error| error.to_string())
        } else {
            reader.next_batch().map_err(|error| error.to_string())
        };
        let batch = batch.and_then(|batch| match batch {
            None if is_home || !reader.outcome().notes.is_empty() => Python::attach(|py| {
                self.host.report(py, reader.outcome()).map(|()| None).map_err(|error| error.to_string())
            }),
            batch => Ok(batch.map(|(_, batch)| batch)),
        });
        self.reader = matches!(batch, Ok(Some(_))).then_some(reader);
        batch.map_err(|message| ArrowError::ExternalError(message.into())).transpose()
    }
}
