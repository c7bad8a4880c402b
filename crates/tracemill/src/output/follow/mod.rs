//! Prints growing traces: each event once, and in order if it arrives in time.

mod backlog;
mod printed;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use tracemill_core::{Event, Result};

use self::backlog::{Backlog, Line};
use self::printed::Printed;
use super::print::out::Out;
use super::print::{PrintOptions, Printer, write_header};
use crate::engine::follow::Audience;

pub struct LinePrinter<'a> {
    options: &'a PrintOptions,
    output: &'a mut dyn Write,
    /// For the classes of the round at hand.
    printer: Printer,
    /// For the times, whose deltas run on from round to round.
    stamper: Printer,
    line: Out,
    printed: Printed,
    backlog: Backlog,
    written: u64,
    limit: u64,
}

impl<'a> LinePrinter<'a> {
    pub fn new(options: &'a PrintOptions, output: &'a mut dyn Write, limit: u64) -> Result<Self> {
        write_header(options, output)?;
        Ok(Self {
            options,
            output,
            printer: Printer::new(options),
            stamper: Printer::new(options),
            line: Out::default(),
            printed: Printed::default(),
            backlog: Backlog::default(),
            written: 0,
            limit,
        })
    }

    fn write_while(&mut self, is_ripe: impl Fn(&Line) -> bool) -> Result<()> {
        let mut out = Out::default();
        while self.wants_more()
            && let Some(line) = self.backlog.pop(&is_ripe)
        {
            if let Some(time) = line.time {
                self.stamper.write_time(&mut out, time, line.cycles);
            }
            out.bytes(&line.text);
            self.written += 1;
        }
        self.output.write_all(out.as_bytes())?;
        Ok(self.output.flush()?)
    }
}

impl Audience for LinePrinter<'_> {
    fn wants_more(&self) -> bool {
        self.written < self.limit
    }

    fn start_round(&mut self) {
        self.printer = Printer::new(self.options);
    }

    fn event(&mut self, event: Event<'_>) -> Result<()> {
        self.line.truncate(0);
        self.printer.write_body(&mut self.line, event);
        if self.printed.add(event, self.line.as_bytes()) {
            self.backlog.push(event.ts(), event.record().cycles, self.line.as_bytes());
        }
        if self.backlog.is_full() { self.write_while(|_| false) } else { Ok(()) }
    }

    fn end_round(&mut self) {
        self.backlog.end_round();
    }

    fn rewind(&mut self, path: &Path) {
        self.printed.rewind(path);
    }

    fn release(&mut self, hold: Duration, cycles: u64) -> Result<()> {
        let ripe_time = self.backlog.ripe_time(hold);
        self.write_while(|line| line.time <= ripe_time || line.cycles < cycles)
    }

    fn finish(mut self) -> Result<u64> {
        self.write_while(|_| true)?;
        Ok(self.written)
    }
}
