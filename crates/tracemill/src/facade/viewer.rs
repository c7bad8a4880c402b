//! A range of a viewed trace as a file of its own.

use std::fs::File;

use tracemill_core::{Error, Result};

use super::convert::ConvertOptions;
use crate::engine::control::JobControl;
use crate::engine::select::Selection;
use crate::engine::temporary::Folder;
use crate::output::view::{Query, Viewer};

/// A longer range is for the command line.
const MAX_EVENTS: u64 = 20_000_000;

/// A file that has no name on the disk.
pub struct Export {
    /// The name to save it under.
    pub name: &'static str,
    /// It is at its start.
    pub file: File,
}

impl Viewer {
    /// The answer to `api/export`.
    pub fn export(&self, query: &Query, control: &JobControl) -> Result<Export> {
        let range = query.range()?;
        let to = query.text("to");
        let name = match to {
            "report" => "report.html",
            "ctf1" => "trace.tar",
            "perfetto" => "trace.pftrace",
            _ => return Err(Error::usage("the viewer exports `report`, `ctf1` and `perfetto`")),
        };
        let [begin, end] = [range.begin, range.end].map(|time| format!("{time}ns"));
        if self.events_around(range)? > MAX_EVENTS {
            let command = if to == "report" { "report".into() } else { format!("convert --to {to} --keep-context") };
            let advice = format!("Select less, or run `tracemill {command}` with --begin={begin} --end={end}.");
            return Err(Error::usage("the range has over 20 million events").advise(advice));
        }

        let trace =
            self.study.trace().quiet().controlled_by(control).select(&Selection::new().begin(begin).end(end))?;
        let folder = Folder::new()?;
        let path = folder.path().join(name);
        let mut options = ConvertOptions::to(to);
        options.spans = self.study.options().clone();
        match to {
            "report" => drop(trace.report(&path, &options.spans, false)?),
            "ctf1" => {
                options.keep_context = true;
                options.spans.counters.clear();
                trace.convert(folder.path().join("trace"), &options)?;
                let mut archive = tar::Builder::new(File::create(&path)?);
                archive.append_dir_all("trace", folder.path().join("trace"))?;
                archive.finish()?;
            }
            _ => drop(trace.convert(&path, &options)?),
        }
        Ok(Export { name, file: File::open(path)? })
    }
}
