//! Running a job without the GIL, and telling Python what came of it.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use pyo3::prelude::*;
use tracemill::{ErrorKind, JobControl, Outcome, Trace};

use crate::process;

pyo3::import_exception!(tracemill._errors, TraceError);
pyo3::import_exception!(tracemill._errors, SelectionError);

/// How often a thread that waits for a job runs Python's signal handlers.
const SIGNAL_POLL: Duration = Duration::from_millis(50);

/// What a job needs of the Python side.
#[derive(Clone)]
pub struct Host {
    /// Called with each finished job's outcome, as JSON.
    pub report: Arc<Py<PyAny>>,
}

impl Host {
    /// Runs `work` on another thread and without the GIL; at a signal such as Ctrl-C, calls `cancel`.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        cancel: impl Fn(),
        work: impl FnOnce() -> tracemill::Result<T> + Send,
    ) -> PyResult<T> {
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
                    cancel();
                }
            }
        });
        if let Some(interrupt) = interrupt {
            return Err(interrupt);
        }
        result.ok_or_else(|| TraceError::new_err("the job failed"))?.map_err(exception)
    }

    /// The same for one job on a trace, which alone is cancelled.
    pub fn run_job<T: Send>(
        &self,
        py: Python<'_>,
        trace: &Trace,
        job: impl FnOnce(&Trace) -> tracemill::Result<T> + Send,
    ) -> PyResult<T> {
        let control = JobControl::new();
        self.run(py, || control.cancel(), || job(&trace.controlled_by(&control)))
    }

    pub fn report(&self, py: Python<'_>, outcome: &Outcome) -> PyResult<()> {
        // Once the interpreter is ending, there is no one to tell.
        let Some(_pass) = process::Pass::take() else { return Ok(()) };
        self.report.call1(py, (outcome.to_json(),)).map(drop)
    }
}

pub fn exception(error: tracemill::Error) -> PyErr {
    if error.kind() == ErrorKind::Usage {
        SelectionError::new_err(error.to_string())
    } else {
        TraceError::new_err(error.to_string())
    }
}
