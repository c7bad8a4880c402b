//! From a trace's folder to batches of events.
//!
//! `trace` opens the folder. `walk` finds a file's packets, from each one's head (`packet`) and LTTng's `index`, and
//! `shares` tells whose they are. `chain` joins a stream's files, `stream` cuts segments, and `reader` decodes a
//! segment, with `salvage` to judge what looks wrong.

mod chain;
mod index;
pub mod packet;
mod reader;
mod salvage;
mod shares;
mod stream;
pub mod trace;
mod walk;
