//! The three files of a Paraver trace: its events, the labels of their types and values, and the names of its rows.

use std::fmt::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tracemill_core::text::printable;
use tracemill_core::{Appender, Error, Result, head_of};

use crate::output::print::out::{Out, Put};
use crate::output::spool::Spool;

/// The date tells our files from those of other programs.
const HEAD: &str = "#Paraver (01/01/70 at 00:00):";
const EXTENSIONS: [&str; 3] = ["prv", "pcf", "row"];
/// So much is handed to the spool at a time.
const PIECE_BYTES: usize = 256 << 10;
const OPTIONS: &str =
    "DEFAULT_OPTIONS\n\nLEVEL THREAD\nUNITS NANOSEC\n\n\nDEFAULT_SEMANTIC\n\nTHREAD_FUNC State As Is\n";

/// Rows count from 0 here, and from 1 in the files. A value holds until the next of its row and type.
pub struct Files {
    path: PathBuf,
    rows: Vec<String>,
    out: Out,
    spool: Spool,
    time: u64,
    /// The row of the last line, while that can take further values.
    open_row: Option<usize>,
}

/// A type of event.
pub struct EventType {
    pub number: u32,
    pub title: String,
    pub labels: Vec<(i64, String)>,
}

/// Whether a file is one of the three, of a trace that we have written.
pub fn is_ours(file: &Path) -> bool {
    file.extension().is_some_and(|extension| EXTENSIONS.iter().any(|own| extension == *own))
        && head_of(&file.with_extension("prv")).is_ok_and(|head| head.starts_with(HEAD.as_bytes()))
}

impl Files {
    pub fn new(folder: &Path, stem: &str, rows: Vec<String>) -> Self {
        let path = folder.join(stem).with_extension("prv");
        let mut out = Out::default();
        out.bytes(head(0, rows.len()).as_bytes());
        Self { spool: Spool::new(&path), path, rows, out, time: 0, open_row: None }
    }

    /// Times must not fall. Between two calls, a row has at most one value of each type.
    #[inline(always)]
    pub fn advance(&mut self, time: u64) {
        self.time = time;
        self.open_row = None;
    }

    #[inline(always)]
    pub fn put(&mut self, row: usize, number: u32, value: i64) {
        let (time, is_new_line) = (self.time, self.open_row.replace(row) != Some(row));
        self.out.apart(|pen| {
            if is_new_line {
                pen.text(b"\n2:0:1:1:");
                pen.small(row as u64 + 1);
                pen.byte(b':');
                pen.unsigned(time);
            }
            pen.byte(b':');
            pen.small(number.into());
            pen.byte(b':');
            pen.signed(value);
        });
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.out.len() >= PIECE_BYTES { self.spool.take(&mut self.out) } else { Ok(()) }
    }

    pub fn finish(mut self, duration: u64, types: &[EventType]) -> Result<()> {
        self.out.byte(b'\n');
        self.spool.take(&mut self.out)?;
        self.spool.finish()?;
        let file = std::fs::File::options().write(true).open(&self.path);
        let written = file.and_then(|file| file.write_all_at(head(duration, self.rows.len()).as_bytes(), 0));
        written.map_err(|error| Error::file(&self.path, error))?;

        // Writing to a string cannot fail.
        let mut labels = OPTIONS.to_owned();
        for EventType { number, title, labels: values } in types {
            let _ = write!(labels, "\n\nEVENT_TYPE\n0 {number} {}\nVALUES\n", line(title));
            for (value, label) in values {
                let _ = writeln!(labels, "{value} {}", line(label));
            }
        }
        Appender(self.path.with_extension("pcf")).append(labels.as_bytes())?;

        let mut rows = format!("LEVEL NODE SIZE 1\nhostname\n\nLEVEL THREAD SIZE {}\n", self.rows.len());
        for row in &self.rows {
            let _ = writeln!(rows, "{}", line(row));
        }
        Appender(self.path.with_extension("row")).append(rows.as_bytes())
    }
}

/// Its length does not depend on the duration, which is known only at the end.
fn head(duration: u64, rows: usize) -> String {
    format!("{HEAD}{duration:020}_ns:0:1:1({rows}:1)")
}

/// A trace's text, which cannot end its line.
fn line(text: &str) -> String {
    if text.trim().is_empty() { "(blank)".into() } else { printable(text).replace('\n', "\\n") }
}
