//! Events as Python objects.

use std::collections::HashMap;
use std::sync::Mutex;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyInt, PyList, PyString};
use tracemill::{ErrorKind, JobControl, Value};

use crate::host::{Host, exception};
use crate::process::Unshared;

/// The most names that are kept as Python strings.
const MAX_NAMES: usize = 1 << 16;

/// One event. `event["name"]` is a field of its payload, or else of its context.
#[pyclass(frozen, get_all, module = "tracemill")]
pub struct Event {
    ts: Option<i128>,
    cycles: Option<u64>,
    name: Py<PyString>,
    stream: Py<PyString>,
    kind: &'static str,
    dur: Option<u64>,
    host: Option<Py<PyString>>,
    pid: Option<u64>,
    tid: Option<u64>,
    cpu: Option<u64>,
    context: Py<PyDict>,
    fields: Py<PyDict>,
}

/// An iterator that gives each event once, whatever happens to its reader on the way.
#[pyclass(module = "tracemill._native")]
pub struct Events {
    /// `None` after the last event, or an error. The lock only makes it `Sync`.
    cursor: Option<Mutex<Cursor>>,
    names: Names,
    host: Host,
}

/// A place in a trace. A fork or an interrupt costs it its reader; a new one is then brought to the same place.
struct Cursor {
    trace: tracemill::Trace,
    reader: Unshared<tracemill::Events>,
    /// The events that Python has had.
    given: u64,
    /// The reader's. Once it is cancelled, that gives only an error.
    control: JobControl,
}

#[derive(Default)]
struct Names(HashMap<String, Py<PyString>, foldhash::fast::RandomState>);

#[pymethods]
impl Event {
    fn __getitem__<'py>(&self, name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let found = self.fields.bind(name.py()).get_item(name)?.or(self.context.bind(name.py()).get_item(name)?);
        found.ok_or_else(|| PyKeyError::new_err(name.clone().unbind()))
    }

    fn __contains__(&self, name: &Bound<'_, PyAny>) -> bool {
        self.__getitem__(name).is_ok()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let time = self.ts.map_or("None".into(), |ts| ts.to_string());
        Ok(format!("Event(ts={time}, name={}, fields={})", self.name.bind(py).repr()?, self.fields.bind(py).repr()?))
    }
}

impl Events {
    pub(crate) fn new(trace: &tracemill::Trace, host: &Host) -> Self {
        let control = JobControl::new();
        let reader = Unshared::new(trace.controlled_by(&control).events());
        let cursor = Cursor { trace: trace.clone(), reader, given: 0, control };
        Self { cursor: Some(cursor.into()), names: Names::default(), host: host.clone() }
    }
}

impl Cursor {
    /// Whether its reader must be replaced.
    fn is_lost(&self) -> bool {
        self.control.is_cancelled() || self.reader.is_inherited()
    }

    /// Waits until the reader has the next event, or has ended. `renewed` is the control for a new reader, if it needs
    /// one. A cancellation is no error here.
    fn wait(&mut self, renewed: Option<&JobControl>) -> tracemill::Result<()> {
        match self.catch_up(renewed) {
            Err(error) if error.kind() == ErrorKind::Cancelled => Ok(()),
            other => other,
        }
    }

    fn catch_up(&mut self, renewed: Option<&JobControl>) -> tracemill::Result<()> {
        if let Some(control) = renewed {
            self.control = control.clone();
            self.reader = Unshared::new(self.trace.controlled_by(control).events());
            for _ in 0..self.given {
                self.reader.get().next()?;
            }
        }
        self.reader.get().wait()
    }
}

#[pymethods]
impl Events {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Event>> {
        let Some(Ok(cursor)) = self.cursor.as_mut().map(Mutex::get_mut) else { return Ok(None) };
        let mut must_wait = cursor.control.is_cancelled() || !cursor.reader.get().is_ready();
        while must_wait {
            py.check_signals()?;
            let mut waited = Ok(());
            let renewed = cursor.is_lost().then(JobControl::new);
            let control = renewed.as_ref().unwrap_or(&cursor.control).clone();
            let interrupted = self.host.run(
                py,
                || control.cancel(),
                || {
                    waited = cursor.wait(renewed.as_ref());
                    Ok(())
                },
            );
            if let Err(error) = waited {
                self.cursor = None;
                return interrupted.and(Err(exception(error)));
            }
            interrupted?;
            must_wait = cursor.control.is_cancelled();
        }
        let events = cursor.reader.get();
        let Some(event) = events.next().map_err(exception)? else {
            let reported = self.host.report(py, events.outcome());
            self.cursor = None;
            return reported.map(|()| None);
        };
        cursor.given += 1;
        let names = &mut self.names;
        Ok(Some(Event {
            ts: event.ts(),
            cycles: event.cycles(),
            name: names.get(py, event.name()),
            stream: names.get(py, event.stream()),
            kind: event.kind().as_str(),
            dur: event.dur(),
            host: event.host().map(|host| names.get(py, host)),
            pid: event.pid(),
            tid: event.tid(),
            cpu: event.cpu(),
            context: names.dict(py, event.context())?.unbind(),
            fields: names.dict(py, event.fields())?.unbind(),
        }))
    }
}

impl Names {
    fn get(&mut self, py: Python<'_>, name: &str) -> Py<PyString> {
        if let Some(known) = self.0.get(name) {
            return known.clone_ref(py);
        }
        let text = PyString::new(py, name).unbind();
        self.0.extend((self.0.len() < MAX_NAMES).then(|| (name.into(), text.clone_ref(py))));
        text
    }

    fn dict<'a, 'py>(
        &mut self,
        py: Python<'py>,
        fields: impl Iterator<Item = (&'a str, Value<'a>)>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(py);
        for (name, value) in fields {
            dict.set_item(self.get(py, name), self.value(py, value)?)?;
        }
        Ok(dict)
    }

    fn value<'py>(&mut self, py: Python<'py>, value: Value<'_>) -> PyResult<Bound<'py, PyAny>> {
        match value {
            Value::Bool(flag) => flag.into_bound_py_any(py),
            Value::Unsigned(number) => number.into_bound_py_any(py),
            Value::Signed(number) => number.into_bound_py_any(py),
            Value::Wide(number) => py.get_type::<PyInt>().call1((number.to_string(),)),
            Value::Float(number) => number.into_bound_py_any(py),
            Value::Text(text) => String::from_utf8_lossy(text).into_bound_py_any(py),
            Value::Blob(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
            Value::Enum(labelled) => {
                let (dict, labels) = (
                    PyDict::new(py),
                    labelled.labels().into_iter().map(|label| self.get(py, label)).collect::<Vec<_>>(),
                );
                dict.set_item(self.get(py, "value"), labelled.value())?;
                dict.set_item(self.get(py, "labels"), labels).map(|()| dict.into_any())
            }
            Value::Array(items) => {
                PyList::new(py, items.map(|item| self.value(py, item)).collect::<PyResult<Vec<_>>>()?)
                    .map(Bound::into_any)
            }
            Value::Struct(fields) => self.dict(py, fields).map(Bound::into_any),
            _ => Ok(py.None().into_bound(py)),
        }
    }
}
