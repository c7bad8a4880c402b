//! Reads what is new in growing traces.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use tracemill_core::text::counted;
use tracemill_core::{Arrival, Error, ErrorKind, Event, FileId, Note, NoteKind, Reached, Result};

use super::watch::{Changes, OpenFile};
use crate::engine::options::Options;
use crate::engine::outcome::Outcome;
use crate::engine::scan::{Events, Job, Needs};
use crate::engine::select::{Selection, check_syntax, resolve};
use crate::engine::trace::Trace;

/// Past this many, what has been said is forgotten and may be said again.
const REMEMBERED_NOTES: usize = 100_000;

/// Whoever takes the events of growing traces. It applies the selection's limit.
pub trait Audience {
    fn wants_more(&self) -> bool;

    /// The events that follow have classes of their own.
    fn start_round(&mut self);

    /// Events come in order within a round, but a later round may bring earlier ones.
    fn event(&mut self, event: Event<'_>) -> Result<()>;

    fn end_round(&mut self);

    /// This file is read from its start again, and may repeat events.
    fn rewind(&mut self, path: &Path);

    /// No more is to be waited for before events that have waited for `hold`, or that are within `cycles`.
    fn release(&mut self, hold: Duration, cycles: u64) -> Result<()>;

    /// Gives the count of the events that it has passed on.
    fn finish(self) -> Result<u64>;
}

pub struct Follower<'a, A> {
    pub audience: A,
    /// The user's, but for what would report each round's findings again.
    quiet: Options,
    /// Without its limit.
    selection: Selection,
    reached: Arc<Reached>,
    findings: Findings<'a>,
}

struct Findings<'a> {
    options: &'a Options,
    outcome: Outcome,
    /// Each round finds the same things about the trace as a whole, and about an end that it cannot get past.
    said: HashSet<(PathBuf, Option<u64>, String)>,
}

impl<'a, A: Audience> Follower<'a, A> {
    /// The audience is made once the selection is found to be sound, and is given its limit.
    pub fn new(options: &'a Options, selection: &Selection, audience: impl FnOnce(u64) -> Result<A>) -> Result<Self> {
        if check_syntax(selection)?.asks_about_threads() {
            let error = Error::usage("`thread.` keys need the whole trace, so they cannot select from one that grows");
            return Err(error.advise("Use a field that the events record, such as `tid`."));
        }
        let mut selection = selection.clone();
        Ok(Self {
            audience: audience(selection.limit.take().unwrap_or(u64::MAX))?,
            quiet: Options { progress: None, ..options.quiet() },
            selection,
            reached: Arc::default(),
            findings: Findings { options, outcome: Outcome::default(), said: HashSet::default() },
        })
    }

    pub fn goes_on(&self) -> bool {
        self.audience.wants_more() && self.quiet.check_cancelled().is_ok()
    }

    /// Whether the last round left events that a further one may take though no file changes.
    pub fn is_waiting(&self) -> bool {
        self.reached.is_waiting()
    }

    /// For a file that a pipe or a device fills: says how it stands, for the next round.
    pub fn set_arrival(&self, arrival: Arrival) {
        self.reached.set_arrival(arrival);
    }

    /// How many bytes of a file have been read.
    pub fn offset_in(&self, file: FileId) -> Option<u64> {
        self.reached.offset_in(file)
    }

    /// Reads what is new, and gives the time that it took to open the traces.
    ///
    /// `explain` may put right what reading finds, before it is recorded.
    pub fn round(&mut self, paths: &[PathBuf], explain: impl Fn(&Note) -> Note) -> Result<Duration> {
        let start = Instant::now();
        let opened = self.quiet.open_growing(paths);
        let opening = start.elapsed();
        match opened {
            Ok(trace) => {
                for note in &trace.opened.notes {
                    // What cannot be opened now may only be half written.
                    let kind = if note.kind == NoteKind::Damage { NoteKind::Warning } else { note.kind };
                    let mut note = note.clone();
                    note.kind = kind;
                    self.findings.say_once(&note)?;
                }
                self.read(trace, explain)?;
            }
            Err(error) if error.kind() == ErrorKind::Usage => return Err(error),
            Err(error) if error.kind() == ErrorKind::Cancelled => {}
            Err(error) => {
                let note = Note::warning("".as_ref(), "waiting for a trace that opens");
                self.findings.say_once(&note.advise(error.to_string().lines().next().unwrap_or_default()))?;
            }
        }
        Ok(opening)
    }

