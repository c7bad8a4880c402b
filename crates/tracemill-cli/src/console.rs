//! Standard error: notes, the progress bar and errors. Also interrupts.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tracemill::{Error, Note, NoteKind, Options};

/// So many notes of one kind are shown; the rest are summed up.
const SHOWN_ALIKE: u64 = 5;
const MAX_KINDS: usize = 50;
/// Work that takes less shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(400);
/// An interrupted job that has not stopped after this long is blocked.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Console(Arc<State>);

struct State {
    started: Instant,
    bar: OnceLock<ProgressBar>,
    /// By the reason without its numbers.
    alike: Mutex<BTreeMap<String, Alike>>,
    interrupted: Arc<AtomicBool>,
}

/// Notes of one kind: how many, and the sums of those not shown.
#[derive(Default)]
struct Alike {
    count: u64,
    last: Option<Note>,
    sums: [u64; 3],
}

impl Console {
    pub fn new() -> Self {
        Self(Arc::new(State {
            started: Instant::now(),
            bar: OnceLock::new(),
            alike: Mutex::default(),
            interrupted: Arc::default(),
        }))
    }

    /// Has a job report here. A progress bar would garble data that goes to the same terminal.
    pub fn attach(&self, options: Options, data_on_terminal: bool) -> Options {
        let (noted, progressed) = (self.clone(), self.clone());
        let options = options.cancel_flag(self.0.interrupted.clone()).on_note(move |note| noted.note(note));
        if data_on_terminal || !std::io::stderr().is_terminal() {
            return options;
        }
        options.on_progress(move |done, all| progressed.progress(done, all))
    }

    /// Makes an interrupt stop the job, so that it cleans up. Gives the flag that stops it.
    pub fn catch_interrupts(&self) -> Arc<AtomicBool> {
        self.catch_interrupts_with_grace(GRACE)
    }

    /// The same for a job that may take `grace` to stop, before it is ended by force.
    pub fn catch_interrupts_with_grace(&self, grace: Duration) -> Arc<AtomicBool> {
        static CAUGHT: std::sync::Once = std::sync::Once::new();
        CAUGHT.call_once(|| crate::signals::catch(&self.0.interrupted, grace));
        self.0.interrupted.clone()
    }

    pub fn note(&self, note: &Note) {
        let Ok(mut alike) = self.0.alike.lock() else { return };
        let words = note.reason.split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
        let mut kind = if note.kind == NoteKind::Loss { String::new() } else { words.collect() };
        if alike.len() >= MAX_KINDS && !alike.contains_key(&kind) {
            kind = label(note).into();
        }
        let alike = alike.entry(kind).or_default();
        alike.count += 1;
        if alike.count <= SHOWN_ALIKE {
            return self.say(label(note), note);
        }
        let parts = [note.skipped, note.lost_events, note.lost_packets];
        alike.sums = std::array::from_fn(|index| alike.sums[index].saturating_add(parts[index]));
        alike.last = Some(note.clone());
    }

    pub fn error(&self, error: &Error) {
        self.say("error", error);
    }

    pub fn say(&self, label: &str, message: impl std::fmt::Display) {
        let write = || drop(std::io::stderr().write_all(format!("{label}: {message}\n").as_bytes()));
        self.0.bar.get().map_or_else(write, |bar| bar.suspend(write));
    }

    /// Clears the progress bar, and sums up the notes that were not shown.
    pub fn finish(&self) {
        self.0.bar.get().into_iter().for_each(ProgressBar::finish_and_clear);
        let Ok(mut alike) = self.0.alike.lock() else { return };
        for Alike { count, last, sums } in std::mem::take(&mut *alike).into_values() {
            let Some(last) = last else { continue };
            let sums =
                sums.into_iter().zip(["bytes skipped", "events lost", "packets lost"]).filter(|(sum, _)| *sum > 0);
            let sums: String = sums.map(|(sum, what)| format!(", {sum} {what}")).collect();
            let example = last.to_string();
            let example = example.lines().next().unwrap_or_default();
            self.say(
                label(&last),
                format_args!(
                    "{} more like these{sums}; `check --json` lists them. The last: {example}",
                    count - SHOWN_ALIKE
                ),
            );
        }
    }

    fn progress(&self, done: u64, all: u64) {
        if self.0.started.elapsed() >= PATIENCE {
            let style = || ProgressStyle::with_template("{wide_bar} {percent:>3}%  {bytes}/{total_bytes}  {eta} left");
            let bar = self.0.bar.get_or_init(|| {
                ProgressBar::new(all).with_style(style().unwrap_or_else(|_| ProgressStyle::default_bar()))
            });
            bar.set_position(done.min(all));
        }
    }
}

fn label(note: &Note) -> &'static str {
    if note.kind == NoteKind::Damage { "error" } else { "warning" }
}
