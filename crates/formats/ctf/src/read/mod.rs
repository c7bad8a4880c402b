//! From a trace's folder to batches of events.
//!
//! `trace` opens the folder. `walk` finds a file's packets, from each one's head (`packet`) and LTTng's `index`, and
//! `shares` tells whose they are. `chain` joins a stream's files, `stream` cuts segments, and `reader` decodes a
//! segment, with `salvage` to judge what looks wrong in the `open_packet`. `packed` undoes compression and encryption,
//! and `cursors` keep the place in a trace that grows.

mod chain;
mod cursors;
mod index;
mod open_packet;
mod packed;
mod packet;
mod reader;
mod salvage;
mod shares;
mod stream;
pub mod trace;
mod walk;
