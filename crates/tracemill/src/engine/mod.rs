//! Finds, opens, selects and merges traces.

pub mod archive;
pub mod discover;
pub mod follow;
pub mod options;
pub mod outcome;
pub mod scan;
pub mod select;
pub mod temporary;
pub mod trace;
pub mod zone;
