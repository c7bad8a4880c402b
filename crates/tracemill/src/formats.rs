//! The formats that can be read. A new one is a line here.

use tracemill_core::Format;

/// CTF comes first: `--metadata` reads bare stream files with it.
pub const FORMATS: &[&dyn Format] =
    &[&tracemill_ctf::Ctf, &tracemill_xray::XRay, &tracemill_ovni::Ovni, &tracemill_heph::Heph];
