//! Standard input, a FIFO or a serial device, whose bytes are taken as they come.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::termios::{ControlModes, InputModes, OptionalActions, Termios, tcgetattr, tcgetsid, tcsetattr};
use tracemill_core::{Error, Result};

use super::paths::is_stdin;

/// How often it looks whether it is to stop.
const POLL: Duration = Duration::from_millis(10);
const READ_BYTES: usize = 256 << 10;
/// Once it is to stop, it takes what has arrived already, but no more than a pipe can hold.
const LAST_BYTES: usize = 1 << 20;

pub struct Inlet {
    file: File,
    path: PathBuf,
    /// Of a serial device, the settings that it gets back.
    settings: Option<Termios>,
}

impl Inlet {
    /// Whether the bytes at a path come over time. `-` is standard input.
    pub fn is_one(path: &Path) -> bool {
        let about = if is_stdin(path) { stdin().and_then(|file| file.metadata()) } else { path.metadata() };
        about.map(|about| about.file_type()).is_ok_and(|ty| ty.is_fifo() || ty.is_char_device() || ty.is_socket())
    }

    /// A serial device is set to pass on every byte as it is, at `baud` if that is given.
    pub fn open(path: &Path, baud: Option<u32>) -> Result<Self> {
        // It waits neither for a FIFO's writer nor for a modem's carrier.
        let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let open = || Ok(File::from(rustix::fs::open(path, flags, Mode::empty())?));
        let file = if is_stdin(path) { stdin() } else { open() }.map_err(|error| Error::file(path, error))?;
        let mut inlet = Self { file, path: path.into(), settings: None };
        // The user's own terminal must go on making Ctrl-C a signal.
        if inlet.file.is_terminal() && tcgetsid(&inlet.file).is_err() {
            inlet.make_raw(baud).map_err(|error| Error::file(path, format_args!("cannot be set up: {error}")))?;
        } else if baud.is_some() {
            return Err(Error::usage(format_args!("--baud is for a serial device, and {} is none", path.display())));
        }
        Ok(inlet)
    }

    pub fn is_serial(&self) -> bool {
        self.settings.is_some()
    }

    /// Gives `take` all that arrives, until the input ends or `stops` says so. Returns whether it was stopped.
    pub fn pour(&self, stops: impl Fn() -> bool, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<bool> {
        let mut buffer = vec![0; READ_BYTES];
        let mut last_bytes = None;
        loop {
            if last_bytes.is_none() && stops() {
                last_bytes = Some(0);
            }
            let patience = if last_bytes.is_some() { Duration::ZERO } else { POLL };
            match self.read(&mut buffer, patience).map_err(|error| Error::file(&self.path, error))? {
                // An interrupt also ends the program at the other end of a pipe.
                Some(0) => return Ok(last_bytes.is_some() || stops()),
                Some(count) => {
                    take(&buffer[..count])?;
                    last_bytes = last_bytes.map(|bytes| bytes + count);
                }
                None if last_bytes.is_some() => return Ok(true),
                None => {}
            }
            if last_bytes.is_some_and(|bytes| bytes >= LAST_BYTES) {
                return Ok(true);
            }
        }
    }

    /// `None` if nothing has come in time.
    fn read(&self, buffer: &mut [u8], patience: Duration) -> io::Result<Option<usize>> {
        let timeout = Timespec { tv_sec: 0, tv_nsec: patience.subsec_nanos().into() };
        match poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&timeout)) {
            Ok(0) | Err(Errno::INTR) => return Ok(None),
            ready => ready?,
        };
        match (&self.file).read(buffer) {
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(None),
            // The device was unplugged, or the other side of a pseudo-terminal closed.
            Err(error) if self.is_serial() && Errno::from_io_error(&error) == Some(Errno::IO) => Ok(Some(0)),
            read => read.map(Some),
        }
    }

    fn make_raw(&mut self, baud: Option<u32>) -> io::Result<()> {
        let before = tcgetattr(&self.file)?;
        let mut raw = before.clone();
        raw.make_raw();
        raw.input_modes -= InputModes::IXOFF;
        raw.control_modes |= ControlModes::CREAD | ControlModes::CLOCAL;
        if let Some(baud) = baud {
            raw.set_speed(baud)?;
        }
        tcsetattr(&self.file, OptionalActions::Now, &raw)?;
        self.settings = Some(before);
        Ok(())
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        if let Some(settings) = &self.settings {
            let _ = tcsetattr(&self.file, OptionalActions::Now, settings);
        }
    }
}

fn stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}
