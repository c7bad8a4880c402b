//! What a Python process can do that native threads do not survive: end, and fork.
//!
//! **The end.** Python kills a thread that asks for the GIL once the interpreter is finalizing, by unwinding it, and
//! that aborts the process if Rust is on its stack. So every thread holds a [`Pass`] while it takes the GIL or runs
//! Python code from here. Passes stop after the last `atexit` handler, and finalizing starts once all are back.
//!
//! **A fork.** The child has the parent's readers but none of their threads, so it must neither use nor drop them.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

/// How long the end waits for passes. In a forked child, those of the parent's threads never come back.
const PATIENCE: Duration = Duration::from_secs(1);

static IS_ENDING: AtomicBool = AtomicBool::new(false);
static PASSES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static OWN_PASSES: Cell<usize> = const { Cell::new(0) };
    /// Whether this is the thread that ends the interpreter, which may go on using it.
    static IS_LAST: Cell<bool> = const { Cell::new(false) };
}

/// Leave to take the GIL and to run Python code.
pub struct Pass(());

/// A value that only the process which made it uses or drops.
pub struct Unshared<T> {
    /// Present until it is dropped.
    value: Option<T>,
    process: u32,
}

/// An `atexit` handler. Python drops its handlers once it has called them all, and that is when this one acts.
#[pyclass]
#[derive(Default)]
struct ExitHandler {
    was_called: bool,
}

pub fn watch_for_exit(py: Python<'_>) -> PyResult<()> {
    py.import("atexit")?.call_method1("register", (ExitHandler::default(),)).map(drop)
}

/// Runs `work` without the GIL. If the interpreter is ending by then, this thread sleeps until the process does.
pub fn detach<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    let (result, _pass) = py.detach(|| {
        let result = work();
        let Some(pass) = Pass::take() else {
            PASSES.fetch_sub(OWN_PASSES.take(), SeqCst);
            loop {
                std::thread::park();
            }
        };
        (result, pass)
    });
    result
}

/// Runs `work` with the GIL, unless the interpreter is ending.
pub fn attach<T>(work: impl FnOnce(Python<'_>) -> T) -> Option<T> {
    let _pass = Pass::take()?;
    Python::try_attach(work)
}

impl Pass {
    pub fn take() -> Option<Self> {
        // Counting comes first, so that the end either waits for this pass or is seen here.
        PASSES.fetch_add(1, SeqCst);
        OWN_PASSES.set(OWN_PASSES.get() + 1);
        let pass = Self(());
        (!IS_ENDING.load(SeqCst) || IS_LAST.get()).then_some(pass)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        OWN_PASSES.set(OWN_PASSES.get() - 1);
        PASSES.fetch_sub(1, SeqCst);
    }
}

#[pymethods]
impl ExitHandler {
    fn __call__(&mut self) {
        self.was_called = true;
    }
}

impl Drop for ExitHandler {
    fn drop(&mut self) {
        // `multiprocessing` clears the handlers in its children without calling them.
        if !self.was_called {
            return;
        }
        IS_LAST.set(true);
        IS_ENDING.store(true, SeqCst);
        Python::attach(|py| {
            py.detach(|| {
                let start = Instant::now();
                while PASSES.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
                    std::thread::sleep(Duration::from_millis(1));
                }
            });
        });
        // A trace that a sleeping thread holds is never dropped.
        tracemill::temporary::remove_all(|| ());
    }
}

impl<T> Unshared<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: std::process::id() }
    }

    /// Whether this process is a fork of the one that made the value. It costs a system call.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// The value. If it is inherited, nothing may be asked of it that involves its threads.
    pub fn get(&mut self) -> &mut T {
        self.value.as_mut().expect("present until dropped")
    }
}

impl<T> Drop for Unshared<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}
