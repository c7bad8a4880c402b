//! Printing traces while they grow. Each round opens them anew, and reads on from where the last round stopped.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet, VecDeque};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracemill_core::{Error, ErrorKind, Marks, Nanos, Note, NoteKind, Result};
use tracemill_net::live::Viewer;

use crate::print::out::Out;
use crate::print::{Printer, write_header};
use crate::scan::{Job, Needs};
use crate::select::Criteria;
use crate::{Events, Options, Outcome, PrintOptions, Selection, Trace};

const POLL: Duration = Duration::from_millis(40);
/// How long an event waits for earlier ones from other streams.
const HOLD: Duration = Duration::from_millis(160);
/// A round is made this often even if no file has changed, for a reader may be waiting for metadata.
const RETRY: Duration = Duration::from_millis(500);
const MAX_HELD_BYTES: usize = 32 << 20;

/// The time, the order of arrival, the cycles, and the text without its time.
type HeldLine = (Option<Nanos>, u64, u64, Vec<u8>);

struct Follower<'a> {
    options: &'a Options,
    selection: Selection,
    print: &'a PrintOptions,
    output: &'a mut dyn Write,
    marks: Arc<Marks>,
    held: BinaryHeap<Reverse<HeldLine>>,
    held_bytes: usize,
    arrivals: u64,
    /// When each round ended, and the latest time that it brought.
    rounds: VecDeque<(Instant, Option<Nanos>)>,
    stamper: Printer,
    out: Out,
    left: u64,
    /// What opening has said, since each round would say it again.
    said: HashSet<String>,
    outcome: Outcome,
}

impl Options {
    /// Prints traces that are still being written, until the selection's limit or the
    /// [cancel flag](Self::cancel_flag). Events are merged in order if they arrive within 160 ms of each other.
    pub fn follow(
        &self,
        paths: &[PathBuf],
        selection: &Selection,
        print: &PrintOptions,
        mut output: impl Write,
    ) -> Result<Outcome> {
        if let Some(path) = paths.iter().find(|path| !path.is_file() && !path.is_dir()) {
            return Err(Error::file(path, "there is no such file or folder to follow"));
        }
        let (mut follower, mut last) = (Follower::new(self, selection, print, &mut output)?, None);
        while follower.left > 0 && self.check_cancelled().is_ok() {
            let state: u64 = paths.iter().map(|path| fingerprint(path, 0)).fold(0, u64::wrapping_add);
            if last.is_none_or(|(known, at): (u64, Instant)| known != state || at.elapsed() > RETRY) {
                follower.round(paths, Note::clone)?;
                last = Some((state, Instant::now()));
            }
            follower.release(HOLD, 0)?;
            std::thread::sleep(POLL);
        }
        follower.finish()
    }

    /// Prints an LTTng live session, `net://HOST[:PORT]/host/NAME/SESSION`, from its beginning until it ends. For
    /// `net://HOST[:PORT]` alone, lists the relay's sessions.
    pub fn follow_live(
        &self,
        url: &str,
        selection: &Selection,
        print: &PrintOptions,
        mut output: impl Write,
    ) -> Result<Outcome> {
        let mut viewer = Viewer::connect(url)?;
        if !viewer.names_a_session() {
            return Ok(output.write_all(viewer.listing()?.as_bytes()).map(|()| Outcome::default())?);
        }
        let mirror = crate::temporary::Folder::new()?;
        viewer.attach(mirror.path())?;
        let (mut follower, mut last) = (Follower::new(self, selection, print, &mut output)?, 0);
        while follower.left > 0 && self.check_cancelled().is_ok() {
            let (pumped, state) = (viewer.pump(mirror.path()), fingerprint(mirror.path(), 0));
            let is_idle = std::mem::replace(&mut last, state) == state;
            if !is_idle {
                follower.round(&[mirror.path().into()], |note| viewer.explain(note))?;
            }
            let Ok(Some(reached)) = pumped else {
                return follower.finish().and_then(|outcome| pumped.map(|_| outcome));
            };
            follower.release(2 * viewer.timer + Duration::from_secs(1), reached)?;
            std::thread::sleep(if is_idle { POLL } else { Duration::ZERO });
        }
        follower.finish()
    }
}

