//! Starting and finishing. C has no handle, so the process's session is kept here.

use std::ffi::{OsStr, c_char, c_int, c_uint};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tracemill_tracer::{Config, Format, Session, WhenFull};

use crate::status::{Failure, NOT_STARTED, code_of, required};

const TO_FOLDER: c_int = 1;
const TO_COLLECTOR: c_int = 2;
const FLIGHT_RECORDER: c_int = 3;

const CTF2: c_uint = 1;
const HEPH: c_uint = 2;
const BLOCK: c_uint = 4;

/// The session's number, or zero. Unlike a lock, it is sound whenever the process forks.
static SESSION: AtomicU64 = AtomicU64::new(0);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tracemill_start(
    destination: c_int,
    place: *const c_char,
    flags: c_uint,
    buffer_bytes: usize,
) -> c_int {
    code_of(|| {
        // SAFETY: it is null or a string.
        let text = || unsafe { required(place, "the place") };
        let path = || text().map(|text| OsStr::from_bytes(text.to_bytes()));
        let mut config = match destination {
            TO_FOLDER => Config::folder(path()?),
            TO_COLLECTOR => Config::collector(text()?.to_string_lossy()),
            FLIGHT_RECORDER if place.is_null() => Config::flight_recorder(),
            FLIGHT_RECORDER => Config::flight_recorder_in(path()?),
            _ => return Err(Failure::invalid(format!("{destination} is no destination"))),
        };
        config = config.format(match flags & !BLOCK {
            0 => Format::Ctf1,
            CTF2 => Format::Ctf2,
            HEPH => Format::Heph,
            _ => return Err(Failure::invalid(format!("the flags {flags:#x} are unknown, or name two formats"))),
        });
        if flags & BLOCK != 0 {
            config = config.when_full(WhenFull::Block);
        }
        if buffer_bytes != 0 {
            config = config.buffer_bytes(buffer_bytes);
        }
        SESSION.store(config.start()?.into_number(), SeqCst);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tracemill_flush() -> c_int {
    code_of(|| session(SESSION.load(SeqCst)).map(|session| session.flush()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tracemill_snapshot(folder: *const c_char) -> c_int {
    code_of(|| {
        // SAFETY: it is null or a string.
        let folder = unsafe { required(folder, "the folder") }?;
        Ok(session(SESSION.load(SeqCst))?.snapshot(OsStr::from_bytes(folder.to_bytes()))?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tracemill_finish(dropped: *mut u64) -> c_int {
    code_of(|| {
        let summary = ManuallyDrop::into_inner(session(SESSION.swap(0, SeqCst))?).finish();
        // SAFETY: it is null, or may be written.
        if let Some(dropped) = unsafe { dropped.as_mut() } {
            *dropped = summary.dropped;
        }
        summary.failure.map_or(Ok(()), |error| Err(error.into()))
    })
}

fn session(number: u64) -> Result<ManuallyDrop<Session>, Failure> {
    let session = (number != 0).then(|| ManuallyDrop::new(Session::from_number(number)));
    session.ok_or_else(|| Failure { code: NOT_STARTED, message: "no session has been started".into() })
}
