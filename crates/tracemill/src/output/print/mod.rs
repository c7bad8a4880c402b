//! Events as text, JSON Lines or CSV. Each class is compiled to a template, and threads format runs side by side.

pub(crate) mod csv;
mod escape;
mod float;
pub(crate) mod json;
mod memo;
pub(crate) mod out;
mod stamp;
pub(crate) mod template;
mod text;

use std::io::Write;
use std::sync::{Arc, Mutex};

use tracemill_core::cpu::accelerated;
use tracemill_core::{Event, Nanos, PerClass, Result};

use self::out::Out;
use self::stamp::Stamper;
use self::template::Template;
use self::text::Style;
use crate::engine::scan::{Job, Needs, Run, lock};
use crate::{Outcome, Trace};

/// What [`Trace::print`] writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PrintFormat {
    /// For CTF, byte for byte babeltrace2's text.
    Text,
    /// One JSON object a line.
    JsonLines,
    /// A column for each key, with the context and fields as JSON.
    Csv,
}

/// How text shows a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeStyle {
    /// `hh:mm:ss.nnnnnnnnn`.
    TimeOfDay,
    /// The date, then the time of day.
    Date,
    /// Seconds from the clock's origin.
    Seconds,
    /// The clock's raw value.
    Cycles,
}

/// Settings for [`Trace::print`]. All but `format` concern text alone; the defaults are babeltrace2's.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PrintOptions {
    /// Text, JSON Lines or CSV.
    pub format: PrintFormat,
    /// How times are shown.
    pub time: TimeStyle,
    /// Shows times in UTC, not in the local time zone.
    pub utc: bool,
    /// Shows the time since the previous event.
    pub delta: bool,
    /// Uses terminal colours.
    pub color: bool,
    /// Also escapes the control characters past ASCII, which babeltrace2 lets through.
    pub terminal: bool,
    /// Names the time, the event's name and the like.
    pub header_names: bool,
    /// Names the contexts and the payload.
    pub scope_names: bool,
    /// Names the contexts' fields.
    pub context_names: bool,
    /// Names the payload's fields.
    pub payload_names: bool,
    /// Shows the trace's name.
    pub trace_name: bool,
    /// Shows the trace's `hostname` entry.
    pub hostname: bool,
    /// Shows the trace's `domain` entry.
    pub domain: bool,
    /// Shows the trace's `procname` entry.
    pub procname: bool,
    /// Shows the trace's `vpid` entry.
    pub vpid: bool,
    /// Shows the event's log level.
    pub log_level: bool,
    /// Shows the event's model URI.
    pub model_uri: bool,
}

impl Default for PrintOptions {
    fn default() -> Self {
        Self {
            format: PrintFormat::Text,
            time: TimeStyle::TimeOfDay,
            utc: false,
            delta: true,
            color: false,
            terminal: false,
            header_names: false,
            scope_names: false,
            context_names: true,
            payload_names: true,
            trace_name: false,
            hostname: true,
            domain: false,
            procname: true,
            vpid: true,
            log_level: false,
            model_uri: false,
        }
    }
}

/// One thread's templates for one trace.
pub(crate) struct Printer {
    stamper: Stamper,
    lines: Lines,
}

struct Lines {
    options: PrintOptions,
    style: Style,
    templates: PerClass<(bool, Template)>,
}

impl Trace {
    /// Writes the events in time order. `output` gets large pieces, so it needs no buffer.
    pub fn print(&self, options: &PrintOptions, mut output: impl Write + Send) -> Result<Outcome> {
        let job = Job::new(self, Needs::ORDERED);
        let mut outcome = job.begin()?;
        write_header(options, &mut output)?;
        print_job(&job, options, &mut output, &mut outcome)?;
        Ok(outcome)
    }
}

pub(crate) fn write_header(options: &PrintOptions, output: &mut dyn Write) -> Result<()> {
    Ok(output.write_all(if options.format == PrintFormat::Csv { csv::HEADER.as_bytes() } else { b"" })?)
}