    /// Reads the rest of the files that were moved away or deleted, or says how much of them is lost.
    pub fn see_off(&mut self, changes: &Changes) -> Result<()> {
        for departed in &changes.departed {
            if self.unread_bytes(departed) > 0 {
                self.read_departed(departed)?;
            }
            let unread = self.unread_bytes(departed);
            if unread > 0 && changes.gone.contains(&departed.id) && self.goes_on() {
                let offset = self.reached.offset_in(departed.id).unwrap_or(0);
                let reason = format!("the file was deleted with {} that could not be read", counted(unread, "byte"));
                self.findings.say_once(&Note::damage(&departed.path, offset, unread, reason))?;
            }
        }
        for &file in &changes.gone {
            self.reached.retire(file);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Outcome> {
        self.findings.outcome.events = self.audience.finish()?;
        Ok(self.findings.outcome)
    }

    fn read(&mut self, trace: Trace, explain: impl Fn(&Note) -> Note) -> Result<()> {
        self.reached.start_round();
        let trace = match resolve(&self.selection, &trace) {
            Err(error) if error.kind() == ErrorKind::Cancelled => return Ok(()),
            criteria => trace.with_criteria(criteria?),
        };
        let mut events =
            Events::direct(Job::new(&trace, Needs { reached: Some(self.reached.clone()), ..Needs::ORDERED }));
        self.audience.start_round();
        while self.audience.wants_more() {
            let event = match events.next_with(&mut |_, note| self.findings.say(&explain(note))) {
                Err(error) if error.kind() == ErrorKind::Cancelled => None,
                event => event?,
            };
            self.take_rewritten()?;
            let Some(event) = event else { break };
            self.audience.event(event)?;
        }
        self.audience.end_round();
        Ok(())
    }

    fn take_rewritten(&mut self) -> Result<()> {
        for path in self.reached.take_rewritten() {
            self.audience.rewind(&path);
            self.findings.said.retain(|(said_of, offset, _)| offset.is_none() || *said_of != path);
            let note = Note::warning(&path, "the file was truncated or replaced, and is read from its start");
            let advice = "No event is printed twice. Any that were overwritten before they were read are lost.";
            self.findings.say_once(&note.advise(advice))?;
        }
        Ok(())
    }

    /// Zero for a file that is no stream.
    fn unread_bytes(&self, departed: &OpenFile) -> u64 {
        let size = departed.departed_size.unwrap_or(0);
        self.reached.offset_in(departed.id).map_or(0, |reached| size.saturating_sub(reached))
    }

    /// Formats open paths, so the file is given one again: a link to its descriptor, in a folder of its own.
    fn read_departed(&mut self, departed: &OpenFile) -> Result<()> {
        let folder = crate::engine::temporary::Folder::new()?;
        let link = folder.path().join(&departed.relative);
        link_to(departed, &link).map_err(|error| Error::file(&link, error))?;
        let mut options = self.quiet.clone();
        options.offset = options.shift_of(&departed.path);
        options.shifts.clear();
        let path = if options.registry.claimant_of_all(&options.settings).is_some() { &link } else { folder.path() };
        let Ok(trace) = options.open_growing(&[path.to_owned()]) else { return Ok(()) };
        self.read(trace, |note| {
            let mut note = note.clone();
            note.path.clone_from(&departed.path);
            note
        })
    }
}

impl Findings<'_> {
    fn say(&mut self, note: &Note) -> Result<()> {
        // Loss is counted from one packet to the next, and so is found only once.
        if note.kind == NoteKind::Loss { self.outcome.record(note, self.options) } else { self.say_once(note) }
    }

    fn say_once(&mut self, note: &Note) -> Result<()> {
        if self.said.len() == REMEMBERED_NOTES {
            self.said.clear();
        }
        if self.said.insert((note.path.clone(), note.offset, note.reason.clone())) {
            self.outcome.record(note, self.options)?;
        }
        Ok(())
    }
}

/// Makes `link` stand for a departed file, with the metadata that it had beside it.
fn link_to(departed: &OpenFile, link: &Path) -> io::Result<()> {
    std::fs::create_dir_all(link.parent().unwrap_or(link))?;
    symlink(format!("/dev/fd/{}", departed.file.as_raw_fd()), link)?;
    // Its whole folder may have moved, as when LTTng rotates a session.
    let places = [link.canonicalize().ok(), Some(departed.path.clone())];
    match places.into_iter().flatten().find_map(|place| place.with_file_name("metadata").canonicalize().ok()) {
        Some(metadata) => symlink(metadata, link.with_file_name("metadata")),
        None => Ok(()),
    }
}
