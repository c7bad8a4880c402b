//! What the threads of one process share while it records.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use tracemill_base::{Error, Result};
use tracemill_wire::Endpoint;

use crate::config::{Config, Destination, Format};
use crate::drain::{Drain, Output, Round, new_folder};
use crate::folder::Folder;
use crate::lock::lock;
use crate::metadata::Origin;
use crate::os::{self, SignalsBlocked};
use crate::packet::{Owner, ThreadName};
use crate::ring::SLOTS;
use crate::ring_set::RingSet;
use crate::summary::Summary;

/// How often the rings are emptied when none has filled a slot.
const FLUSH: Duration = Duration::from_millis(50);
/// How often the writer looks whether the program has any thread left.
const LOOK_AROUND: Duration = Duration::from_millis(500);
/// How many ended threads a flight recorder remembers.
const KEPT_ORPHANS: usize = 64;

/// The number of the recording that is under way, or zero.
pub static GENERATION: AtomicU64 = AtomicU64::new(0);
/// That recording.
pub static ACTIVE: Mutex<Option<Arc<Recording>>> = Mutex::new(None);

thread_local! {
    /// Whether the thread is emptying the rings. It must then not wait for room, should an allocator of the program's
    /// record events.
    pub static IS_DRAINING: Cell<bool> = const { Cell::new(false) };
}

pub struct Recording {
    pub config: Config,
    pub generation: u64,
    /// The generation that the program started, which differs after a fork.
    pub session: u64,
    pub medium: Medium,
    pub rings: RingSet,
    /// The events that were dropped and that no ring counts.
    pub unplaced: AtomicU64,
    /// Those of signal handlers that wait for their thread to finish its own.
    pub deferred: AtomicU64,
    pub panic_folder: Mutex<Option<PathBuf>>,
    place: Place,
    origin: Origin,
    next_stream: AtomicU64,
    drain: Mutex<Option<Drain>>,
    is_writer_tried: AtomicBool,
    writer: OnceLock<Thread>,
    /// The first failure to make a buffer or to describe a class.
    failure: Mutex<Option<io::Error>>,
}

/// What a thread writes its events to.
pub enum Medium {
    /// A ring in memory, which the drain empties.
    Drained,
    /// A ring in memory or in files, which keeps the newest.
    Flight(Option<Folder>),
    /// A file that grows, and has each event at once.
    Tapes(Folder),
}

/// The destination, checked.
#[derive(Clone)]
enum Place {
    Memory,
    Folder(PathBuf),
    Collector(Endpoint),
}

pub fn active() -> Option<Arc<Recording>> {
    lock(&ACTIVE).clone()
}

impl Recording {
    /// It is not yet the active one.
    pub fn new(config: Config) -> Result<Arc<Self>> {
        let place = match &config.destination {
            Destination::Rings(Some(_)) if config.format == Format::Heph => {
                return Err(Error::usage("a flight recorder in files is CTF"));
            }
            Destination::Rings(Some(folder)) => Place::Folder(new_folder(folder)?),
            Destination::Rings(None) => Place::Memory,
            _ if config.panic_folder.is_some() => return Err(Error::usage("only a flight recorder has snapshots")),
            Destination::Folder(folder) => Place::Folder(new_folder(folder)?),
            Destination::Recorded(folder) => Place::Folder(folder.clone()),
            Destination::Collector(url) => Place::Collector(Endpoint::parse(url)?),
        };
        let recording = Self::of(config, place, Origin::of_this_process(), None);
        if let Medium::Flight(Some(folder)) = &recording.medium {
            recording.note(folder.open());
        }
        recording.start_writer()?;
        Ok(recording)
    }

    /// What a child goes on with after a fork. It shares nothing with this one, and leaves no trace until it has an
    /// event. Where it can it does without a drain, since children mostly end by `_exit` or `exec`.
    pub fn for_child(&self) -> Arc<Self> {
        let origin = Origin { pid: std::process::id(), ..self.origin.clone() };
        Self::of(self.config.clone(), self.place.clone(), origin, Some(self.session))
    }

    /// The most bytes of a packet. With the thread's name on top, events have the room that is documented.
    pub fn packet_bytes(&self) -> usize {
        (self.config.buffer_bytes / SLOTS as usize).next_multiple_of(8) + size_of::<ThreadName>()
    }

    /// A new stream, for the calling thread.
    pub fn new_owner(&self) -> Owner {
        let stream = self.next_stream.fetch_add(1, Relaxed);
        Owner {
            stream,
            pid: self.origin.pid,
            tid: os::thread_id().unwrap_or(stream as u32 + 1),
            name: os::thread_name(),
        }
    }

    /// Starts the thread that empties the rings, if one is needed and there is none yet.
    pub fn start_writer(self: &Arc<Self>) -> io::Result<()> {
        if !matches!(self.medium, Medium::Drained) || self.is_writer_tried.swap(true, Relaxed) {
            return Ok(());
        }
        let output = match &self.place {
            Place::Collector(endpoint) => Output::collector(endpoint),
            Place::Folder(root) if self.session == self.generation => Output::Folder(root.clone()),
            Place::Folder(root) => {
                let own = root.join(own_folder(&self.origin));
                std::fs::create_dir(&own)?;
                Output::Folder(own)
            }
            Place::Memory => return Ok(()),
        };
        *lock(&self.drain) = Some(Drain::new(output, self.config.format, &self.origin));
        let recording = Arc::downgrade(self);
        let write = move || {
            let mut looked = Instant::now();
            std::thread::park_timeout(FLUSH);
            while recording.upgrade().is_some_and(|recording| recording.flush()) {
                if looked.elapsed() > LOOK_AROUND {
                    if is_last_thread() {
                        return;
                    }
                    looked = Instant::now();
                }
                std::thread::park_timeout(FLUSH);
            }
        };
        // The program's signals are for its own threads.
        let _signals = SignalsBlocked::new();
        let writer = std::thread::Builder::new().name("tracemill".into()).spawn(write)?;
        let _ = self.writer.set(writer.thread().clone());
        Ok(())
    }

