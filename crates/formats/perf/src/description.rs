//! What a recording says of itself. In a file the header has it, and in a pipe the first records.

use std::io;

use foldhash::HashMap;
use tracemill_core::text::grouped;
use tracemill_core::{ByteOrder, Nanos};
use tracemill_tracefs::{TracingData, invalid};

use crate::attribute::{Attribute, Places};

const MAX_ATTRIBUTES: usize = 1 << 16;
/// The kernel gives out ids in turn, so most are near the first.
const NEAR_IDS: u64 = 1 << 20;
const MAX_CPUS: u32 = 8192;

#[derive(Default)]
pub struct Description {
    pub order: ByteOrder,
    pub attributes: Vec<Attribute>,
    pub tracing: Option<TracingData>,
    /// Entries of the trace's environment.
    pub machine: Vec<(&'static str, String)>,
    /// By the paths of binaries.
    pub build_ids: HashMap<Vec<u8>, Vec<u8>>,
    /// The time of the recording's clock at the Unix epoch.
    pub unix_zero: Option<Nanos>,
    /// Whether there are further files of records beside it.
    pub is_in_folder: bool,
    /// Whether it follows some threads, and not all that the CPUs do.
    pub follows_threads: bool,
    /// The index of each id's attribute, plus one: by its distance from the first id, and for the others by itself.
    near: Vec<u32>,
    first_id: u64,
    far: HashMap<u64, u32>,
}

/// Whose a record is, and when and where it was made.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub attribute: usize,
    /// Zero if it has none.
    pub time: u64,
    pub cpu: Option<u32>,
}

impl Stamp {
    #[inline(always)]
    pub fn has_sound_cpu(&self) -> bool {
        self.cpu.is_none_or(|cpu| cpu < MAX_CPUS)
    }
}

impl Description {
    pub fn new(order: ByteOrder) -> Self {
        Self { order, ..Self::default() }
    }

    /// `ids` are words: one for each CPU or thread on which it was opened.
    pub fn add_attribute(&mut self, attribute: &[u8], ids: &[u8]) -> io::Result<()> {
        if self.attributes.len() == MAX_ATTRIBUTES {
            return Err(invalid(format_args!("it has over {} kinds of event", grouped(MAX_ATTRIBUTES as u64))));
        }
        self.attributes.push(Attribute::parse(attribute, self.order));
        let number = self.attributes.len() as u32;
        for id in ids.chunks_exact(8).map(|id| self.order.read::<8>(id, 0)) {
            if self.near.is_empty() {
                self.first_id = id;
            }
            let distance = id.wrapping_sub(self.first_id);
            if distance < NEAR_IDS {
                self.near.resize(self.near.len().max(distance as usize + 1), 0);
                self.near[distance as usize] = number;
            } else {
                self.far.insert(id, number);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn attribute_of(&self, id: u64) -> Option<usize> {
        let near = usize::try_from(id.wrapping_sub(self.first_id)).ok().and_then(|distance| self.near.get(distance));
        (*near.or_else(|| self.far.get(&id))? as usize).checked_sub(1)
    }

    /// `None` if the record cannot be a sample of this recording. Hot loops give its byte order as a constant.
    #[inline(always)]
    pub fn stamp_of_sample(&self, record: &[u8], order: ByteOrder) -> Option<Stamp> {
        let attribute = self.owner(record, self.attributes.first()?.head.id, order)?;
        self.stamp(record, attribute, &self.attributes[attribute].head, order)
    }

    /// The same, if its size is that of its parts too.
    #[inline(always)]
    pub fn sound_sample(&self, record: &[u8], order: ByteOrder) -> Option<Stamp> {
        let stamp = self.stamp_of_sample(record, order)?;
        self.attributes[stamp.attribute].body(record, order)?;
        stamp.has_sound_cpu().then_some(stamp)
    }

    /// The same for another record of the kernel's, with where its trailer is.
    pub fn stamp_of_other(&self, record: &[u8]) -> Option<(Stamp, Places, usize)> {
        let (first, _) = self.attributes.first()?.trailer_in(record.len())?;
        let attribute = self.owner(record, first.id, self.order)?;
        let (places, start) = self.attributes[attribute].trailer_in(record.len())?;
        Some((self.stamp(record, attribute, &places, self.order)?, places, start))
    }

    /// All attributes have the id in one place. Records that perf makes up have the id zero.
    #[inline(always)]
    fn owner(&self, record: &[u8], place: usize, order: ByteOrder) -> Option<usize> {
        if place == 0 || self.attributes.len() == 1 {
            return Some(0);
        }
        match order.read::<8>(record.get(place..place + 8)?, 0) {
            0 => Some(0),
            id => self.attribute_of(id),
        }
    }

    #[inline(always)]
    fn stamp(&self, record: &[u8], attribute: usize, places: &Places, order: ByteOrder) -> Option<Stamp> {
        let word = |place: usize| record.get(place..place + 8);
        let time = if places.time == 0 { 0 } else { order.read::<8>(word(places.time)?, 0) };
        let cpu = match places.cpu {
            0 => None,
            place => Some(order.read::<4>(word(place)?, 0) as u32),
        };
        Some(Stamp { attribute, time, cpu })
    }
}
