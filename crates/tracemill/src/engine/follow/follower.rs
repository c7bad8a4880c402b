//! Reads what is new in growing traces, and prints it.

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use tracemill_core::text::counted;
use tracemill_core::{Error, ErrorKind, Marks, Note, NoteKind, Result};

use super::backlog::{Backlog, Line};
use super::printed::Printed;
use super::watch::{Changes, OpenFile};
use crate::engine::scan::{Job, Needs};
use crate::engine::select::Criteria;
use crate::output::print::out::Out;
use crate::output::print::{Printer, write_header};
use crate::{Events, Options, Outcome, PrintOptions, Selection, Trace};

/// Past this many, what has been said is forgotten and may be said again.
const REMEMBERED_NOTES: usize = 100_000;

pub struct Follower<'a> {
    /// The user's, but for what would report each round's findings again.
    quiet: Options,
    /// Without its limit.
    selection: Selection,
    print: &'a PrintOptions,
    output: &'a mut dyn Write,
    marks: Arc<Marks>,
    printed: Printed,
    backlog: Backlog,
    stamper: Printer,
    /// How many more events may be printed.
    left: u64,
    findings: Findings<'a>,
}

struct Findings<'a> {
    options: &'a Options,
    outcome: Outcome,
    /// Each round finds the same things about the trace as a whole, and about an end that it cannot get past.
    said: HashSet<(PathBuf, Option<u64>, String)>,
}

impl<'a> Follower<'a> {
    pub fn new(
        options: &'a Options,
        selection: &Selection,
        print: &'a PrintOptions,
        output: &'a mut dyn Write,
    ) -> Result<Self> {
        selection.check_syntax()?;
        write_header(print, output)?;
        let mut selection = selection.clone();
        Ok(Self {
            quiet: Options { listener: None, progress: None, strict: false, ..options.clone() },
            left: selection.limit.take().unwrap_or(u64::MAX),
            selection,
            print,
            output,
            marks: Arc::default(),
            printed: Printed::default(),
            backlog: Backlog::default(),
            stamper: Printer::new(print),
            findings: Findings { options, outcome: Outcome::default(), said: HashSet::default() },
        })
    }

    pub fn goes_on(&self) -> bool {
        self.left > 0 && self.quiet.check_cancelled().is_ok()
    }

    /// Whether the last round left events that a further one may take though no file changes.
    pub fn is_waiting(&self) -> bool {
        self.marks.is_waiting()
    }

    /// Reads what is new, and gives the time that it took to open the traces.
    ///
    /// `explain` may put right what reading finds, before it is recorded.
    pub fn round(&mut self, paths: &[PathBuf], explain: impl Fn(&Note) -> Note) -> Result<Duration> {
        let start = Instant::now();
        let opened = Trace::open_with(&self.quiet, paths, true);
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
                let offset = self.marks.reached(departed.id).unwrap_or(0);
                let reason = format!("the file was deleted with {} that could not be read", counted(unread, "byte"));
                self.findings.say_once(&Note::damage(&departed.path, offset, unread, reason))?;
            }
        }
        for &file in &changes.gone {
            self.marks.retire(file);
        }
        Ok(())
    }

    /// Writes the events that have waited for `hold` or are within `cycles`, and all before them.
    pub fn release(&mut self, hold: Duration, cycles: u64) -> Result<()> {
        let ripe_time = self.backlog.ripe_time(hold);
        self.write_while(|line| line.time <= ripe_time || line.cycles < cycles)
    }

    pub fn finish(mut self) -> Result<Outcome> {
        self.write_while(|_| true)?;
        Ok(self.findings.outcome)
    }

    fn read(&mut self, trace: Trace, explain: impl Fn(&Note) -> Note) -> Result<()> {
        self.marks.start_round();
        let criteria = match Criteria::new(&self.selection, &trace, false) {
            Err(error) if error.kind() == ErrorKind::Cancelled => return Ok(()),
            criteria => Arc::new(criteria?),
        };
        let trace = Trace { criteria, ..trace };
        let job = Job::with(&trace, Needs::ORDERED, self.quiet.clone(), Some(self.marks.clone()));
        let mut events = Events::direct(job);
        let mut printer = Printer::new(self.print);
        let mut line = Out::default();
        while self.left > 0 {
            let event = match events.next_with(&mut |_, note| self.findings.say(&explain(note))) {
                Err(error) if error.kind() == ErrorKind::Cancelled => None,
                event => event?,
            };
            self.take_rewritten()?;
            let Some(event) = event else { break };
            line.truncate(0);
            printer.write_body(&mut line, event);
            if self.printed.add(event, line.as_bytes()) {
                self.backlog.push(event.ts(), event.record().cycles, line.as_bytes());
            }
            if self.backlog.is_full() {
                self.write_while(|_| false)?;
            }
        }
        self.backlog.end_round();
        Ok(())
    }

    fn take_rewritten(&mut self) -> Result<()> {
        for path in self.marks.take_rewritten() {
            self.printed.rewind(&path);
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
        self.marks.reached(departed.id).map_or(0, |reached| size.saturating_sub(reached))
    }

    /// Formats open paths, so the file is given one again: a link to its descriptor, in a folder of its own.
    fn read_departed(&mut self, departed: &OpenFile) -> Result<()> {
        let folder = crate::engine::temporary::Folder::new()?;
        let link = folder.path().join(&departed.relative);
        link_to(departed, &link).map_err(|error| Error::file(&link, error))?;
        let mut options = self.quiet.clone();
        options.offset = options.shift_of(&departed.path);
        options.shifts.clear();
        let path = if options.metadata.is_some() { &link } else { folder.path() };
        let Ok(trace) = Trace::open_with(&options, &[path.to_owned()], true) else { return Ok(()) };
        self.read(trace, |note| {
            let mut note = note.clone();
            note.path.clone_from(&departed.path);
            note
        })
    }

    fn write_while(&mut self, is_ripe: impl Fn(&Line) -> bool) -> Result<()> {
        let mut out = Out::default();
        while self.left > 0
            && let Some(line) = self.backlog.pop(&is_ripe)
        {
            if let Some(time) = line.time {
                self.stamper.write_time(&mut out, time, line.cycles);
            }
            out.bytes(&line.text);
            self.left -= 1;
            self.findings.outcome.events += 1;
        }
        self.output.write_all(out.as_bytes())?;
        Ok(self.output.flush()?)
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
