//! The `tracemill` command as a function, for the binary and for the Python package. It has arguments and messages,
//! and no logic: that is in the `tracemill` crate.

mod args;
mod babeltrace;
mod commands;
mod console;
mod output;
mod settings;
mod signals;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};
use tracemill::{ErrorKind, Outcome};

const REFUSED: u8 = 1;
const USAGE: u8 = 2;
const DAMAGED: u8 = 3;

/// Runs a command line, whose first word is the program's name, and gives the exit status.
pub fn run(arguments: Vec<OsString>) -> u8 {
    let console = console::Console::new();
    let result = babeltrace::normalize(arguments, args::Cli::command).and_then(|arguments| {
        match args::Cli::try_parse_from(arguments) {
            Ok(cli) => commands::run(cli.command, &console)
                .map(|outcome| if Outcome::is_damaged(&outcome) { DAMAGED } else { 0 }),
            Err(error) => {
                let _ = error.print();
                Ok(if error.use_stderr() { USAGE } else { 0 })
            }
        }
    });
    // Whoever closed the pipe has seen enough, of the events and of us.
    if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::ClosedPipe) {
        return 0;
    }
    console.finish();
    result.unwrap_or_else(|error| {
        console.error(&error);
        match error.kind() {
            ErrorKind::Usage => USAGE,
            ErrorKind::Cancelled => signals::INTERRUPTED,
            _ => REFUSED,
        }
    })
}

/// For `sql`, which runs outside [`run`]: has an interrupt remove the temporary files and end the process.
#[doc(hidden)]
pub fn exit_on_interrupts() {
    signals::catch(&std::sync::Arc::default(), std::time::Duration::ZERO);
}