    pub fn has_writer(&self) -> bool {
        self.writer.get().is_some()
    }

    pub fn wake_writer(&self) {
        if let Some(writer) = self.writer.get() {
            writer.unpark();
        }
    }

    /// Where events go straight to files, a class must be described before any of its events. Says whether all are.
    pub fn describe(&self) -> bool {
        match &self.medium {
            Medium::Flight(Some(folder)) | Medium::Tapes(folder) => self.note(folder.describe()).is_some(),
            _ => true,
        }
    }

    /// A thread has ended.
    pub fn forget_old_threads(&self) {
        let Medium::Flight(folder) = &self.medium else { return };
        for ring in self.rings.evict_orphans(KEPT_ORPHANS) {
            if let Some(directory) = folder.as_ref().and_then(|folder| folder.open().ok()) {
                (0..SLOTS).for_each(|slot| directory.remove_slot(ring.owner.stream, slot));
            }
        }
    }

    /// Empties the rings. Says whether there still is an output.
    pub fn flush(&self) -> bool {
        let mut drain = lock(&self.drain);
        drain.as_mut().map(|drain| self.empty(drain, Round::Usual)).is_some()
    }

    pub fn snapshot(&self, folder: &Path) -> Result<()> {
        if !matches!(self.medium, Medium::Flight(_)) {
            return Err(Error::usage("only a flight recorder has snapshots"));
        }
        let mut drain = Drain::new(Output::Folder(new_folder(folder)?), self.config.format, &self.origin);
        for ring in self.rings.all() {
            drain.copy(&ring);
        }
        drain.finish(self.unplaced.load(Relaxed)).failure.map_or(Ok(()), Err)
    }

    /// Writes what is left. Unless its events go straight to files, it is no longer the active one.
    pub fn finish(&self) -> Summary {
        let unplaced = self.unplaced.load(Relaxed) + self.deferred.load(Relaxed);
        let drain = lock(&self.drain).take();
        self.wake_writer();
        let summary = match drain {
            Some(mut drain) => {
                self.empty(&mut drain, Round::Last);
                drain.finish(unplaced)
            }
            None => {
                let dropped: u64 = self.rings.all().iter().map(|ring| ring.dropped.load(Acquire)).sum();
                Summary { dropped: dropped + unplaced, failure: None }
            }
        };
        let failure = lock(&self.failure).take();
        Summary { failure: summary.failure.or(failure.map(|error| self.explain(&error))), ..summary }
    }

    /// Keeps the first failure.
    pub fn note<T>(&self, result: io::Result<T>) -> Option<T> {
        result.map_err(|error| _ = lock(&self.failure).get_or_insert(error)).ok()
    }

    /// `session` is the parent's, after a fork.
    fn of(config: Config, place: Place, origin: Origin, session: Option<u64>) -> Arc<Self> {
        static GENERATIONS: AtomicU64 = AtomicU64::new(0);
        let generation = GENERATIONS.fetch_add(1, Relaxed) + 1;
        let is_child = session.is_some();
        let folder =
            |root, is_shared: bool| Folder::new(root, is_shared.then(|| own_folder(&origin)), config.format, &origin);
        let medium = match (&config.destination, &place) {
            (Destination::Rings(_), Place::Folder(root)) => Medium::Flight(Some(folder(root, is_child))),
            (Destination::Rings(_), _) => Medium::Flight(None),
            (Destination::Recorded(_), Place::Folder(root)) => Medium::Tapes(folder(root, true)),
            (_, Place::Folder(root)) if is_child && config.format != Format::Heph => Medium::Tapes(folder(root, true)),
            _ => Medium::Drained,
        };
        let for_this_process = |root: &PathBuf| if is_child { root.join(own_folder(&origin)) } else { root.clone() };
        Arc::new(Self {
            generation,
            session: session.unwrap_or(generation),
            medium,
            rings: RingSet::default(),
            unplaced: AtomicU64::new(0),
            deferred: AtomicU64::new(0),
            panic_folder: Mutex::new(config.panic_folder.as_ref().map(for_this_process)),
            place,
            origin,
            next_stream: AtomicU64::new(0),
            drain: Mutex::new(None),
            is_writer_tried: AtomicBool::new(false),
            writer: OnceLock::new(),
            failure: Mutex::new(None),
            config,
        })
    }

    fn empty(&self, drain: &mut Drain, round: Round) {
        IS_DRAINING.set(true);
        drain.empty(&self.rings, round);
        IS_DRAINING.set(false);
    }

    fn explain(&self, error: &io::Error) -> Error {
        match &self.place {
            _ if error.get_ref().is_some() => Error::new(error),
            Place::Folder(root) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Error::file(root, "a thread's file has another length than it was given")
                    .advise("Nothing else may change the files while the program runs.")
            }
            Place::Folder(root) => Error::file(root, format_args!("a thread's events cannot be written: {error}")),
            _ => Error::new(format_args!("a thread's buffer cannot be made: {error}")),
        }
    }
}

/// After `pthread_exit` in `main`, the process exits when its last thread ends. The first is counted until then.
fn is_last_thread() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.contains("\nState:\tZ") && status.contains("\nThreads:\t2\n")
}

/// The name of a process's folder, beside those of others.
fn own_folder(origin: &Origin) -> String {
    let name = origin.process_name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    format!("{name}-{}", origin.pid)
}
