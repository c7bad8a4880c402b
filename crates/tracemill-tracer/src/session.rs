//! A recording, from its start to its finish.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::thread::{JoinHandle, Thread};
use std::time::{Duration, Instant, SystemTime};

use tracemill_core::{Error, Result};

use crate::clock::nanos;
use crate::config::{Config, Destination, Format};
use crate::drain::{Drain, Round};
use crate::lock::lock;
use crate::output::{Description, Output, Owner, PacketHead, Times, new_folder};
use crate::ring::{Producer, Ring, SLOTS};
use crate::ring_set::RingSet;
use crate::summary::Summary;

/// How often the rings are emptied when none has filled a slot.
const FLUSH: Duration = Duration::from_millis(50);
/// How many ended threads a flight recorder remembers.
const KEPT_ORPHANS: usize = 64;

/// The number of the session that is recording, or zero.
pub static GENERATION: AtomicU64 = AtomicU64::new(0);

static ACTIVE: Mutex<Option<Arc<Shared>>> = Mutex::new(None);

/// A recording in progress. Dropping it finishes it.
#[must_use = "recording stops when this is dropped"]
pub struct Session {
    shared: Arc<Shared>,
    writer: Option<JoinHandle<()>>,
}

pub struct Shared {
    pub config: Config,
    pub generation: u64,
    /// The Unix time at which the clock is zero, in nanoseconds.
    pub epoch: u64,
    pub ring_set: RingSet,
    next_ring: AtomicU64,
    description: Mutex<Description>,
    drain: Mutex<Option<Drain>>,
    writer: OnceLock<Thread>,
    failure: Mutex<Option<Error>>,
    panic_folder: Mutex<Option<PathBuf>>,
}

pub fn active() -> Option<Arc<Shared>> {
    lock(&ACTIVE).clone()
}

impl Config {
    /// Starts recording. A process has one session at a time.
    pub fn start(self) -> Result<Session> {
        Session::start(self)
    }
}

impl Session {
    fn start(config: Config) -> Result<Self> {
        static SESSIONS: AtomicU64 = AtomicU64::new(0);
        let mut slot = lock(&ACTIVE);
        let epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let origin = Instant::now();
        let description = || Description::new(config.format, epoch);
        let output = match &config.destination {
            _ if slot.is_some() => return Err(Error::usage("a session is recording already")),
            Destination::Rings(Some(_)) if config.format == Format::Heph => {
                return Err(Error::usage("a flight recorder in files is CTF"));
            }
            Destination::Rings(Some(folder)) => {
                new_folder(folder)?;
                None
            }
            Destination::Rings(None) => None,
            _ if config.panic_folder.is_some() => return Err(Error::usage("only a flight recorder has snapshots")),
            Destination::Folder(folder) => Some(Output::folder(folder)?),
            Destination::Collector(url) => Some(Output::collector(url)?),
        };
        let generation = SESSIONS.fetch_add(1, Relaxed) + 1;
        let shared = Arc::new(Shared {
            generation,
            epoch,
            ring_set: RingSet::new(origin),
            next_ring: AtomicU64::new(0),
            drain: Mutex::new(output.map(|output| Drain::new(output, description()))),
            description: Mutex::new(description()),
            writer: OnceLock::new(),
            failure: Mutex::new(None),
            panic_folder: Mutex::new(config.panic_folder.clone()),
            config,
        });
        let own = shared.clone();
        let write = move || {
            std::thread::park_timeout(FLUSH);
            while own.drain(Round::Usual) {
                std::thread::park_timeout(FLUSH);
            }
        };
        let writer = (!shared.is_flight_recorder())
            .then(|| std::thread::Builder::new().name("tracemill".into()).spawn(write))
            .transpose()?;
        if let Some(writer) = &writer {
            let _ = shared.writer.set(writer.thread().clone());
        }
        if shared.config.panic_folder.is_some() {
            watch_panics();
        }
        *slot = Some(shared.clone());
        shared.declare();
        GENERATION.store(generation, SeqCst);
        Ok(Self { shared, writer })
    }

    /// Writes or sends all events so far. They are otherwise written within 50 ms.
    pub fn flush(&self) {
        self.shared.drain(Round::Usual);
    }

