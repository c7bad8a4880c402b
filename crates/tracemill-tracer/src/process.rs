//! Which recording is the process's, from its start through forks to its exit.

use std::any::Any;
use std::cell::Cell;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Once};

use tracemill_base::text::counted;
use tracemill_base::{Error, Result};

use crate::config::{Config, Destination};
use crate::lock::lock;
use crate::os::{self, SignalsBlocked};
use crate::recording::{ACTIVE, GENERATION, Medium, Recording, active};
use crate::summary::Summary;
use crate::{clock, forks, registry, thread};

thread_local! {
    static HELD: ManuallyDrop<Cell<Option<Held>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// What a thread holds while it forks, in the order in which it is let go.
struct Held {
    locks: Box<dyn Any>,
    signals: SignalsBlocked,
}

/// Gives the number of the session.
pub fn start(config: Config) -> Result<u64> {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        clock::choose();
        thread::watch_exits();
        #[cfg(target_os = "linux")]
        std::hint::black_box(&FINISH_AT_EXIT);
        #[cfg(not(target_os = "linux"))]
        os::on_exit(exits);
        os::on_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    });
    let refusal = || Error::usage("a session is recording already");
    if active().is_some() {
        return Err(refusal());
    }
    if config.panic_folder.is_some() {
        watch_panics();
    }
    let recording = Recording::new(config)?;
    let activate = || {
        let mut active = lock(&ACTIVE);
        let is_free = active.is_none();
        if is_free {
            *active = Some(recording.clone());
            GENERATION.store(recording.generation, SeqCst);
        }
        is_free.then_some(recording.generation)
    };
    #[cfg(feature = "tracing")]
    let activate = || crate::layer::announcing_spans(activate);
    let session = activate().ok_or_else(refusal)?;
    // A class may have come since its metadata was written.
    recording.describe();
    Ok(session)
}

/// The recording of a session in this process, unless that has ended.
pub fn recording_of(session: u64) -> Option<Arc<Recording>> {
    active().filter(|recording| recording.session == session)
}

/// Whether `tracemill record` has started the recording.
pub fn is_recorded(recording: &Recording) -> bool {
    matches!(recording.config.destination, Destination::Recorded(_))
}

pub fn finish(session: u64) -> Summary {
    thread::refresh_name();
    let mut active = lock(&ACTIVE);
    let Some(recording) = active.take_if(|recording| recording.session == session) else { return Summary::default() };
    GENERATION.store(0, SeqCst);
    drop(active);
    thread::show_stranded(&recording);
    recording.finish()
}

/// Under `tracemill record`, the program is traced from before its `main`.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
#[used]
// SAFETY: the section holds pointers to C functions, which the loader calls.
#[unsafe(link_section = ".init_array")]
pub static START_IF_RECORDED: extern "C" fn() = {
    extern "C" fn start_if_recorded() {
        let folder = std::env::var_os("TRACEMILL_RECORD").filter(|folder| !folder.is_empty() && !os::is_privileged());
        if let Some(folder) = folder {
            let _ = start(Config::new(Destination::Recorded(folder.into())));
        }
    }
    start_if_recorded
};

/// Unlike a hook of `atexit`, this runs after all of the program's own, and after C++'s destructors.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
#[used]
// SAFETY: as above.
#[unsafe(link_section = ".fini_array")]
static FINISH_AT_EXIT: extern "C" fn() = exits;

extern "C" fn exits() {
    let Some(recording) = active() else { return };
    // Tapes have every event already, and go on taking those of later destructors.
    let summary = if matches!(recording.medium, Medium::Tapes(_)) {
        thread::refresh_name();
        thread::show_stranded(&recording);
        recording.finish()
    } else {
        finish(recording.session)
    };
    // Nothing else can tell of these, if a thread could make no file at all.
    if let Some(failure) = summary.failure.filter(|_| is_recorded(&recording)) {
        let _ = writeln!(io::stderr(), "warning: tracemill lost {}: {failure}", counted(summary.dropped, "event"));
    }
}

/// A lock that another thread has at a fork stays locked in the child, so the forking thread takes them all.
extern "C" fn before_fork() {
    let signals = SignalsBlocked::new();
    forks::begin();
    // The room is made before any lock is taken.
    let mut locks = Box::new(None);
    *locks = Some((
        #[cfg(feature = "tracing")]
        crate::layer::hold(),
        registry::hold(),
        lock(&ACTIVE),
        clock::hold(),
    ));
    HELD.with(|held| held.set(Some(Held { locks, signals })));
}

extern "C" fn after_fork_in_parent() {
    forks::end_in_parent();
    drop(HELD.with(|held| held.take()));
}

extern "C" fn after_fork_in_child() {
    forks::end_in_child();
    let Some(Held { locks, signals }) = HELD.with(|held| held.take()) else { return };
    drop(locks);
    // Its locks, threads, files and connection are the parent's, so it is neither used nor dropped.
    let parents = lock(&ACTIVE).take().map(ManuallyDrop::new);
    if let Some(own) = parents.map(|parents| parents.for_child()) {
        GENERATION.store(own.generation, SeqCst);
        *lock(&ACTIVE) = Some(own);
    }
    drop(signals);
}

fn watch_panics() {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        let before = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if let Some(recording) = active()
                && let Some(folder) = lock(&recording.panic_folder).take()
            {
                recording.note(recording.snapshot(&folder).map_err(io::Error::other));
            }
            before(panic);
        }));
    });
}
