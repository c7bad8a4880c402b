//! How many CPUs do each thing: one value for each physical CPU, in rows that are sorted by it.
//!
//! A CPU's value is that it is resting or absorbing noise; or else the type of its task; or else its subsystem.

use std::ops::RangeInclusive;
use std::path::Path;

use tracemill_core::Result;

use super::files::{EventType, Files};
use super::sheet::Sheet;
use crate::analysis::ovni::channels::{Channel, PROGRESSING};
use crate::analysis::ovni::models::{Model, NO_SUBSYSTEM, TaskRules};
use crate::analysis::ovni::{Machine, Topology};

pub struct Breakdown {
    pub sheet: Sheet,
    model: &'static Model,
    tasks: &'static TaskRules,
    subsystem: Channel,
    channel: Channel,
    /// By CPU; `None` for a virtual one.
    cpus: Vec<Option<Cpu>>,
    sorted: Vec<i64>,
    /// The rows that the event at hand may have changed.
    changed: Vec<RangeInclusive<usize>>,
}

#[derive(Clone, Copy, Default)]
struct Cpu {
    value: i64,
    /// Whether it shows its task's type. As in ovniemu, that is decided only when the subsystem is set.
    shows_type: bool,
}

impl Breakdown {
    /// `None` if the model has none, or there is no CPU.
    pub fn new(model: &'static Model, topology: &Topology, folder: &Path) -> Option<Self> {
        let (channel, tasks, subsystem) = (model.breakdown?, model.tasks.as_ref()?, model.subsystem?);
        let cpus: Vec<_> = topology.declared_cpus().iter().map(|cpu| cpu.number.map(|_| Cpu::default())).collect();
        let count = Some(cpus.iter().flatten().count()).filter(|&count| count > 0)?;
        let rows = (1..=count).rev().map(|number| format!("~CPU {number:4}")).collect();
        let sheet = Sheet::new(Files::new(folder, &format!("{}-breakdown", model.name), rows));
        Some(Self { sheet, model, tasks, subsystem, channel, cpus, sorted: vec![0; count], changed: Vec::new() })
    }

    /// After an event, with the CPUs' changes.
    pub fn follow(&mut self, cpus: &Sheet) {
        for changes in cpus.changes.chunk_by(|one, other| one.0 == other.0) {
            let row = changes[0].0;
            let Some(mut cpu) = self.cpus[row] else { continue };
            let has_changed = |own: Channel| changes.iter().any(|&(_, channel)| channel == own);
            let [subsystem, label] = [self.subsystem, self.tasks.label].map(|channel| cpus.value(row, channel));
            match self.tasks.in_body {
                Some(in_body) if has_changed(self.subsystem) => cpu.shows_type = subsystem == in_body && label != 0,
                Some(_) => {}
                None => cpu.shows_type = label != 0,
            }
            let old = cpu.value;
            cpu.value = match self.model.progress.map(|channel| cpus.value(row, channel)) {
                Some(progress) if progress != PROGRESSING => progress,
                _ if cpu.shows_type => label,
                Some(_) if subsystem == 0 => NO_SUBSYSTEM,
                _ => subsystem,
            };
            self.cpus[row] = Some(cpu);
            self.replace(old, cpu.value);
        }
        for row in self.changed.drain(..).flatten() {
            self.sheet.set(row, self.channel, self.sorted[row], false);
        }
    }

    pub fn finish(self, machine: &Machine, duration: u64) -> Result<()> {
        let channels = [self.subsystem, self.tasks.label].into_iter().chain(self.model.progress);
        let labels = channels.flat_map(|channel| machine.labels.of_channel(channel));
        let mut labels: Vec<_> = labels.map(|(value, text)| (value, text.to_owned())).collect();
        labels.extend(self.model.progress.map(|_| (NO_SUBSYSTEM, "no subsystem".into())));
        labels.sort();
        let title = format!("{} breakdown", self.model.title);
        self.sheet.finish(duration, &[EventType { number: self.channel.into(), title, labels }])
    }

    fn replace(&mut self, old: i64, new: i64) {
        if old == new {
            return;
        }
        let from = self.sorted.partition_point(|&value| value < old);
        self.sorted.remove(from);
        let to = self.sorted.partition_point(|&value| value < new);
        self.sorted.insert(to, new);
        self.changed.push(from.min(to)..=from.max(to));
    }
}