impl<'a> Follower<'a> {
    fn new(
        options: &'a Options,
        selection: &Selection,
        print: &'a PrintOptions,
        output: &'a mut dyn Write,
    ) -> Result<Self> {
        selection.check_syntax()?;
        write_header(print, output)?;
        let (mut selection, stamper) = (selection.clone(), Printer::new(print));
        let left = selection.limit.take().unwrap_or(u64::MAX);
        let (marks, held, rounds, out, said, outcome) = Default::default();
        Ok(Self {
            options,
            selection,
            print,
            output,
            marks,
            held,
            held_bytes: 0,
            arrivals: 0,
            rounds,
            stamper,
            out,
            left,
            said,
            outcome,
        })
    }

    /// `explain` may put right what reading finds, before it is recorded.
    fn round(&mut self, paths: &[PathBuf], explain: impl Fn(&Note) -> Note) -> Result<()> {
        let quiet = Options { listener: None, progress: None, strict: false, ..self.options.clone() };
        // A trace may not be there yet, and its metadata may be half written.
        let opened = match Trace::open_with(&quiet, paths, true) {
            Ok(trace) => trace,
            Err(error) if error.kind() == ErrorKind::Usage => return Err(error),
            Err(error) => {
                return self.say_once(
                    &tracemill_core::Note::warning("".as_ref(), "waiting for a trace that opens")
                        .advise(error.to_string().lines().next().unwrap_or_default()),
                );
            }
        };
        opened
            .opened
            .notes
            .iter()
            .filter(|note| note.kind != NoteKind::Damage)
            .try_for_each(|note| self.say_once(note))?;
        let trace = Trace { criteria: Arc::new(Criteria::new(&self.selection, &opened, false)?), ..opened };
        let (mut events, mut printer) = (
            Events::direct(Job::with(&trace, Needs::ORDERED, quiet, Some(self.marks.clone()))),
            Printer::new(self.print),
        );
        let (mut latest, mut line) = (None, Out::default());
        while self.left > 0 {
            let event = match events.next_with(&mut |_, note| self.outcome.record(&explain(note), self.options)) {
                Ok(Some(event)) => event,
                Err(error) if error.kind() != ErrorKind::Cancelled => return Err(error),
                _ => break,
            };
            line.truncate(0);
            printer.write_body(&mut line, event);
            self.held.push(Reverse((event.ts(), self.arrivals, event.record().cycles, line.as_bytes().to_vec())));
            (latest, self.arrivals, self.held_bytes) =
                (latest.max(event.ts()), self.arrivals + 1, self.held_bytes + line.len() + 96);
            if self.held_bytes > MAX_HELD_BYTES {
                self.write_while(|_, _| false)?;
            }
        }
        self.rounds.push_back((Instant::now(), latest));
        Ok(())
    }

    fn say_once(&mut self, note: &tracemill_core::Note) -> Result<()> {
        if self.said.insert(note.reason.clone()) { self.outcome.record(note, self.options) } else { Ok(()) }
    }

    /// Writes the events that have waited for `hold` or are within `cycles`, and all before them.
    fn release(&mut self, hold: Duration, cycles: u64) -> Result<()> {
        let ripe = self.rounds.iter().take_while(|(at, _)| at.elapsed() >= hold).count();
        let latest = self.rounds.drain(..ripe).map(|(_, latest)| latest).max().flatten();
        self.write_while(|time, own| time <= latest || own < cycles)
    }

    /// Also writes until at most half the allowance is held.
    fn write_while(&mut self, is_ripe: impl Fn(Option<Nanos>, u64) -> bool) -> Result<()> {
        while self.left > 0
            && self.held.peek().is_some_and(|Reverse((time, _, cycles, _))| {
                self.held_bytes > MAX_HELD_BYTES / 2 || is_ripe(*time, *cycles)
            })
        {
            let Some(Reverse((time, _, cycles, line))) = self.held.pop() else { break };
            time.into_iter().for_each(|time| self.stamper.write_time(&mut self.out, time, cycles));
            self.out.bytes(&line);
            (self.held_bytes, self.left) = (self.held_bytes - line.len() - 96, self.left - 1);
            self.outcome.events += 1;
        }
        self.output.write_all(self.out.as_bytes())?;
        self.out.truncate(0);
        Ok(self.output.flush()?)
    }

    fn finish(mut self) -> Result<Outcome> {
        self.write_while(|_, _| true).map(|()| self.outcome)
    }
}

/// A number that changes when any file at or below `path` does.
fn fingerprint(path: &Path, depth: usize) -> u64 {
    let Ok(about) = path.metadata() else { return 0 };
    let own = (about.len() ^ about.ino().rotate_left(40)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let entries = path.read_dir().into_iter().flatten().flatten().filter(|_| depth < 10);
    entries.map(|entry| fingerprint(&entry.path(), depth + 1)).fold(own, u64::wrapping_add)
}
