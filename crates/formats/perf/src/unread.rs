//! What a recording has and is not read, so that the user is told.

use std::collections::BTreeSet;
use std::path::Path;

use tracemill_core::Note;
use tracemill_core::text::counted;

use crate::attribute::part;
use crate::description::Description;
use crate::record::{AUXTRACE, CALLCHAIN_DEFERRED, COMPRESSED2, STAT, THROTTLE};

const FRAME_POINTERS: &str = "For call chains in programs, build them with -fno-omit-frame-pointer and record with -g.";

#[derive(Default)]
pub struct Unread {
    types: BTreeSet<u32>,
    throttlings: u64,
    pub has_switches_without_cpu: bool,
}

impl Unread {
    /// A record of this type was passed over.
    pub fn add(&mut self, ty: u32) {
        self.throttlings += u64::from(ty == THROTTLE);
        self.types.insert(ty);
    }

    pub fn warnings(&self, path: &Path, description: &Description) -> Vec<Note> {
        let sampled = description.attributes.iter().filter(|attribute| !attribute.is_dummy());
        let parts = sampled.fold(0, |parts, attribute| parts | attribute.parts);
        let has = |wanted| parts & wanted != 0;
        let met = |ty| self.types.contains(&ty);
        let unread = [
            (
                met(AUXTRACE) || has(part::AUX),
                "AUX data, such as Intel PT's, is",
                "`perf inject --itrace` makes samples of it.",
            ),
            (has(part::STACK_USER), "the stack dumps of `--call-graph dwarf` are", FRAME_POINTERS),
            (has(part::BRANCH_STACK), "branch stacks, as of `--call-graph lbr`, are", ""),
            (
                has(part::REGS_INTR) || (has(part::REGS_USER) && !has(part::STACK_USER)),
                "the samples' registers are",
                "",
            ),
            (met(CALLCHAIN_DEFERRED), "deferred call chains are", FRAME_POINTERS),
            (met(STAT), "the counts of `perf stat record` are", ""),
            (
                self.has_switches_without_cpu,
                "switch records that do not name their CPU are",
                "Record with --sample-cpu.",
            ),
        ];
        let warning = |(_, what, advice)| Note::warning(path, format_args!("{what} not read")).advise(advice);
        let mut notes: Vec<_> = unread.into_iter().filter(|(is_there, ..)| *is_there).map(warning).collect();
        let unknown =
            self.types.iter().filter(|&&ty| (CALLCHAIN_DEFERRED + 1..64).contains(&ty) || ty > COMPRESSED2 + 1);
        notes.extend(
            unknown.map(|ty| Note::warning(path, format_args!("records of the unknown type {ty} are not read"))),
        );
        if self.throttlings > 0 {
            let reason = format!(
                "the kernel paused the sampling {}, so busy code has too few samples",
                counted(self.throttlings, "time")
            );
            notes.push(Note::warning(path, reason).advise("Record with a lower -F."));
        }
        notes
    }
}
