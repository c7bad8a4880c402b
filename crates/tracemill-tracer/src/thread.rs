//! The hot path: from a call on any thread to bytes in that thread's buffer.
//!
//! No path through here allocates, so an event may come from a signal handler. A thread's times rise strictly, which
//! makes the time of a span's beginning its identity within the thread.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use tracemill_base::ByteOrder::Little;

use crate::buffer::Buffer;
use crate::clock::{self, Line};
use crate::deferred::{Deferred, MAX_EVENT};
use crate::exclusive::{Exclusive, with_local};
use crate::field::copy;
use crate::os::{self, ThreadExitHook};
use crate::packet::EVENT_HEAD;
use crate::recording::{GENERATION, Medium, Recording, active};
use crate::registry::{Entry, Tag};

/// A thread that records looks this often whether it has been renamed, in nanoseconds.
const NAME_INTERVAL: u64 = 20_000_000;

static EXIT_HOOK: OnceLock<ThreadExitHook> = OnceLock::new();

thread_local! {
    static LOCAL: Local = const { Local { writer: Exclusive::new(Writer::NONE), deferred: Deferred::new() } };
}

struct Local {
    writer: Exclusive<Writer>,
    deferred: Deferred,
}

struct Writer {
    /// That of the recording which the buffer is of.
    generation: u64,
    buffer: Buffer,
    line: Line,
    /// The time of the last event.
    last: u64,
    /// When the name was last looked at.
    named_at: u64,
    /// How many packets it has begun.
    packets: u64,
}

/// An event that cannot take the quick path.
#[derive(Clone, Copy)]
struct Request<'a> {
    /// `None` if its class cannot be described.
    tag: Option<Tag>,
    /// With its head.
    size: usize,
    fill: &'a dyn Fn(u64, &mut &mut [u8]),
}

/// Whether a session is recording. Test it to spare working out an event's fields.
#[inline(always)]
pub fn is_enabled() -> bool {
    GENERATION.load(Relaxed) != 0
}

/// Calls `work` out of line, which keeps the recording out of the way of a program that is not traced.
#[inline(always)]
pub fn if_enabled<T>(work: impl FnOnce() -> T) -> Option<T> {
    #[cold]
    fn unlikely() {}
    #[inline(never)]
    fn call<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    is_enabled().then(|| {
        unlikely();
        call(work)
    })
}

/// Records an event, or counts it as dropped, and gives its time. `fill` gets that time, and writes the `size` bytes of
/// the event's context and fields.
#[inline(always)]
pub fn record(class: &'static Entry, size: usize, fill: impl Fn(u64, &mut &mut [u8])) -> u64 {
    // Read first, so that the events of a handler that interrupts the writing have later times.
    let ticks = clock::ticks();
    let size = size.saturating_add(EVENT_HEAD);
    let written = with_local(
        &LOCAL,
        #[inline(always)]
        |local| {
            let tag = class.tag().filter(|_| local.deferred.is_empty())?;
            let time = local.writer.try_with(
                #[inline(always)]
                |writer| writer.write_quickly(tag, ticks, size, &fill),
            )?;
            if !local.deferred.is_empty() {
                write_deferred();
            }
            time
        },
    );
    written.unwrap_or_else(move || record_slowly(class, None, size, &fill))
}

/// The same for an event of an earlier time, unless the thread has a later one in this recording already.
#[cfg(feature = "tracing")]
pub fn record_at(time: u64, class: &'static Entry, size: usize, fill: impl Fn(u64, &mut &mut [u8])) -> u64 {
    record_slowly(class, Some(time), size + EVENT_HEAD, &fill)
}

/// Lists a class, and has it described. `None` if its events cannot be written now.
pub fn register(class: &'static Entry) -> Option<Tag> {
    class.tag().or_else(|| class.register(|| active().is_none_or(|recording| recording.describe())))
}

/// Comes before the process's first event.
pub fn watch_exits() {
    EXIT_HOOK.get_or_init(|| ThreadExitHook::new(thread_ends));
}

/// Gives the calling thread's last packet the name that the thread has now.
pub fn refresh_name() {
    LOCAL.with(|local| local.writer.try_with(|writer| writer.refresh_name()));
}

/// How many packets the calling thread has begun, unless it is within an event.
#[inline]
pub fn packets_begun() -> Option<u64> {
    LOCAL.with(|local| local.writer.try_with(|writer| writer.packets))
}

/// A handler that leaves an event by `siglongjmp` or `exit` strands its thread's later ones. With no drain to count
/// them, they get a stream of their own that shows the loss.
pub fn show_stranded(recording: &Recording) {
    if matches!(recording.medium, Medium::Drained) || recording.deferred.load(Relaxed) == 0 {
        return;
    }
    let mut buffer = Buffer::new(recording, clock::monotonic());
    // Loss is the rise of a count from one packet to the next.
    for _ in 0..2 {
        buffer.advance(recording, clock::monotonic(), EVENT_HEAD);
    }
    buffer.count_dropped(recording, recording.deferred.swap(0, Relaxed));
    buffer.advance(recording, clock::monotonic(), EVENT_HEAD);
}

impl Writer {
    const NONE: Self = Self { generation: 0, buffer: Buffer::NONE, line: Line::NONE, last: 0, named_at: 0, packets: 0 };

