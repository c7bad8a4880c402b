//! What events mean.
//!
//! The [`Driver`](driver::Driver) gives each event to the [`system`] model, which tells the thread that it ran in, and
//! then to an [`Analysis`](step::Analysis), such as [`spans`]. That gives spans, states, counters and flows on
//! [`tracks`] to some [`Results`](results::Results), which is an output. What a tracer's event names stand for is in
//! [`producers`]; the contexts in which tracers record a thread are the system model's.

pub mod activity;
pub mod calls;
pub mod checkpoint;
pub mod clocks;
pub mod counters;
pub mod dense;
pub mod driver;
pub mod findings;
pub mod gate;
pub mod interner;
pub mod kind;
pub mod meaning;
pub mod names;
pub mod naming;
pub mod ovni;
pub mod producers;
pub mod results;
pub mod ros;
pub mod run;
#[cfg(test)]
pub mod scenario;
pub mod scene;
pub mod schedule;
pub mod spans;
pub mod states;
pub mod step;
pub mod subjects;
pub mod symbols;
pub mod system;
pub mod tracks;
