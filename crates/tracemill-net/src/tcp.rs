//! Collecting over TCP: a thread for each connection, so that one that stalls holds up no other.
//!
//! Each connection ends with an [`Answer`]: a receipt if the sender closed it and all is stored, else a refusal.

use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tracemill_heph::packet;
use tracemill_wire::frame::{Answer, Frame, HEADER, MAGIC, METADATA, PROBE};
use tracemill_wire::{MAX_HEPH_BYTES, is_wait};

use crate::store::{Store, TraceFormat};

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
    /// The bytes that were read.
    received: u64,
    /// Whether it was the sender that ended it, and so had no more to send.
    is_finished: bool,
}

pub fn serve(listener: &TcpListener, store: &Store, stop: &AtomicBool) -> io::Result<()> {
    rustix::net::listen(listener, 1024)?;
    listener.set_nonblocking(true)?;
    let open = &AtomicUsize::new(0);
    std::thread::scope(|scope| {
        loop {
            let is_stopping = stop.load(Relaxed);
            for (stream, _) in std::iter::from_fn(|| listener.accept().ok()).take(1024) {
                if open.load(Relaxed) >= MAX_CONNECTIONS {
                    store.refuse(&io::Error::other("there were more than 400 connections at once"));
                    answer(&stream, &Answer::Refused);
                    continue;
                }
                open.fetch_add(1, Relaxed);
                let work = move || {
                    answer(&stream, &receive(&stream, store, stop));
                    open.fetch_sub(1, Relaxed);
                };
                if let Err(error) = std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, work) {
                    open.fetch_sub(1, Relaxed);
                    store.refuse(&error);
                }
            }
            if is_stopping {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    })
}

/// A sender need not wait for the answer, so it is no failure if that cannot be written.
fn answer(mut stream: &TcpStream, answer: &Answer) {
    let _ = stream.write_all(answer.to_line().as_bytes());
}

fn receive(stream: &TcpStream, store: &Store, stop: &AtomicBool) -> Answer {
    let deadline = Some(Instant::now() + GREETING);
    let connection = Connection { stream, stop, deadline, received: 0, is_finished: false };
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, connection);
    let mut magic = [0; 4];
    let received = stream.set_nonblocking(false).and(stream.set_read_timeout(Some(POLL))).and_then(|()| {
        match reader.read_exact(&mut magic) {
            Ok(()) if magic == MAGIC => frames(&mut magic.chain(&mut reader), store),
            Ok(()) if packet::MAGICS.contains(&magic) => heph(&mut magic.chain(&mut reader), store),
            Ok(()) if magic == PROBE => Ok(()),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    });
    let connection = reader.get_ref();
    match received {
        Ok(()) if connection.is_finished || magic == PROBE => return Answer::Stored { bytes: connection.received },
        // The collector was stopped between two units.
        Ok(()) => {}
        Err(error) if error.kind() == ErrorKind::InvalidData => store.count(|counts| counts.noise += 1),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => store.count(|counts| counts.cut += 1),
        Err(error) => store.refuse(&error),
    }
    Answer::Refused
}

fn frames(reader: &mut impl BufRead, store: &Store) -> io::Result<()> {
    let mut traces = HashMap::new();
    let mut header = [0; HEADER];
    while !reader.fill_buf()?.is_empty() {
        reader.read_exact(&mut header)?;
        let is_allowed =
            |frame: &Frame| frame.offset == 0 && (frame.stream != METADATA || frame.size <= MAX_METADATA_BYTES);
        let frame = Frame::parse(&header).filter(is_allowed).ok_or(ErrorKind::InvalidData)?;
        let known = traces.len();
        let folder = match traces.entry(frame.trace) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) if frame.stream == METADATA && known < MAX_TRACES => {
                entry.insert(store.add_trace(TraceFormat::Ctf)?)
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
    let mut path = None;
    let mut pending = Vec::new();
    loop {
        let bytes = reader.fill_buf()?;
        let count = bytes.len();
        let mut whole = 0;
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
            let path = if let Some(path) = &path { path } else { &*path.insert(store.add_trace(TraceFormat::Heph)?) };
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
                Err(error) if is_wait(&error) && !is_stopping => {}
                Err(_) => return Ok(0),
                Ok(count) => {
                    // The first bytes are the greeting.
                    if self.received == 0 {
                        self.deadline = None;
                    }
                    self.received += count as u64;
                    self.is_finished = count == 0;
                    return Ok(count);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Shutdown, SocketAddr};
    use std::sync::Arc;

    use tracemill_core::Result;

    use super::*;
    use crate::{Collected, Collector};
    use tracemill_wire::{Endpoint, Packet, Sender};

    const PATIENCE: Duration = Duration::from_secs(20);

    fn connect(address: SocketAddr, patience: Duration) -> Result<Sender> {
        Sender::connect(&Endpoint::parse(&format!("tcp://{address}"))?, 0, patience, Arc::default())
    }

    /// Sends 4 bytes of metadata, and packets of 1,000 bytes.
    fn send(mut sender: Sender, packets: usize) -> Result<()> {
        sender.metadata(0, b"meta".to_vec())?;
        for _ in 0..packets {
            let packet = Packet { bytes: &[7; 1000], events: 1, discarded_at: 0, head_bits: 0, is_timed: false };
            sender.packet(0, 0, packet)?;
        }
        sender.finish()
    }

    /// Runs a collector for as long as `client` takes.
    fn collect<T>(quota: u64, client: impl FnOnce(SocketAddr) -> T) -> (T, Collected) {
        let folder = tempfile::tempdir().unwrap();
        let collector = Collector::bind("tcp://:0", folder.path(), quota).unwrap();
        let address = collector.address().unwrap();
        let stop = Arc::new(AtomicBool::new(false));
        let flag = stop.clone();
        let server = std::thread::spawn(move || collector.run(&flag).unwrap());
        let result = client(address);
        stop.store(true, Relaxed);
        (result, server.join().unwrap())
    }

    /// Sends to a peer that reads each connection to its end, gives it the next of `answers`, and then goes away.
    fn send_to_peer(answers: &'static [&'static str]) -> Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let sender = connect(listener.local_addr().unwrap(), PATIENCE)?;
        std::thread::spawn(move || {
            for answer in answers {
                let (mut stream, _) = listener.accept().unwrap();
                io::copy(&mut stream, &mut io::sink()).unwrap();
                stream.write_all(answer.as_bytes()).unwrap();
            }
        });
        send(sender, 1)
    }

    fn exchange(address: SocketAddr, bytes: &[u8]) -> Answer {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(bytes).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        Answer::read(stream).unwrap()
    }

    #[test]
    fn a_stored_trace_gets_a_receipt() {
        let (sent, counts) = collect(1 << 20, |address| send(connect(address, PATIENCE)?, 300));
        sent.unwrap();
        assert_eq!((counts.traces, counts.bytes, counts.noise), (1, 300_004, 0));
    }

    #[test]
    fn a_quota_that_takes_nothing_or_only_a_part_fails_the_sender() {
        for (quota, packets, stored) in [(1, 1, 0), (3 * 4096 + 2500, 3, 2004), (3 * 4096 + 2500, 20_000, 2004)] {
            let (sent, counts) = collect(quota, |address| send(connect(address, PATIENCE)?, packets));
            assert!(sent.unwrap_err().to_string().contains("did not keep everything\n  Its quota"));
            assert_eq!((counts.bytes, counts.refused), (stored, 1));
        }
    }

    #[test]
    fn a_collector_that_stops_between_units_gives_no_receipt() {
        let frame = Frame { stream: METADATA, sequence: 1, size: 1, ..Frame::default() };
        let (stream, counts) = collect(1 << 20, |address| {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(&[frame.to_bytes(), vec![0]].concat()).unwrap();
            stream
        });
        assert_eq!((Answer::read(stream).unwrap(), counts.bytes), (Answer::Refused, 1));
    }

    #[test]
    fn noise_and_a_cut_unit_are_refused_and_the_probe_is_neither() {
        let cut = Frame { stream: METADATA, sequence: 1, size: 9, ..Frame::default() }.to_bytes();
        let (answers, counts) =
            collect(1 << 20, |address| [&b"GET /"[..], &cut, &PROBE].map(|bytes| exchange(address, bytes)));
        assert_eq!(answers, [Answer::Refused, Answer::Refused, Answer::Stored { bytes: 4 }]);
        assert_eq!((counts.noise, counts.cut), (1, 1));
    }

    #[test]
    fn silence_is_success_only_from_a_collector_that_gives_no_receipts() {
        send_to_peer(&["", "REFUSED\n"]).unwrap();
        let killed: &[&str] = &[""];
        let restarted: &[&str] = &["", "STORED 4\n"];
        let sink: &[&str] = &["", ""];
        let web_server: &[&str] = &["HTTP/1.1 400 Bad Request\r\n"];
        for answers in [killed, restarted, sink, web_server] {
            assert!(send_to_peer(answers).unwrap_err().to_string().contains("no collector confirmed"), "{answers:?}");
        }
    }

    #[test]
    fn a_receipt_for_fewer_bytes_fails_the_sender() {
        send_to_peer(&["STORED 1116\n"]).unwrap();
        assert!(send_to_peer(&["STORED 60\n"]).unwrap_err().to_string().contains("did not keep everything"));
    }

    #[test]
    fn a_peer_that_never_answers_fails_the_sender() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let sender = connect(listener.local_addr().unwrap(), POLL).unwrap();
        assert!(send(sender, 1).unwrap_err().to_string().contains("no answer"));
    }
}
