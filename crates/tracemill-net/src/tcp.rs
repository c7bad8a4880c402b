//! Collecting over TCP: a thread for each connection, so that one that stalls holds up no other.

use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tracemill_heph::packet;

use crate::store::Store;
use crate::wire::{Frame, HEADER, MAGIC, METADATA, REFUSED};

pub const MAX_HEPH_BYTES: usize = 1 << 20;
const MAX_CONNECTIONS: usize = 400;
const MAX_TRACES: usize = 1024;
const MAX_METADATA_BYTES: u64 = 128 << 20;
const BUFFER_BYTES: usize = 128 << 10;
const POLL: Duration = Duration::from_millis(100);
/// A connection that sends nothing for this long at its start is closed.
const GREETING: Duration = Duration::from_secs(10);
/// After a stop, what keeps coming is taken for this long.
const GRACE: Duration = Duration::from_secs(1);

/// A connection that ends when the collector stops.
struct Connection<'a> {
    stream: &'a TcpStream,
    stop: &'a AtomicBool,
    deadline: Option<Instant>,
    is_silent: bool,
}

pub fn serve(listener: &TcpListener, store: &Store, stop: &AtomicBool) -> io::Result<()> {
    rustix::net::listen(listener, 1024)?;
    listener.set_nonblocking(true)?;
    let open = &AtomicUsize::new(0);
    std::thread::scope(|scope| {
        loop {
            let is_stopping = stop.load(Relaxed);
            for (stream, _) in std::iter::from_fn(|| listener.accept().ok()).take(1024) {
                let work = move || {
                    receive(&stream, store, stop);
                    open.fetch_sub(1, Relaxed);
                };
                let start = || std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, work);
                if open.fetch_add(1, Relaxed) >= MAX_CONNECTIONS || start().is_err() {
                    open.fetch_sub(1, Relaxed);
                    store.refuse(&io::Error::other("there were more than 400 connections at once"));
                }
            }
            if is_stopping {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    })
}

fn receive(mut stream: &TcpStream, store: &Store, stop: &AtomicBool) {
    let connection = Connection { stream, stop, deadline: Some(Instant::now() + GREETING), is_silent: true };
    let (mut reader, mut magic) = (BufReader::with_capacity(BUFFER_BYTES, connection), [0; 4]);
    let received = stream.set_nonblocking(false).and(stream.set_read_timeout(Some(POLL))).and_then(|()| {
        match reader.read_exact(&mut magic) {
            Ok(()) if magic == MAGIC => frames(&mut magic.chain(reader), store),
            Ok(()) if packet::MAGICS.contains(&magic) => heph(&mut magic.chain(reader), store),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    });
    match received {
        Ok(()) => return,
        Err(error) if error.kind() == ErrorKind::InvalidData => store.count(|counts| counts.noise += 1),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => store.count(|counts| counts.cut += 1),
        Err(error) => store.refuse(&error),
    }
    let _ = stream.write_all(REFUSED);
}

fn frames(reader: &mut impl BufRead, store: &Store) -> io::Result<()> {
    let (mut traces, mut header) = (HashMap::new(), [0; HEADER]);
    while !reader.fill_buf()?.is_empty() {
        reader.read_exact(&mut header)?;
        let is_allowed =
            |frame: &Frame| frame.offset == 0 && (frame.stream != METADATA || frame.size <= MAX_METADATA_BYTES);
        let (frame, known) = (Frame::parse(&header).filter(is_allowed).ok_or(ErrorKind::InvalidData)?, traces.len());
        let folder = match traces.entry(frame.trace) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) if frame.stream == METADATA && known < MAX_TRACES => {
                entry.insert(store.add_trace(false)?)
            }
            Entry::Vacant(_) => return Err(ErrorKind::InvalidData.into()),
        };
        let copy = |write: &mut dyn FnMut(&[u8]) -> io::Result<()>| {
            let mut left = frame.size;
            while left > 0 {
                let bytes =
                    Some(reader.fill_buf()?).filter(|bytes| !bytes.is_empty()).ok_or(ErrorKind::UnexpectedEof)?;
                let count = left.min(bytes.len() as u64) as usize;
                write(&bytes[..count])?;
                reader.consume(count);
                left -= count as u64;
            }
            Ok(())
        };
        if frame.stream == METADATA {
            store.metadata(folder, copy)
        } else {
            store.append(&Store::stream_path(folder, frame.stream), copy)
        }?;
    }
    Ok(())
}

fn heph(reader: &mut impl BufRead, store: &Store) -> io::Result<()> {
    let (mut path, mut pending) = (None, Vec::new());
    loop {
        let bytes = reader.fill_buf()?;
        let (count, mut whole) = (bytes.len(), 0);
        pending.extend_from_slice(bytes);
        reader.consume(count);
        let is_noise = loop {
            let rest = &pending[whole..];
            match packet::size(rest).filter(|&size| size <= MAX_HEPH_BYTES).map(|size| rest.get(..size)) {
                Some(Some(packet)) if tracemill_heph::is_sound(packet) => whole += packet.len(),
                Some(None) => break false,
                _ => break rest.len() >= 8,
            }
        };
        if whole > 0 {
            let path = if let Some(path) = &path { path } else { &*path.insert(store.add_trace(true)?) };
            store.append(path, |write| write(&pending[..whole]))?;
            pending.drain(..whole);
        }
        match (is_noise, count, pending.len()) {
            (true, ..) => return Err(ErrorKind::InvalidData.into()),
            (_, 0, 0) => return Ok(()),
            (_, 0, _) => return Err(ErrorKind::UnexpectedEof.into()),
            _ => {}
        }
    }
}

impl Read for Connection<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let is_stopping = self.stop.load(Relaxed);
            if is_stopping && self.deadline.is_none() {
                self.deadline = Some(Instant::now() + GRACE);
            }
            if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            match self.stream.read(buffer) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
                        && !is_stopping => {}
                Err(_) => return Ok(0),
                read => {
                    self.deadline = self.deadline.filter(|_| !std::mem::take(&mut self.is_silent));
                    return read;
                }
            }
        }
    }
}
