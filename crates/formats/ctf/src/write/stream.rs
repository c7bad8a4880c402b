//! Deals one stream's events out to its files.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use tracemill_core::{Event, Note, NoteKind, Omissions, Result};

use super::blueprint::Head;
use super::classes::{Classes, Group, Planned, Timing};
use super::file::StreamFile;
use super::settings::Settings;
use crate::metadata::model::Dialect;

/// How many files a stream whose clock steps back is split into, at most.
const MAX_SPLITS: usize = 64;

pub struct Stream {
    pub trace: usize,
    id: u64,
    path: PathBuf,
    group: Group,
    packet_bytes: usize,
    /// More than one if the clock steps back.
    files: Vec<StreamFile>,
    omissions: Omissions,
}

impl Stream {
    pub(super) fn new(path: PathBuf, trace: usize, id: u64, group: Group, packet_bytes: usize) -> Self {
        let mut stream =
            Self { trace, id, path, group, packet_bytes, files: Vec::new(), omissions: Omissions::default() };
        stream.add_file(group);
        stream
    }

    /// Its name and id are no other stream's, and do not depend on how far those have come.
    fn add_file(&mut self, group: Group) -> usize {
        let split = self.files.len();
        let times = group.timing.is_some().then_some((0, 0));
        let path = if split == 0 { self.path.clone() } else { self.path.with_extension(split.to_string()) };
        let head = Head { stream_class: group.id, stream: self.id | (split as u64) << 32, times, ..Head::default() };
        self.files.push(StreamFile::new(path, self.trace, head));
        split
    }

    #[inline(always)]
    pub(super) fn event(
        &mut self,
        event: Event<'_>,
        plan: usize,
        classes: &Classes,
        settings: &Settings,
    ) -> Result<()> {
        let Planned { plan, group, count, .. } = &classes.plans[plan];
        let trace = &classes.traces[self.trace];
        if !plan.omitted.is_empty() {
            count.fetch_add(1, Ordering::Relaxed);
        }
        let time = match self.group.timing {
            Timing::Nanos(origin) => self.omissions.unsigned_time(event.ts().map(|time| time - origin)),
            timing => timing.of(event).unwrap_or(0),
        };
        let group = if *group == event.batch().stream.group { self.group } else { trace.groups[group] };
        let index = self.files.iter().position(|file| file.last <= time && file.head.stream_class == group.id);
        let index = index.unwrap_or_else(|| self.split(group, settings.dialect));
        self.files[index].event(event, plan, time, self.packet_bytes, &trace.blueprint, settings)
    }

    /// The file for an event that follows on none. babeltrace2 refuses a stream whose clock steps back, but merges
    /// several that do not.
    #[cold]
    fn split(&mut self, group: Group, dialect: Dialect) -> usize {
        let may_split = matches!(dialect, Dialect::Ctf1 | Dialect::Ctf2) && self.files.len() < MAX_SPLITS;
        self.files.iter().position(|file| !may_split && file.head.stream_class == group.id).unwrap_or_else(|| {
            self.omissions.add("a stream's own order where its clock steps back, for it is split there", 1);
            self.add_file(group)
        })
    }

    /// Its file, unless it was split.
    pub fn only_file(&mut self) -> Option<&mut StreamFile> {
        if let [file] = &mut self.files[..] { Some(file) } else { None }
    }

    pub fn note(&mut self, note: &Note) {
        match note.kind {
            NoteKind::Loss => self.files[0].lose(note.lost_events, note.lost_packets),
            NoteKind::LossEnd => self.end_loss(),
            _ => {}
        }
    }

    pub fn end_loss(&mut self) {
        self.files[0].end_loss();
    }

    pub(super) fn finish(&mut self, classes: &Classes, settings: &Settings, omissions: &mut Omissions) -> Result<()> {
        for file in &mut self.files {
            let cut = file.finish(&classes.traces[self.trace].blueprint, settings, omissions)?;
            omissions.add("the rest of strings that hold a NUL", cut);
        }
        for (what, count) in self.omissions.iter() {
            omissions.add(what, count);
        }
        Ok(())
    }
}
