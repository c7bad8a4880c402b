//! Records typed events and spans from a Rust program, as CTF or Heph, with no daemon.
//!
//! Declare events with [`event!`], spans with [`span!`] and counters with [`counter!`], or any at run time with
//! [`Class`]. They cost a load and a branch until a [`Config`] starts a [`Session`]. Each thread then writes to a ring of
//! its own, and a background thread moves the rings to a folder or a collector. A flight recorder keeps only the newest
//! events instead. For async code, use the `tracing` crate with `Layer`.
//!
//! Recording an event allocates nothing, and is safe in a signal handler. `docs/recording.md` tells of forks and exits.
//!
//! ```
//! use tracemill_tracer::{Config, event, span};
//!
//! event!(fn cache_miss(key: &str, bytes: u64));
//! span!(fn request(id: u32));
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = scratch.path().join("trace");
//! let session = Config::folder(&folder).start()?;
//! {
//!     let _span = request(7);
//!     cache_miss("user:7", 512);
//! }
//! assert_eq!(session.finish().dropped, 0);
//! # assert_eq!(tracemill::Trace::open(&folder)?.check()?.events, 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(missing_docs)]

mod buffer;
// Parts of this, the clock, the registry and the ring are reachable through `internal`.
#[allow(missing_docs)]
mod class;
#[allow(missing_docs)]
mod clock;
mod config;
mod deferred;
mod drain;
mod exclusive;
mod field;
mod folder;
mod forks;
#[cfg(feature = "tracing")]
mod layer;
mod lock;
mod mapped;
mod memory;
mod metadata;
mod os;
mod packet;
mod pen;
mod process;
mod recording;
#[allow(missing_docs)]
mod registry;
#[allow(missing_docs)]
mod ring;
mod ring_set;
mod session;
mod summary;
mod thread;

pub use class::{Class, SpanGuard};
pub use config::{Config, Format, WhenFull};
pub use field::{Field, FieldType, Value};
#[cfg(feature = "tracing")]
pub use layer::Layer;
pub use session::Session;
pub use summary::Summary;
pub use thread::is_enabled;
pub use tracemill_base::{Error, Result};

#[doc(hidden)]
#[allow(missing_docs)]
pub mod internal;

/// Declares functions that each record an event with their name and arguments.
///
/// ```
/// tracemill_tracer::event!(pub fn tick(sequence: u32, load: f64));
/// tick(1, 0.5);
/// ```
#[macro_export]
macro_rules! event {
    ($($(#[$meta:meta])* $vis:vis fn $name:ident($($field:ident: $ty:ty),* $(,)?));+ $(;)?) => {$(
        $(#[$meta])*
        #[inline]
        $vis fn $name($($field: $ty),*) {
            $crate::__record!(Event, write, $name, $($field: $ty),*);
        }
    )+};
}

/// Declares functions that each begin a span with their name and arguments. It ends when their guard is dropped.
///
/// ```
/// tracemill_tracer::span!(pub fn parse(path: &str));
/// let _span = parse("main.rs");
/// ```
#[macro_export]
macro_rules! span {
    ($($(#[$meta:meta])* $vis:vis fn $name:ident($($field:ident: $ty:ty),* $(,)?));+ $(;)?) => {$(
        $(#[$meta])*
        #[inline]
        $vis fn $name($($field: $ty),*) -> $crate::SpanGuard {
            $crate::SpanGuard::of($crate::__record!(Begin, begin, $name, $($field: $ty),*))
        }
    )+};
}

/// Declares functions that each record the values of counters, which timelines plot. A series is named after its
/// function, and if that has several numbers also after its argument.
///
/// ```
/// tracemill_tracer::counter!(pub fn queue_depth(jobs: u32));
/// queue_depth(3);
/// ```
#[macro_export]
macro_rules! counter {
    ($($(#[$meta:meta])* $vis:vis fn $name:ident($($field:ident: $ty:ty),+ $(,)?));+ $(;)?) => {$(
        $(#[$meta])*
        #[inline]
        $vis fn $name($($field: $ty),+) {
            $crate::__record!(Counter, write, $name, $($field: $ty),+);
        }
    )+};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __record {
    ($role:ident, $method:ident, $name:ident, $($field:ident: $ty:ty),*) => {
        $crate::internal::if_enabled(move || {
            const FIELDS: &[(&str, $crate::FieldType)] = &[$((stringify!($field), <$ty as $crate::Field>::TYPE)),*];
            static FIRST: $crate::internal::Entry =
                $crate::internal::Entry::new(stringify!($name), $crate::internal::Role::$role, FIELDS);
            static END: $crate::internal::Entry =
                $crate::internal::Entry::new(stringify!($name), $crate::internal::Role::End, &[]);
            static CROSSING_END: $crate::internal::Entry =
                $crate::internal::Entry::new(stringify!($name), $crate::internal::Role::CrossingEnd, &[]);
            const ENTRIES: &$crate::internal::Entries =
                &$crate::internal::Entries { first: &FIRST, end: &END, crossing_end: &CROSSING_END };
            let class = $crate::Class::of(ENTRIES);
            class.$method(0 $(+ $crate::Field::size(&$field))*, move |_room| { $($crate::Field::put(&$field, _room);)* })
        })
    };
}
