//! From the arguments that all commands share to the library's options.

use std::path::PathBuf;

use tracemill::internal::LiveInput;
use tracemill::{Error, Options, Result, Selection, SpanOptions, Trace};

use crate::args::{Baseline, Input, Spans};
use crate::console::Console;

impl Input {
    pub fn open(&self, console: &Console) -> Result<Trace> {
        self.open_with(&self.options(console, false)?)
    }

    pub fn open_with(&self, options: &Options) -> Result<Trace> {
        let selection = self.selection()?;
        let received = LiveInput::open(options, &self.paths, self.baud)?.map(LiveInput::receive).transpose()?;
        received.as_ref().unwrap_or(options).open(&self.paths)?.select(&selection)
    }

    pub fn options(&self, console: &Console, data_on_terminal: bool) -> Result<Options> {
        // Archives and pipes are copied to a temporary folder, which an interrupt must not leave behind.
        if self.paths.iter().any(|path| !path.is_dir()) {
            console.catch_interrupts();
        }
        let offset =
            i128::from(self.clock_offset.unwrap_or(0)) * 1_000_000_000 + i128::from(self.clock_offset_ns.unwrap_or(0));
        let mut options = Options::new().threads(self.threads.unwrap_or(0).into()).strict(self.strict);
        options = options.clock_offset(offset).correlate(self.clock_force_correlate);
        options = self.settings.iter().fold(options, |options, (name, value)| options.add_setting(name, value));
        options = self.thread.iter().fold(options, Options::thread_field);
        options = self.switch.iter().fold(options, Options::switch_event);
        options = cache_folder().into_iter().fold(options, Options::cache);
        for shift in &self.shift {
            let (path, by) = shift
                .rsplit_once('=')
                .ok_or_else(|| Error::usage("--shift takes PATH=DURATION, such as app.xray=-1.5s"))?;
            options = options.shift(path, tracemill::parse_duration(by)?);
        }
        Ok(console.attach(options, data_on_terminal))
    }

    pub fn selection(&self) -> Result<Selection> {
        let mut selection = Selection::new().utc(self.clock_gmt).stream_intersection(self.stream_intersection);
        if let Some(range) = &self.timerange {
            let bounds = range.trim().trim_start_matches('[').trim_end_matches(']').split_once(',');
            let (begin, end) = bounds.ok_or_else(|| Error::usage("--timerange takes BEGIN,END or [BEGIN,END]"))?;
            selection = selection.begin(begin).end(end);
        }
        selection = self.begin.iter().fold(selection, Selection::begin);
        selection = self.end.iter().fold(selection, Selection::end);
        selection = self.duration.iter().fold(selection, Selection::duration);
        selection = self.event.iter().fold(selection, Selection::event);
        selection = self.exclude.iter().fold(selection, Selection::exclude);
        selection = self.filter.iter().fold(selection, Selection::filter);
        Ok(self.limit.into_iter().fold(selection, Selection::limit))
    }
}

impl Spans {
    pub fn options(&self) -> Result<SpanOptions> {
        let options = self.kind.iter().copied().fold(SpanOptions::new(), SpanOptions::kind);
        self.span.iter().try_fold(options, |options, rule| options.pair(rule))
    }

    pub fn with_counters(&self, fields: &[String]) -> Result<SpanOptions> {
        Ok(fields.iter().fold(self.options()?, |options, field| options.counter(field)))
    }
}

impl Baseline {
    /// The settings for which the other run may have values of its own.
    pub fn settings(&self) -> [(&'static str, &[PathBuf]); 2] {
        [("instr-map", &self.baseline_map), ("symbols", &self.baseline_symbols)]
    }

    /// The other run, if there is one, with the same options and selection but perhaps binaries of its own.
    pub fn open(&self, input: &Input, console: &Console) -> Result<Option<Trace>> {
        let Some(path) = &self.baseline else { return Ok(None) };
        if !path.is_dir() {
            console.catch_interrupts();
        }
        let mut options = input.options(console, false)?;
        for (name, paths) in self.settings() {
            if let Some((first, further)) = paths.split_first() {
                options =
                    further.iter().fold(options.setting(name, first), |options, path| options.add_setting(name, path));
            }
        }
        options.open([path])?.select(&input.selection()?).map(Some)
    }
}

/// `None` if the user has none, or has set the variable to nothing.
fn cache_folder() -> Option<PathBuf> {
    match std::env::var_os("TRACEMILL_CACHE") {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => Some(dirs::cache_dir()?.join("tracemill")),
    }
}
