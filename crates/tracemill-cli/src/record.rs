//! `record`: runs a program in an environment that starts the tracer in it. The program writes its own trace.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use tracemill::{Error, Options, Result};

use crate::args::Record;
use crate::console::Console;
use crate::status::Status;

/// It has the hooks that `-finstrument-functions` calls.
const LIBRARY: &str = "libtracemill_record.so";

pub fn run(record: &Record, console: &Console) -> Result<Status> {
    let program = Path::new(&record.command[0]);
    let library = library()?;
    let is_new = !record.output.exists();
    let folder = new_folder(&record.output)?;
    let mut command = Command::new(program);
    command.args(&record.command[1..]).env("TRACEMILL_RECORD", &folder);
    if let Some(library) = &library {
        command.env("LD_PRELOAD", after_own("LD_PRELOAD", library.into()));
        // AddressSanitizer otherwise refuses to be loaded after any other library.
        command.env("ASAN_OPTIONS", after_own("ASAN_OPTIONS", "verify_asan_link_order=0".into()));
    }
    let ended = run_to_end(&mut command).map_err(|error| Error::file(program, format_args!("cannot be run: {error}")));

    let processes = folder.read_dir().map_or(0, Iterator::count);
    if processes == 0 && is_new {
        let _ = std::fs::remove_dir(&folder);
    }
    let ended = ended?;
    if let Some(signal) = ended.signal() {
        console.say("warning", format_args!("the program was ended by signal {signal}"));
    }
    let code = ended.code().or(ended.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
    if processes == 0 {
        console.error(&nothing_recorded(program, library.is_some()));
        return Ok(Status::OfProgram(code.max(1)));
    }
    let outcome = console.attach(Options::new(), false).open([&folder])?.check()?;
    console.finish();
    let plural = if processes == 1 { "" } else { "es" };
    console.say("done", format_args!("{} events of {processes} process{plural}", outcome.events));
    Ok(Status::OfProgram(code))
}

/// Passes on the signals that other processes send. Those of the terminal reach the program by themselves.
fn run_to_end(command: &mut Command) -> std::io::Result<ExitStatus> {
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(crate::signals::heeded().into_iter().chain([SIGCHLD]))?;
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let sent = signals.wait().filter(|info| info.si_signo != SIGCHLD && info.si_code <= 0);
        for signal in sent.filter_map(|info| Signal::from_named_raw(info.si_signo)) {
            let _ = kill_process(Pid::from_child(&child), signal);
        }
    }
}

/// Where `./install` and cargo put it, unless the user names it.
fn library() -> Result<Option<PathBuf>> {
    let found = match std::env::var_os("TRACEMILL_RECORD_LIBRARY").map(PathBuf::from) {
        Some(given) => Some(given.canonicalize().map_err(|error| Error::file(&given, error))?),
        None => {
            let own = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
            let near = own.into_iter().flat_map(|folder| [folder.join("../lib"), folder]);
            let home = dirs::home_dir().map(|home| home.join(".local/lib"));
            let folders = near.chain(home).chain(["/usr/local/lib", "/usr/lib"].map(PathBuf::from));
            folders.into_iter().find_map(|folder| folder.join(LIBRARY).canonicalize().ok())
        }
    };
    match found {
        Some(path) if path.to_string_lossy().contains([' ', ':']) => {
            let advice = "Copy it elsewhere, and name the copy in TRACEMILL_RECORD_LIBRARY.";
            Err(Error::file(&path, "the loader cannot preload a path with a space or a colon").advise(advice))
        }
        found => Ok(found),
    }
}

fn new_folder(path: &Path) -> Result<PathBuf> {
    let made = std::fs::create_dir_all(path).and_then(|()| Ok((path.read_dir()?.count(), path.canonicalize()?)));
    match made.map_err(|error| Error::file(path, error))? {
        (0, folder) => Ok(folder),
        _ => Err(Error::file(path, "the folder is not empty").advise("A recording never replaces anything.")),
    }
}

/// A list in the environment, with one more item.
fn after_own(variable: &str, item: OsString) -> OsString {
    let own = std::env::var_os(variable).filter(|own| !own.is_empty());
    own.into_iter().chain([item]).collect::<Vec<_>>().join(":".as_ref())
}

fn nothing_recorded(program: &Path, has_library: bool) -> Error {
    let error = Error::file(program, "it recorded no event")
        .advise("Build it with -finstrument-functions and not with -static, or link it with the tracer.");
    if has_library {
        return error;
    }
    error.advise(format_args!("The first needs {LIBRARY}: run ./install, or name it in TRACEMILL_RECORD_LIBRARY."))
}
