//! The one way to name a value of an event: in `--where`, `--group-by`, `--span`, `--thread`, `--switch`, the tables'
//! keys and the library's field handles. A [`FieldPath`] is the name, and an [`Access`] is its meaning for one class.

mod access;
mod handle;
pub mod path;

pub use self::access::{Access, KEYS, OwnedThreadFacts, THREAD_KEYS, ThreadFacts, descend};
pub use self::handle::Field;
pub use self::path::FieldPath;