fn print_job(
    job: &Arc<Job>,
    options: &PrintOptions,
    output: &mut (dyn Write + Send),
    outcome: &mut Outcome,
) -> Result<()> {
    // A buffer goes back to the thread that filled it, in whose cache it is.
    job.map_runs(
        usize::MAX,
        || (Printer::new(options), Arc::new(Mutex::new(Vec::<Out>::new()))),
        |(printer, spare), mut run| {
            let mut out = lock(spare).pop().unwrap_or_default();
            printer.stamper.resume_after(run.previous);
            printer.write_run(&mut out, &run);
            (out, spare.clone(), run.len(), std::mem::take(&mut run.notes))
        },
        |(mut out, spare, events, notes)| {
            output.write_all(out.as_bytes())?;
            out.truncate(0);
            lock(&spare).push(out);
            outcome.events += events as u64;
            notes.iter().try_for_each(|(.., note)| outcome.record(note, &job.options))
        },
    )?;
    Ok(output.flush()?)
}

impl Printer {
    pub fn new(options: &PrintOptions) -> Self {
        let style = Style::new(options);
        let lines = Lines { options: options.clone(), style, templates: PerClass::default() };
        Self { stamper: Stamper::new(options, &style), lines }
    }

    fn write_run(&mut self, out: &mut Out, run: &Run) {
        let (mut events, mut was_stamped) = (run.events(), false);
        while let Some(event) = if was_stamped {
            self.write_usual::<true>(out, &mut events)
        } else {
            self.write_usual::<false>(out, &mut events)
        } {
            let (is_stamped, template) = self.lines.get(event);
            if *is_stamped {
                self.stamper.write(out, event.time(), event.record().cycles);
            }
            template.write(out, event);
            was_stamped = *is_stamped;
        }
    }

    /// The hot loop, for lines with stamps or for lines without. It ends with the events, or gives the first that is of
    /// the other sort, or needs a new template or an unusual stamp.
    fn write_usual<'a, const STAMPED: bool>(
        &mut self,
        out: &mut Out,
        all: &mut (impl Iterator<Item = Event<'a>> + Clone),
    ) -> Option<Event<'a>> {
        accelerated(
            #[inline(always)]
            |_| {
                let mut events = all.clone();
                let unusual = loop {
                    let event = events.next()?;
                    let Some((is_stamped, template)) = self.lines.templates.known(event) else { break event };
                    if *is_stamped != STAMPED {
                        break event;
                    } else if !STAMPED {
                        template.write(out, event);
                    } else if let Some(stamp) = self.stamper.usual(event.time()) {
                        template.write_after(
                            out,
                            event,
                            event.slots(),
                            #[inline(always)]
                            |pen| self.stamper.write_usual(pen, stamp),
                        );
                    } else {
                        break event;
                    }
                };
                *all = events;
                Some(unusual)
            },
        )
    }

    /// The start of a line of text; the other formats have their time in the body.
    pub fn write_time(&mut self, out: &mut Out, time: Nanos, cycles: u64) {
        if self.lines.options.format == PrintFormat::Text {
            self.stamper.write(out, time, cycles);
        }
    }

    pub fn write_body(&mut self, out: &mut Out, event: Event<'_>) {
        self.lines.get(event).1.write(out, event);
    }
}

impl Lines {
    /// Whether the event's line starts with a stamp, and the rest of it.
    #[inline(always)]
    fn get(&mut self, event: Event<'_>) -> &mut (bool, Template) {
        self.templates.get(event, |class| {
            let has_time = event.batch().stream.clock.is_some();
            match self.options.format {
                PrintFormat::Text => (has_time, self.style.line(class, &self.options, has_time)),
                PrintFormat::JsonLines => (false, json::line(class, has_time)),
                PrintFormat::Csv => (false, csv::line(class, has_time)),
            }
        })
    }
}
