//! Decodes the records that tell of processes and switches. They are no events, and only analyses read them.
//!
//! Their classes are those of perf's own conversion to CTF, with what that leaves out.

use std::ops::Range;
use std::sync::Arc;

use tracemill_core::{Batch, Catalog, ClassId, EventClass, Kind, Layout, Member, Record, TraceInfo, Type, Value};
use tracemill_tracefs::{hexadecimal, until_nul};

use crate::description::Description;
use crate::lanes::Band;
use crate::record::{self, Header};

/// The groups of their streams.
pub const PROCESSES: u64 = 2;
pub const SWITCHES: u64 = 3;
const MAX_BUILD_ID: usize = 20;

pub struct SideBand {
    comm: ClassId,
    fork: ClassId,
    exit: ClassId,
    mapping: ClassId,
    switches: Switches,
    /// Records with no time, or an earlier one, get that of the first event.
    start: u64,
}

/// Which switch records there are, if they are needed.
#[derive(Clone, Copy, PartialEq)]
pub enum Switching {
    None,
    CpuWide,
    /// Those of the traced threads alone.
    PerThread,
}

enum Switches {
    None,
    CpuWide(ClassId),
    PerThread { arrives: ClassId, leaves: ClassId },
}

impl SideBand {
    pub fn new(trace: &Arc<TraceInfo>, catalog: &Catalog, switching: Switching, start: u64) -> Self {
        let ids = |names: &[&str]| names.iter().map(|name| Member::new(*name, Type::unsigned(32))).collect::<Vec<_>>();
        let class = |name: &str, group, payload: Vec<Member>| {
            let shared = (group == SWITCHES).then(|| [Member::key("cpu_id", Type::unsigned(32))].into());
            let layout = Arc::new(Layout::new([shared, None, None, Some(payload.into())]));
            catalog.add(EventClass { group, ..EventClass::new(trace, name, Kind::Instant, layout) }.of_side_band())
        };
        let address = |name| Member::new(name, hexadecimal(64));
        let text = |name| Member::new(name, Type::TEXT);
        let mapping = [address("start"), address("size"), address("offset"), text("filename"), text("build_id")];
        let switches = match switching {
            Switching::None => Switches::None,
            Switching::CpuWide => Switches::CpuWide(class(
                "perf_switch",
                SWITCHES,
                ids(&["prev_pid", "prev_tid", "is_preempted", "next_pid", "next_tid"]),
            )),
            Switching::PerThread => Switches::PerThread {
                arrives: class("perf_switch_in", SWITCHES, ids(&["next_pid", "next_tid"])),
                leaves: class("perf_switch_out", SWITCHES, ids(&["prev_pid", "prev_tid", "is_preempted"])),
            },
        };
        Self {
            comm: class("perf_comm", PROCESSES, [ids(&["pid", "tid"]), vec![text("comm")]].concat()),
            fork: class("perf_fork", PROCESSES, ids(&["pid", "ppid", "tid", "ptid"])),
            exit: class("perf_exit", PROCESSES, ids(&["pid", "ppid", "tid", "ptid"])),
            mapping: class("perf_mmap2", PROCESSES, [ids(&["pid", "tid"]), mapping.into()].concat()),
            switches,
            start,
        }
    }

    pub fn classes(&self) -> Vec<ClassId> {
        let mut classes = vec![self.comm, self.fork, self.exit, self.mapping];
        match self.switches {
            Switches::None => {}
            Switches::CpuWide(switch) => classes.push(switch),
            Switches::PerThread { arrives, leaves } => classes.extend([arrives, leaves]),
        }
        classes
    }

    pub fn time(&self, recorded: u64) -> u64 {
        recorded.max(self.start)
    }

    /// Adds what the record at `place` tells, if anything.
    #[inline(never)]
    pub fn decode(
        &self,
        description: &Description,
        band: Band,
        bytes: &[u8],
        place: Range<usize>,
        batch: &mut Batch,
    ) -> Option<()> {
        let order = description.order;
        let record = &bytes[place.clone()];
        let header = Header::read(record, order)?;
        let (stamp, trailer, body_end) = description.stamp_of_other(record)?;
        let body = &record[..body_end];
        let id = |at: usize| Some(order.read::<4>(record.get(at..at + 4)?, 0));
        let word = |at: usize| Some(order.read::<8>(body.get(at..at + 8)?, 0));
        let text = |at: usize| Some(Batch::reference(place.start + at, until_nul(body.get(at..)?).len()));
        let own_thread = || Some([id(trailer.thread)?, id(trailer.thread + 4)?]).filter(|_| trailer.thread > 0);
        let is_preempted = [header.has_flag(record::IS_PREEMPTED).into()];
        let (class, values) = match (band, header.ty, &self.switches) {
            (Band::Processes, record::COMM, _) => (self.comm, vec![id(8)?, id(12)?, text(16)?]),
            // The thread was there before, and has a name and mappings of its own.
            (Band::Processes, record::FORK, _) if header.has_flag(record::IS_MADE_UP) => return None,
            (Band::Processes, record::FORK, _) => (self.fork, vec![id(8)?, id(12)?, id(16)?, id(20)?]),
            (Band::Processes, record::EXIT, _) => (self.exit, vec![id(8)?, id(12)?, id(16)?, id(20)?]),
            (Band::Processes, record::MMAP | record::MMAP2, _) if !header.has_flag(record::IS_DATA) => {
                let path = if header.ty == record::MMAP { 40 } else { 72 };
                let build_id = if header.ty == record::MMAP2 && header.has_flag(record::HAS_BUILD_ID) {
                    body.get(44..44 + usize::from(*body.get(40)?).min(MAX_BUILD_ID))?
                } else {
                    description.build_ids.get(until_nul(body.get(path..)?)).map_or(&[][..], Vec::as_slice)
                };
                let build_id = batch.extra.store(Value::Blob(build_id).to_string().as_bytes());
                (self.mapping, vec![id(8)?, id(12)?, word(16)?, word(24)?, word(32)?, text(path)?, build_id])
            }
            // The record of the thread that arrives says the same.
            (_, record::SWITCH_CPU_WIDE, &Switches::CpuWide(switch)) if header.has_flag(record::LEAVES) => {
                (switch, [&own_thread()?[..], &is_preempted, &[id(8)?, id(12)?]].concat())
            }
            (_, record::SWITCH, &Switches::PerThread { leaves, .. }) if header.has_flag(record::LEAVES) => {
                (leaves, [&own_thread()?[..], &is_preempted].concat())
            }
            (_, record::SWITCH, &Switches::PerThread { arrives, .. }) => (arrives, own_thread()?.into()),
            // A thread is traced no longer once it exits, so its last switch has no record.
            (Band::Switches, record::EXIT, &Switches::PerThread { leaves, .. }) => (leaves, vec![id(8)?, id(16)?, 0]),
            _ => return None,
        };
        let time = self.time(stamp.time);
        batch.records.push(Record { nanos: time, cycles: time, class, slot: batch.slots.len() as u32, shared: 0 });
        batch.slots.extend(values);
        Some(())
    }
}
