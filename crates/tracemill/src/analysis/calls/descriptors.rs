//! The open files of each process.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracemill_core::SourceId;

use crate::analysis::names::NameId;
use crate::analysis::system::{ProcessId, Role, ThreadId, Threads};

/// With this many in all tables together, further descriptors have no file.
const MAX_DESCRIPTORS: usize = 1 << 22;

#[derive(Default, Serialize, Deserialize)]
pub struct Descriptors {
    tables: HashMap<Owner, BTreeMap<u32, Open>>,
    count: usize,
    /// By the address that a state dump gives a table, a thread that has it.
    dumped: HashMap<(SourceId, u64), ThreadId>,
}

/// What a descriptor stands for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Open {
    pub file: NameId,
    pub ends_with_exec: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Owner {
    Process(ProcessId),
    /// One whose process is not known.
    Thread(ThreadId),
}

impl Descriptors {
    #[inline]
    pub fn get(&self, thread: ThreadId, descriptor: u32, threads: &Threads) -> Option<NameId> {
        self.tables.get(&Owner::of(thread, threads)?)?.get(&descriptor).map(|open| open.file)
    }

    /// With no `file`, the descriptor stands for one that is not known.
    pub fn set(&mut self, thread: ThreadId, descriptor: u32, file: Option<Open>, threads: &Threads) {
        self.close(thread, descriptor..=descriptor, threads);
        if let Some((owner, file)) = Owner::of(thread, threads).zip(file).filter(|_| self.count < MAX_DESCRIPTORS) {
            self.tables.entry(owner).or_default().insert(descriptor, file);
            self.count += 1;
        }
    }

    pub fn close(&mut self, thread: ThreadId, descriptors: RangeInclusive<u32>, threads: &Threads) {
        let Some(table) = Owner::of(thread, threads).and_then(|owner| self.tables.get_mut(&owner)) else { return };
        while let Some((&open, _)) =
            table.range(*descriptors.start()..).next().filter(|(open, _)| descriptors.contains(open))
        {
            table.remove(&open);
            self.count -= 1;
        }
    }

    pub fn execute(&mut self, thread: ThreadId, threads: &Threads) {
        let Some(table) = Owner::of(thread, threads).and_then(|owner| self.tables.get_mut(&owner)) else { return };
        self.count -= table.len();
        table.retain(|_, open| !open.ends_with_exec);
        self.count += table.len();
    }

    /// A new process gets a copy of its parent's table.
    pub fn fork(&mut self, parent: ThreadId, child: ThreadId, threads: &Threads) {
        let Some((parent, child)) = Owner::of(parent, threads).zip(Owner::of(child, threads)) else { return };
        if parent == child {
            return;
        }
        self.remove(child);
        if let Some(table) = self.tables.get(&parent).filter(|table| self.count + table.len() <= MAX_DESCRIPTORS) {
            self.count += table.len();
            self.tables.insert(child, table.clone());
        }
    }

    /// A process's table goes with its first thread, which the kernel frees last.
    pub fn end(&mut self, thread: ThreadId, threads: &Threads) {
        let facts = threads.facts(thread);
        if facts.pid.is_none() || facts.pid == facts.tid {
            self.forget(thread, threads);
        }
    }

    pub fn forget(&mut self, thread: ThreadId, threads: &Threads) {
        if let Some(owner) = Owner::of(thread, threads) {
            self.remove(owner);
        }
    }

    pub fn forget_all(&mut self) {
        self.tables = HashMap::default();
        self.count = 0;
    }

    pub fn give_table(&mut self, source: SourceId, address: u64, thread: ThreadId) {
        if self.dumped.len() < MAX_DESCRIPTORS {
            self.dumped.insert((source, address), thread);
        }
    }

    pub fn owner_of_table(&self, source: SourceId, address: u64) -> Option<ThreadId> {
        self.dumped.get(&(source, address)).copied()
    }

    fn remove(&mut self, owner: Owner) {
        self.count -= self.tables.remove(&owner).map_or(0, |table| table.len());
    }
}

impl Owner {
    /// `None` for what only stands in for a thread.
    #[inline]
    fn of(id: ThreadId, threads: &Threads) -> Option<Self> {
        let thread =
            Some(threads.get(id)).filter(|thread| thread.role == Role::Ordinary && id != ThreadId::UNTRACKED)?;
        let has_process = threads.process(thread.process).pid.is_some();
        Some(if has_process { Self::Process(thread.process) } else { Self::Thread(id) })
    }
}
