//! Records which binaries the process has and where, so that readers can name its functions.
//!
//! All are listed before a recording's first call, and again before a call once the loader has added or removed any. A
//! flight recorder's thread also lists them twice in each lap of its ring. Nothing here allocates.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::{PT_LOAD, PT_NOTE, dl_phdr_info};
use tracemill_tracer::Field;
use tracemill_tracer::FieldType::{Address, Str, U8, U64};
use tracemill_tracer::internal::{
    Entry, GENERATION, Role, SLOTS, SignalsBlocked, copy, is_flight_recorder, monotonic, packets_begun, record,
    unless_forking, unnoticed,
};

/// No library is loaded in fewer nanoseconds, so the loader need not be asked again within them.
const LOADING_TIME: u64 = 10_000;
const MAX_BUILD_ID: usize = 64;
const NT_GNU_BUILD_ID: u32 = 3;

static LIST: Entry = Entry::new("tracemill:binaries", Role::Event, &[]);
static BINARY: Entry =
    Entry::new("tracemill:binary", Role::Event, &[("baddr", Address), ("memsz", U64), ("is_pic", U8), ("path", Str)]);
static BUILD_ID: Entry = Entry::new("tracemill:build_id", Role::Event, &[("baddr", Address), ("build_id", Str)]);

/// The recording that has the last list, and how many loads and unloads there had been. They change only while the
/// loader's lock is held.
static LISTED_IN: AtomicU64 = AtomicU64::new(0);
static LISTED_CHANGES: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static KNOWN: Cell<Known> = const { Cell::new(Known::NOTHING) };
}

/// What a thread found when it last asked the loader.
#[derive(Clone, Copy)]
struct Known {
    generation: u64,
    time: u64,
    /// Where the program itself is, which never changes.
    program_start: usize,
    program_size: usize,
    /// In a flight recorder, the count of its packets at which it lists them again.
    due_at: Option<u64>,
}

/// One pass over the loader's binaries, of which the program is the first.
struct Visit {
    known: Known,
    is_listing: bool,
    is_first: bool,
}

/// Sees to it that the trace can tell which binary has this address.
#[inline(always)]
pub fn have_recorded(address: usize) {
    let known = KNOWN.get();
    let is_due = known.due_at.is_some_and(|due| packets_begun() >= Some(due));
    let is_covered =
        || address.wrapping_sub(known.program_start) < known.program_size || monotonic() - known.time < LOADING_TIME;
    if is_due || known.generation != GENERATION.load(Relaxed) || !is_covered() {
        ask_loader(known, is_due);
    }
}

#[inline(never)]
fn ask_loader(known: Known, is_due: bool) {
    let generation = GENERATION.load(Relaxed);
    let is_new = known.generation != generation;
    // Each thread's ring is overwritten at its own pace, so each needs a list.
    let laps = if is_new { is_flight_recorder() } else { known.due_at.is_some() };
    let known = Known { generation, time: monotonic(), ..known };
    let mut visit = Visit { known, is_listing: laps && (is_new || is_due), is_first: true };
    // A handler's call must not find the loader's lock half taken.
    let _signals = SignalsBlocked::new();
    // SAFETY: the callback takes its data for a `Visit`.
    let ask = || unsafe { libc::dl_iterate_phdr(Some(visit_binary), (&raw mut visit).cast()) };
    if unless_forking(|| unnoticed(ask)).is_none() {
        // The next call asks again.
        return;
    }
    if is_new || visit.is_listing {
        visit.known.due_at = laps.then(|| packets_begun().unwrap_or(0) + SLOTS / 2);
    }
    KNOWN.set(visit.known);
}

unsafe extern "C" fn visit_binary(binary: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
    // SAFETY: the loader gives a binary, and the pointer that it was given.
    let (binary, visit) = unsafe { (&*binary, &mut *visit.cast::<Visit>()) };
    // SAFETY: a binary has so many program headers.
    let headers = unsafe { std::slice::from_raw_parts(binary.dlpi_phdr, binary.dlpi_phnum.into()) };
    let loaded = || headers.iter().filter(|header| header.p_type == PT_LOAD);
    let bias = binary.dlpi_addr as usize;
    let first = loaded().map(|header| header.p_vaddr as usize).min().unwrap_or(0);
    let size = loaded().map(|header| (header.p_vaddr + header.p_memsz) as usize - first).max().unwrap_or(0);
    let start = bias.wrapping_add(first);

    let is_program = std::mem::take(&mut visit.is_first);
    if is_program {
        visit.known.program_start = start;
        visit.known.program_size = size;
        let changes = binary.dlpi_adds.wrapping_add(binary.dlpi_subs);
        visit.is_listing |= LISTED_CHANGES.swap(changes, Relaxed) != changes;
        visit.is_listing |= LISTED_IN.swap(visit.known.generation, Relaxed) != visit.known.generation;
        if !visit.is_listing {
            return 1;
        }
        record(&LIST, 0, |_, _| {});
    }
    // SAFETY: a binary's name is a string.
    let name = if is_program { c"/proc/self/exe" } else { unsafe { CStr::from_ptr(binary.dlpi_name) } };
    record_binary(name, start, size, bias != 0);
    for notes in headers.iter().filter(|header| header.p_type == PT_NOTE) {
        let is_loaded = loaded().any(|part| (part.p_vaddr..part.p_vaddr + part.p_memsz).contains(&notes.p_vaddr));
        let place = std::ptr::with_exposed_provenance(bias.wrapping_add(notes.p_vaddr as usize));
        // SAFETY: the notes are in a part that is loaded.
        let notes = is_loaded.then(|| unsafe { std::slice::from_raw_parts(place, notes.p_memsz as usize) });
        if let Some(id) = notes.and_then(build_id) {
            record_build_id(start, id);
        }
    }
    0
}

/// With its whole path, since it may have been loaded by a relative one.
fn record_binary(name: &CStr, start: usize, size: usize, is_relocated: bool) {
    let mut buffer = [0; libc::PATH_MAX as usize];
    // SAFETY: the name is a string, and the buffer has the size that the call asks for.
    let whole = unsafe { libc::realpath(name.as_ptr(), buffer.as_mut_ptr()) };
    // SAFETY: what is not null is a string in the buffer.
    let path = if whole.is_null() { name } else { unsafe { CStr::from_ptr(whole) } }.to_bytes_with_nul();
    record(&BINARY, start.size() + size.size() + is_relocated.size() + path.len(), |_, room| {
        start.put(room);
        size.put(room);
        is_relocated.put(room);
        copy(path, room);
    });
}

fn record_build_id(start: usize, id: &[u8]) {
    record(&BUILD_ID, start.size() + 2 * id.len() + 1, |_, room| {
        start.put(room);
        for digit in id.iter().flat_map(|byte| [byte >> 4, byte & 15]) {
            copy(&[b"0123456789abcdef"[usize::from(digit)]], room);
        }
        copy(&[0], room);
    });
}

/// Each note is the sizes of its name and its content, its type, and then those two, each filled up to four bytes.
fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    loop {
        let mut word = || Some(u32::from_ne_bytes(*notes.split_off(..4)?.first_chunk()?));
        let (name_size, size, ty) = (word()? as usize, word()? as usize, word()?);
        let name = notes.split_off(..name_size.next_multiple_of(4))?;
        let content = notes.split_off(..size.next_multiple_of(4))?;
        if ty == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return Some(&content[..size.min(MAX_BUILD_ID)]);
        }
    }
}

impl Known {
    const NOTHING: Self = Self { generation: 0, time: 0, program_start: 0, program_size: 0, due_at: None };
}
