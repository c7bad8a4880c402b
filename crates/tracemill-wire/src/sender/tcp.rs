//! Sending over TCP. That the peer took the bytes proves nothing: success needs the collector's word.
//!
//! A collector ends a connection with a receipt or a refusal. One of version 0.1.0 gives no receipt and only closes,
//! as a killed collector or some other server does too. So after a silent close, a second connection asks who is
//! there, and silence counts as success only if such a collector is, still running.

use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::failure::Failure;
use crate::frame::{Answer, Frame, PROBE};

/// The largest Heph packet that a collector takes.
pub const MAX_HEPH_BYTES: usize = 1 << 20;
const BUFFER_BYTES: usize = 128 << 10;
/// How often a wait looks whether it was cancelled; and how long one attempt to connect takes.
const POLL: Duration = Duration::from_millis(100);
const ATTEMPT: Duration = Duration::from_secs(3);
/// The probe waits behind no data, so a collector answers it at once.
const PROBE_PATIENCE: Duration = Duration::from_secs(5);

pub struct TcpLink {
    writer: BufWriter<Connection>,
    address: SocketAddr,
    /// The bytes written, which a receipt must match.
    sent: u64,
}

/// A connection on which no wait outlasts `patience` or a cancellation.
struct Connection {
    stream: TcpStream,
    patience: Duration,
    cancel: Arc<AtomicBool>,
}

impl TcpLink {
    pub fn connect(address: SocketAddr, patience: Duration, cancel: Arc<AtomicBool>) -> io::Result<Self> {
        let connection = Connection::open(address, patience, cancel)?;
        Ok(Self { writer: BufWriter::with_capacity(BUFFER_BYTES, connection), address, sent: 0 })
    }

    /// Sends a frame, and as many bytes of `content` as it announces.
    pub fn unit(&mut self, frame: Frame, content: impl Read) -> io::Result<()> {
        self.bare(&frame.to_bytes())?;
        let copied = io::copy(&mut content.take(frame.size), &mut self.writer).map_err(|error| self.broken(error))?;
        self.sent += copied;
        if copied < frame.size {
            return Err(io::Error::other("a stream file shrank while it was being sent"));
        }
        Ok(())
    }

    pub fn bare(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.sent += bytes.len() as u64;
        self.writer.write_all(bytes).map_err(|error| self.broken(error))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.broken(error))
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.flush()?;
        self.writer.get_ref().stream.shutdown(Shutdown::Write).map_err(|error| self.broken(error))?;
        match Answer::read(self.writer.get_mut()).map_err(unconfirmed)? {
            Answer::Stored { bytes } if bytes == self.sent => Ok(()),
            Answer::Stored { .. } | Answer::Refused => Err(refused()),
            Answer::Silence if self.is_collector_without_receipts() => Ok(()),
            Answer::Silence => Err(unconfirmed("the connection was closed")),
            Answer::Other => Err(unconfirmed("the answer is not a collector's")),
        }
    }

    /// Such a collector takes the probe for noise, and refuses it.
    fn is_collector_without_receipts(&self) -> bool {
        let first = self.writer.get_ref();
        let ask = || {
            let mut second = Connection::open(self.address, first.patience.min(PROBE_PATIENCE), first.cancel.clone())?;
            second.write_all(&PROBE)?;
            second.stream.shutdown(Shutdown::Write)?;
            Answer::read(&mut second)
        };
        // Bytes that reach a closed connection reset it, and that may show only after its end was read.
        ask().is_ok_and(|answer| answer == Answer::Refused) && matches!(first.stream.take_error(), Ok(None))
    }

    /// Why writing failed. A collector that refuses says so before it hangs up.
    fn broken(&mut self, error: io::Error) -> io::Error {
        let connection = self.writer.get_mut();
        // Nothing waits for this peer again: neither its answer here, nor the buffer when it is dropped.
        connection.patience = Duration::ZERO;
        match Answer::read(connection) {
            Ok(Answer::Refused) => refused(),
            _ => unconfirmed(error),
        }
    }
}

impl Connection {
    fn open(address: SocketAddr, patience: Duration, cancel: Arc<AtomicBool>) -> io::Result<Self> {
        let stream = persist(patience, &cancel, || TcpStream::connect_timeout(&address, patience.min(ATTEMPT)))?;
        stream.set_write_timeout(Some(POLL))?;
        stream.set_read_timeout(Some(POLL))?;
        Ok(Self { stream, patience, cancel })
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        persist(self.patience, &self.cancel, || self.stream.read(buffer))
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        persist(self.patience, &self.cancel, || self.stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Tries again what timed out, until `patience` is over or `cancel` is set.
fn persist<T>(patience: Duration, cancel: &AtomicBool, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(error) if is_wait(&error) => {}
            done => return done,
        }
        if start.elapsed() >= patience || cancel.load(Ordering::Relaxed) {
            return Err(io::Error::new(ErrorKind::TimedOut, format!("no answer in {} s", patience.as_secs())));
        }
    }
}

/// Whether an error of a socket with a timeout means only that nothing has happened yet.
pub fn is_wait(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

fn refused() -> io::Error {
    io::Error::other(Failure {
        cause: "the collector did not keep everything".into(),
        advice: "Its quota or its disk may be full, or it was stopped.",
    })
}

fn unconfirmed(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(Failure {
        cause: format!("no collector confirmed that the trace is stored: {cause}"),
        advice: "Check that `tracemill collect` is running there, and send the trace again.",
    })
}
