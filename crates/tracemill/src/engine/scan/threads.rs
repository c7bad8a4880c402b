//! The threads of one job.

/// Runs `work` on this thread and on `count - 1` others, as far as they can be started.
pub fn on_threads<T: Send>(count: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let start = |_| {
            let (starter, work) = (place::current(), &work);
            let other = std::thread::Builder::new().spawn_scoped(scope, move || {
                place::leave(starter);
                work()
            });
            std::thread::yield_now();
            other.ok()
        };
        let (others, own): (Vec<_>, _) = ((1..count).filter_map(start).collect(), work());
        let results = others.into_iter().map(|other| other.join());
        results.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).chain([own]).collect()
    })
}

/// In a virtual machine, Linux often queues a new thread behind its starter, and takes milliseconds to move it to an
/// idle processor. So the starter yields, and the new thread moves itself.
#[cfg(target_os = "linux")]
mod place {
    pub use rustix::thread::sched_getcpu as current;
    use rustix::thread::{sched_getaffinity, sched_setaffinity};

    /// Moves this thread off a processor if it is there. It stays free to run on any.
    pub fn leave(processor: usize) {
        if current() == processor
            && let Ok(allowed) = sched_getaffinity(None)
        {
            let mut others = allowed;
            others.unset(processor);
            let _ = sched_setaffinity(None, &others).and_then(|()| sched_setaffinity(None, &allowed));
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod place {
    pub fn current() -> usize {
        0
    }

    pub fn leave(_: usize) {}
}