    /// Writes a flight recorder's events to a new or empty folder. Recording goes on.
    pub fn snapshot(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.shared.snapshot(folder.as_ref())
    }

    /// Stops recording, and writes what is left.
    pub fn finish(mut self) -> Summary {
        self.stop()
    }

    fn stop(&mut self) -> Summary {
        if lock(&ACTIVE).take_if(|active| Arc::ptr_eq(active, &self.shared)).is_some() {
            let _ = GENERATION.compare_exchange(self.shared.generation, 0, SeqCst, SeqCst);
        }
        self.shared.drain(Round::Last);
        let drained = lock(&self.shared.drain).take().map(Drain::finish);
        self.shared.wake();
        if let Some(writer) = self.writer.take() {
            let _ = writer.join();
        }
        let dropped = || {
            lock(&self.shared.ring_set.rings).iter().map(|ring| ring.dropped.load(Acquire)).sum::<u64>()
                + self.shared.ring_set.unplaced.load(Relaxed)
        };
        let summary = drained.unwrap_or_else(|| Summary { dropped: dropped(), failure: None });
        Summary { failure: summary.failure.or(lock(&self.shared.failure).take()), ..summary }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    pub fn is_flight_recorder(&self) -> bool {
        matches!(self.config.destination, Destination::Rings(_))
    }

    pub fn wake(&self) {
        if let Some(writer) = self.writer.get() {
            writer.unpark();
        }
    }

    /// A flight recorder in files must describe a class before any of its events is there.
    pub fn declare(&self) {
        if let Destination::Rings(Some(folder)) = &self.config.destination {
            let mut description = lock(&self.description);
            description.update();
            self.note(Output::Folder(folder.clone()).metadata(description.metadata()));
        }
    }

    pub fn add_ring(&self) -> Option<Producer> {
        let number = self.next_ring.fetch_add(1, Relaxed);
        let size = (self.config.buffer_bytes / SLOTS as usize).next_multiple_of(8);
        #[cfg(target_os = "linux")]
        let tid = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        #[cfg(not(target_os = "linux"))]
        let tid = number as u32 + 1;
        let files = match &self.config.destination {
            Destination::Rings(Some(folder)) => {
                (0..SLOTS).map(|slot| folder.join(format!("thread_{number}_{slot}"))).collect()
            }
            _ => Vec::new(),
        };
        let now = nanos(&self.ring_set.origin);
        let head = |slot| {
            lock(&self.description).head(&PacketHead {
                owner: Owner { stream: number, tid },
                times: Times::at(now + slot - SLOTS),
                event_bytes: 0,
                total_bytes: size,
                sequence: slot,
                discarded: 0,
            })
        };
        let producer = Ring::create(size, tid, number, files, head);
        let producer =
            self.note(producer.map_err(|error| Error::new(format_args!("a thread's buffer cannot be made: {error}"))))?;
        let mut rings = lock(&self.ring_set.rings);
        rings.push(producer.ring.clone());
        let orphans = || rings.iter().enumerate().filter(|(_, ring)| ring.is_orphan.load(Acquire));
        if let Some((oldest, _)) =
            orphans().next().filter(|_| self.is_flight_recorder() && orphans().count() > KEPT_ORPHANS)
        {
            for file in rings.remove(oldest).files.iter() {
                let _ = std::fs::remove_file(file);
            }
        }
        Some(producer)
    }

    /// Says whether there still is an output.
    fn drain(&self, round: Round) -> bool {
        let mut drain = lock(&self.drain);
        let Some(drain) = drain.as_mut() else { return false };
        drain.empty(&self.ring_set, round);
        true
    }

    fn snapshot(&self, folder: &Path) -> Result<()> {
        if !self.is_flight_recorder() {
            return Err(Error::usage("only a flight recorder has snapshots"));
        }
        let mut drain = Drain::new(Output::folder(folder)?, Description::new(self.config.format, self.epoch));
        drain.copy(&self.ring_set);
        drain.finish().failure.map_or(Ok(()), Err)
    }

    fn note<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| _ = lock(&self.failure).get_or_insert(error)).ok()
    }
}

fn watch_panics() {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        let before = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if let Some(session) = active()
                && let Some(folder) = lock(&session.panic_folder).take()
            {
                session.note(session.snapshot(&folder));
            }
            before(panic);
        }));
    });
}
