//! An event class as compiled for one scan.

use tracemill_core::ClassId;

use super::part::PackedPart;
use crate::compile::group::Group;
use crate::compile::load::RUN_BYTES;
use crate::compile::plan::{Run, Step, Steps};
use crate::compile::schema::FastHeader;

/// The runs among this many of a class's steps are read four fields at a time.
const GATHERED_STEPS: usize = 32;

/// All of an event but its header.
pub struct Body {
    pub class: ClassId,
    pub wanted: bool,
    pub first: Run,
    /// The first run's slots, for the quick loop.
    pub group: Group,
    pub further_groups: Box<[Group]>,
    pub rest: Steps,
    /// After the usual header: the bytes from the event's start to its first run's, and to the next event's. The
    /// latter is `usize::MAX` unless both are the same for every event.
    pub offset: usize,
    pub stride: usize,
    /// The same steps, if they and the usual header keep to whole bytes.
    pub parts: Option<Box<[PackedPart]>>,
}

impl Body {
    pub fn new(class: ClassId, wanted: bool, mut steps: Vec<Step>, header: Option<&FastHeader>) -> Self {
        let is_packed =
            |header: &&FastHeader| header.mask == 7 && header.bits.is_multiple_of(8) && header.gap.is_none();
        let parts = header.filter(is_packed).and_then(|_| PackedPart::all(&steps));
        let first = if let Some(Step::Run(run)) = steps.first_mut() { Some(std::mem::take(run)) } else { None };
        let mut rest = steps.split_off(first.is_some().into());
        let first = first.unwrap_or_default();
        for step in rest.iter_mut().take(GATHERED_STEPS) {
            if let Step::Run(run) = step {
                run.groups = Group::all(&run.loads, &run.extras);
            }
        }
        let mut groups = Group::all(&first.loads, &first.extras);
        let (offset, stride) = header
            .filter(|header| rest.is_empty() && header.gap.is_none() && first.mask <= header.mask)
            .map(|header| ((header.bits + first.mask) & !first.mask, header.mask))
            .map(|(start, mask)| ((start / 8) as usize, (((start + first.bits + mask) & !mask) / 8) as usize))
            .filter(|&(offset, stride)| offset < RUN_BYTES && stride > 0)
            .unwrap_or((0, usize::MAX));
        Self {
            class,
            wanted,
            first,
            group: groups.remove(0),
            further_groups: groups.into(),
            rest: rest.into(),
            offset,
            stride,
            parts,
        }
    }
}