    #[inline(always)]
    fn write_quickly(&mut self, tag: Tag, ticks: u64, size: usize, fill: &impl Fn(u64, &mut &mut [u8])) -> Option<u64> {
        let time = self.line.nanos(ticks)?.max(self.last + 1);
        if !self.is_ready_for(size) {
            return None;
        }
        self.last = time;
        self.buffer.write(
            time,
            size,
            #[inline(always)]
            |room| put_event(room, tag, time, fill),
        );
        Some(time)
    }

    #[inline(always)]
    fn is_ready_for(&self, size: usize) -> bool {
        self.generation == GENERATION.load(Relaxed) && self.buffer.has_room(size)
    }

    fn now(&mut self) -> u64 {
        let (time, line) = clock::now();
        self.line = line;
        if time >= self.named_at + NAME_INTERVAL {
            self.named_at = time;
            self.refresh_name();
        }
        time
    }

    fn write_slowly(&mut self, request: Request<'_>, time: u64) -> u64 {
        // Looking for the recording takes a lock, which a new line of the clock alone does not need.
        let is_ready = request.tag.is_some() && self.is_ready_for(request.size);
        let recording = if is_ready { None } else { active() };
        if let Some(recording) = &recording {
            self.join(recording, time);
        }
        let time = time.max(self.last + 1);
        self.last = time;
        let has_room = is_ready || recording.is_some_and(|recording| self.make_room(&recording, request, time));
        if let Some(tag) = request.tag.filter(|_| has_room) {
            self.buffer.write(time, request.size, |room| put_event(room, tag, time, request.fill));
        }
        time
    }

    /// Has the buffer be one of this recording.
    fn join(&mut self, recording: &std::sync::Arc<Recording>, time: u64) {
        if self.generation != recording.generation {
            // Only a forked child has none yet.
            recording.note(recording.start_writer());
            self.generation = recording.generation;
            self.buffer = Buffer::new(recording, time);
            self.last = 0;
            if let Some(hook) = EXIT_HOOK.get() {
                hook.arm();
            }
        }
    }

    /// Says whether there is room. If not, the event is counted as dropped.
    fn make_room(&mut self, recording: &Recording, request: Request<'_>, time: u64) -> bool {
        if request.tag.is_some() && self.buffer.has_room(request.size) {
            return true;
        }
        let has_room = request.tag.is_some() && self.buffer.advance(recording, time, request.size);
        if has_room {
            self.packets += 1;
        } else {
            self.buffer.count_dropped(recording, 1);
        }
        has_room
    }

    fn write_deferred(&mut self, deferred: &Deferred) {
        let mut count = 0;
        let dropped = deferred.take(|event| {
            let tag = Tag(Little.read::<4>(event, 0) | u64::from(event[EVENT_HEAD - 1]) << 32);
            let fill = |_, room: &mut &mut [u8]| copy(&event[EVENT_HEAD..], room);
            self.write_slowly(Request { tag: Some(tag), size: event.len(), fill: &fill }, Little.read::<8>(event, 4));
            count += 1;
        });
        let Some(recording) = active() else { return };
        let _ = recording.deferred.fetch_update(Relaxed, Relaxed, |all| Some(all.saturating_sub(count + dropped)));
        if dropped > 0 {
            self.join(&recording, clock::monotonic());
            self.buffer.count_dropped(&recording, dropped);
            self.buffer.seal();
        }
    }

    /// After a fork, the buffer of an earlier generation is the parent's.
    fn refresh_name(&self) {
        if self.generation == GENERATION.load(Relaxed) {
            self.buffer.refresh_thread_name();
        }
    }
}

#[inline(always)]
fn put_event(mut room: &mut [u8], tag: Tag, time: u64, fill: &(impl Fn(u64, &mut &mut [u8]) + ?Sized)) {
    copy(&tag.id().to_le_bytes(), &mut room);
    copy(&time.to_le_bytes(), &mut room);
    copy(&[tag.kind()], &mut room);
    fill(time, &mut room);
}

/// The time is now, unless one is given.
#[cold]
#[inline(never)]
fn record_slowly(class: &'static Entry, time: Option<u64>, size: usize, fill: &dyn Fn(u64, &mut &mut [u8])) -> u64 {
    os::unnoticed(|| {
        let request = Request { tag: register(class), size, fill };
        write_deferred();
        let write = |writer: &mut Writer| {
            let time = time.unwrap_or_else(|| writer.now());
            writer.write_slowly(request, time)
        };
        let time = LOCAL.with(|local| local.writer.try_with(write).unwrap_or_else(|| defer(&local.deferred, request)));
        write_deferred();
        time
    })
}

#[inline(never)]
fn defer(deferred: &Deferred, request: Request<'_>) -> u64 {
    let (time, _) = clock::now();
    let mut bytes = [0; MAX_EVENT];
    let event = request.tag.zip(bytes.get_mut(..request.size)).map(|(tag, room)| {
        put_event(room, tag, time, request.fill);
        &*room
    });
    deferred.push(event);
    // Should the handler never return, the event counts as dropped.
    if let Some(recording) = active() {
        recording.deferred.fetch_add(1, Relaxed);
    }
    time
}

/// Does nothing within an event.
#[cold]
#[inline(never)]
fn write_deferred() {
    LOCAL.with(|Local { writer, deferred }| {
        let write = |writer: &mut Writer| os::unnoticed(|| writer.write_deferred(deferred));
        while !deferred.is_empty() && writer.try_with(write).is_some() {}
    });
}

extern "C" fn thread_ends(_: *mut c_void) {
    refresh_name();
    LOCAL.with(|local| local.writer.try_with(|writer| *writer = Writer::NONE));
    if let Some(recording) = active() {
        recording.forget_old_threads();
    }
}
