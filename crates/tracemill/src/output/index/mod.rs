//! The index, by which any part of a trace can be drawn or analysed at once.
//!
//! The trace is the database. Indexing reads it once, and cuts the merged order into [`chapters`] of 130,000 or more
//! events. The analyses give each chapter's spans, stints and instants as [`items`], each in a lane of a row. The index
//! keeps a checkpoint for each chapter, and a [`summary`] of its items as [`piece`]s; each lane's pieces are a
//! [`series`]. Where a picture needs more than a piece tells, a [`replay`] of that chapter gives the very items again.
//!
//! An item belongs to the chapter in which the analyses gave it, which is where it ends or later. One that began in an
//! earlier chapter is late, and is never merged in a summary.

pub mod analyses;
pub mod build;
pub mod cache;
pub mod chapters;
mod contents;
pub mod facts;
mod filing;
pub mod item;
pub mod items;
pub mod lanes;
pub mod marks;
mod packing;
pub mod piece;
mod range;
pub mod replay;
pub mod seating;
pub mod series;
mod shortcut;
pub mod sketch;
mod states;
mod store;
mod summary;

pub use self::contents::Index;
pub use self::shortcut::{Shortcut, run_apart};
