//! Events as text, JSON Lines or CSV. Each class is compiled to a template, and threads format runs side by side.

pub(crate) mod cell;
mod csv;
mod described;
mod escape;
mod float;
pub(crate) mod json;
mod memo;
mod options;
pub(crate) mod out;
mod stamp;
pub(crate) mod template;
mod text;
mod times;

use std::io::Write;
use std::sync::{Arc, Mutex};

use tracemill_core::cpu::accelerated;
use tracemill_core::{Event, Nanos, PerClass, Result};
use tracemill_symbols::SYMBOLS;
use tracemill_symbols::babeltrace::Describer;

pub use self::options::{DebugInfoOptions, PrintFormat, PrintOptions, TimeStyle};
use self::out::Out;
use self::stamp::Stamper;
use self::template::Template;
use self::text::Style;
use crate::analysis::symbols::debug_info;
use crate::engine::scan::{Described, Job, Needs, Run, lock};
use crate::{Outcome, Trace};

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
        let trace = options.debug_info.as_ref().map_or_else(|| Ok(self.clone()), |debug| self.described(debug))?;
        let job = Job::new(&trace, Needs::ORDERED);
        let mut outcome = job.begin()?;
        write_header(options, &mut output)?;
        print_job(&job, options, &mut output, &mut outcome)?;
        Ok(outcome)
    }

    fn described(&self, options: &DebugInfoOptions) -> Result<Self> {
        let DebugInfoOptions { dir, target_prefix, full_path } = options.clone();
        let first_root = || self.options().settings.paths(&SYMBOLS).find(|path| path.is_dir());
        let prefix = target_prefix.or_else(|| Some(first_root()?.to_string_lossy().into()));
        debug_info::described(self, move || Describer::new(dir.clone(), prefix.clone(), full_path))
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
            (out, spare.clone(), run.len(), run.take_notes())
        },
        |(mut out, spare, events, notes)| {
            output.write_all(out.as_bytes())?;
            out.truncate(0);
            lock(&spare).push(out);
            outcome.events += events as u64;
            notes.iter().try_for_each(|note| outcome.record(note, job.options()))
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
        if let Some(descriptions) = &run.descriptions.all {
            return self.write_described(out, run, descriptions);
        }
        let mut events = run.events();
        let mut was_stamped = false;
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

    #[inline(never)]
    fn write_described(&mut self, out: &mut Out, run: &Run, descriptions: &boxcar::Vec<Described>) {
        accelerated(
            #[inline(always)]
            |_| {
                for (event, &place) in run.events().zip(&run.descriptions.places) {
                    let Described { description, spelled } = &descriptions[place as usize];
                    let text =
                        spelled.get_or_init(|| described::spell(description, &self.lines.options, &self.lines.style));
                    let (is_stamped, template) = self.lines.get(event);
                    let usual_stamp = if *is_stamped { self.stamper.usual(event.time()) } else { None };
                    if *is_stamped && usual_stamp.is_none() {
                        self.stamper.write(out, event.time(), event.record().cycles);
                    }
                    template.write_inserting(
                        out,
                        event,
                        text,
                        #[inline(always)]
                        |pen| {
                            if let Some(stamp) = usual_stamp {
                                self.stamper.write_usual(pen, stamp);
                            }
                        },
                    );
                }
            },
        );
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
            let is_described = self.options.debug_info.is_some() && debug_info::is_described(class);
            match self.options.format {
                PrintFormat::Text => (has_time, self.style.line(class, &self.options, has_time, is_described)),
                PrintFormat::JsonLines => (false, json::line(class, has_time, is_described)),
                PrintFormat::Csv => (false, csv::line(class, has_time, is_described)),
            }
        })
    }
}
