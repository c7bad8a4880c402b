//! What a recording says of itself, in CTF 1.8 or CTF 2. Writing it allocates nothing.

mod ctf2;
mod names;
mod origin;
mod tsdl;

use std::fmt::{self, Write};

pub use self::origin::Origin;
use crate::config::Format;

/// Describes the packets, and the first `classes` of the registry.
pub fn write(out: &mut dyn Write, format: Format, origin: &Origin, classes: usize) -> fmt::Result {
    let entries = crate::registry::all().take(classes);
    if format == Format::Ctf2 { ctf2::write(out, origin, entries) } else { tsdl::write(out, origin, entries) }
}
