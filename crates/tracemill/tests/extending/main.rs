//! A format and an analysis that the library knows nothing of, and the rules on what may import what.

mod layers;
mod toy_analysis;
mod toy_format;
