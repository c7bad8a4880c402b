//! Records typed events and spans from a Rust program, as CTF or Heph, with no daemon.
//!
//! Declare events with [`event!`] and spans with [`span!`], or at run time with [`Class`]. They cost a load and a
//! branch until a [`Config`] starts a [`Session`]. Each thread then writes to a ring of its own, with no lock and no
//! allocation, and a background thread moves the rings to a folder or a collector. A flight recorder keeps only the
//! newest events instead.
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

mod class;
mod clock;
mod config;
mod drain;
mod field;
#[cfg(feature = "tracing")]
mod layer;
mod lock;
mod output;
mod registry;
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
#[doc(hidden)]
pub use thread::if_enabled as __if_enabled;
pub use thread::is_enabled;
pub use tracemill_core::{Error, Result};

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
            $crate::__record!(event, $name, $($field: $ty),*);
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
            $crate::SpanGuard::of($crate::__record!(span, $name, $($field: $ty),*))
        }
    )+};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __record {
    ($kind:ident, $name:ident, $($field:ident: $ty:ty),*) => {
        $crate::__if_enabled(move || {
            static CLASS: ::std::sync::OnceLock<$crate::Class> = ::std::sync::OnceLock::new();
            let class = *CLASS.get_or_init(|| $crate::Class::$kind(stringify!($name), &[$((stringify!($field), <$ty as $crate::Field>::TYPE)),*]));
            class.write(0 $(+ $crate::Field::size(&$field))*, |_room| { $($crate::Field::put(&$field, _room);)* });
            class
        })
    };
}
