//! The `tracemill` command as a function, for the binary and for the Python package. It has arguments and messages,
//! and no logic: that is in the `tracemill` crate.

mod args;
mod babeltrace;
mod calls;
mod commands;
mod component;
mod console;
mod input;
mod output;
#[cfg(target_os = "linux")]
mod pipe;
mod record;
mod server;
mod settings;
mod signals;
mod status;
mod view;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};
use tracemill::ErrorKind;

use self::status::Status;

/// Runs a command line, whose first word is the program's name, and gives the exit status.
pub fn run(arguments: Vec<OsString>) -> u8 {
    let console = console::Console::new();
    let result = babeltrace::normalize(arguments, args::Cli::command).and_then(|arguments| {
        match args::Cli::try_parse_from(arguments) {
            Ok(cli) => commands::run(cli.command, &console),
            Err(error) => {
                let _ = error.print();
                Ok(if error.use_stderr() { Status::Usage } else { Status::Whole })
            }
        }
    });
    // Whoever closed the pipe has seen enough, of the events and of us.
    if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::ClosedPipe) {
        return 0;
    }
    console.finish();
    result.map(Status::code).unwrap_or_else(|error| {
        console.error(&error);
        match error.kind() {
            ErrorKind::Usage => Status::Usage.code(),
            ErrorKind::Cancelled => signals::INTERRUPTED,
            _ => Status::Refused.code(),
        }
    })
}

/// For `sql`, which runs outside [`run`]: has an interrupt remove the temporary files and end the process.
#[doc(hidden)]
pub fn exit_on_interrupts() {
    signals::catch(&std::sync::Arc::default(), std::time::Duration::ZERO);
}
