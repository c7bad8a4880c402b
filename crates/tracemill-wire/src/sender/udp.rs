//! Sending over UDP: paced, and with what a collector cannot do without said more than once.
//!
//! That is the metadata, and the tallies of what was sent. A stream is tallied before its first packet, now and then
//! while it grows, and at the end. So a collector that got anything of a stream most likely knows what it missed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use crate::frame::{DATAGRAM_PAYLOAD, Frame, Packet};
use crate::head::Blank;
use crate::tally::{CtfCount, HephCount, Tally, heph_place};

/// The largest UDP payload over IPv4.
pub const MAX_DATAGRAM: usize = 65_507;
/// Metadata is sent again after this long, or after this many datagrams and four times its own size.
const REPEAT_AFTER: Duration = Duration::from_millis(500);
const REPEAT_DATAGRAMS: usize = 64;
/// The end is told this often, with pauses in which a collector's full buffer can drain.
const FINAL_REPEATS: usize = 3;
const FINAL_PAUSE: Duration = Duration::from_millis(10);
const MAX_HEPH_OPTIONS: usize = 16;
const MAX_HEPH_STREAMS: usize = 1 << 16;

pub struct UdpLink {
    socket: PacedSocket,
    /// By trace id.
    traces: BTreeMap<u64, CtfTrace>,
    heph_options: Vec<Vec<u8>>,
    heph_streams: Counts<HephCount>,
    /// When the metadata was last repeated, and how many datagrams have gone since.
    repeated: Instant,
    datagrams: usize,
}

#[derive(Default)]
struct CtfTrace {
    metadata_frame: Frame,
    metadata: Vec<u8>,
    streams: Counts<CtfCount>,
}

/// What was sent of each stream of a trace.
#[derive(Default)]
struct Counts<T> {
    all: BTreeMap<u32, T>,
    /// The streams that have grown since they were last tallied.
    changed: BTreeSet<u32>,
}

struct PacedSocket {
    socket: UdpSocket,
    address: SocketAddr,
    bytes_per_second: u64,
    /// When the next datagram may go.
    due: Instant,
}

impl UdpLink {
    pub fn open(address: SocketAddr, rate: u64) -> io::Result<Self> {
        let socket = match (address.is_ipv4(), address.ip().is_loopback()) {
            (true, true) => UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)),
            (true, false) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)),
            (false, true) => UdpSocket::bind((Ipv6Addr::LOCALHOST, 0)),
            (false, false) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)),
        }?;
        Ok(Self {
            socket: PacedSocket { socket, address, bytes_per_second: rate.max(1), due: Instant::now() },
            traces: BTreeMap::new(),
            heph_options: Vec::new(),
            heph_streams: Counts::default(),
            repeated: Instant::now(),
            datagrams: 0,
        })
    }

    pub fn metadata(&mut self, frame: Frame, bytes: Vec<u8>) -> io::Result<()> {
        let trace = self.traces.entry(frame.trace).or_default();
        trace.metadata_frame = frame;
        trace.metadata = bytes;
        self.socket.unit(frame, &trace.metadata)
    }

    pub fn packet(&mut self, frame: Frame, packet: &Packet<'_>) -> io::Result<()> {
        let streams = &mut self.traces.entry(frame.trace).or_default().streams;
        *streams.change(frame.stream) =
            CtfCount { packets: frame.sequence + 1, events: frame.events_after, blank: Blank::of(packet) };
        if frame.sequence == 0 {
            self.socket.send_all(&streams.tally(false).to_datagrams(frame.trace))?;
        }
        self.socket.unit(frame, packet.bytes)?;
        self.datagrams += packet.bytes.len().div_ceil(DATAGRAM_PAYLOAD);
        self.repeat_if_due()
    }

    pub fn heph(&mut self, packet: &[u8]) -> io::Result<()> {
        if crate::heph::is_event(packet) {
            let streams = &mut self.heph_streams;
            let (stream, counter) = heph_place(packet);
            let is_first = streams.all.is_empty();
            if streams.all.len() < MAX_HEPH_STREAMS || streams.all.contains_key(&stream) {
                streams.change(stream).add(counter);
            }
            // Heph's streams share one file, so it is enough that the collector knows to expect its end.
            if is_first {
                self.socket.send_all(&streams.tally(false).to_options())?;
            }
        } else if self.heph_options.len() < MAX_HEPH_OPTIONS {
            self.heph_options.push(packet.to_vec());
        }
        self.socket.send(packet)?;
        self.datagrams += 1;
        self.repeat_if_due()
    }

    pub fn repeat_if_due(&mut self) -> io::Result<()> {
        let own = || self.traces.values().map(|trace| trace.metadata.len()).sum::<usize>() / DATAGRAM_PAYLOAD;
        let is_due = self.datagrams >= REPEAT_DATAGRAMS.max(4 * own()) || self.repeated.elapsed() >= REPEAT_AFTER;
        if is_due { self.repeat(false) } else { Ok(()) }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        for round in 0..FINAL_REPEATS {
            if round > 0 {
                std::thread::sleep(FINAL_PAUSE);
            }
            self.repeat(true)?;
        }
        Ok(())
    }

    /// Lets a collector that came late, or missed something, catch up.
    fn repeat(&mut self, is_final: bool) -> io::Result<()> {
        for (&id, trace) in &mut self.traces {
            self.socket.send_all(&trace.streams.tally(is_final).to_datagrams(id))?;
            self.socket.unit(trace.metadata_frame, &trace.metadata)?;
        }
        self.socket.send_all(&self.heph_streams.tally(is_final).to_options())?;
        self.socket.send_all(&self.heph_options)?;
        self.repeated = Instant::now();
        self.datagrams = 0;
        Ok(())
    }
}

impl<T: Clone + Default> Counts<T> {
    fn change(&mut self, stream: u32) -> &mut T {
        self.changed.insert(stream);
        self.all.entry(stream).or_default()
    }

    /// The final tally has all streams, and the others only those that have changed.
    fn tally(&mut self, is_final: bool) -> Tally<T> {
        let changed = std::mem::take(&mut self.changed);
        let streams = if is_final { self.all.keys().copied().collect() } else { changed };
        Tally { is_final, streams: streams.into_iter().map(|stream| (stream, self.all[&stream].clone())).collect() }
    }
}

impl PacedSocket {
    fn unit(&mut self, frame: Frame, bytes: &[u8]) -> io::Result<()> {
        for (piece, offset) in bytes.chunks(DATAGRAM_PAYLOAD).zip((0..).step_by(DATAGRAM_PAYLOAD)) {
            self.send(&[&Frame { offset, ..frame }.to_bytes(), piece].concat())?;
        }
        Ok(())
    }

    fn send_all(&mut self, datagrams: &[Vec<u8>]) -> io::Result<()> {
        datagrams.iter().try_for_each(|datagram| self.send(datagram))
    }

    fn send(&mut self, datagram: &[u8]) -> io::Result<()> {
        // A small datagram costs the receiver as much as a full one. A pause earns no burst afterwards.
        let cost = Duration::from_secs_f64(datagram.len().max(1024) as f64 / self.bytes_per_second as f64);
        let now = Instant::now();
        self.due = now.max(self.due + cost);
        if self.due - now > Duration::from_millis(1) {
            std::thread::sleep(self.due - now);
        }
        self.socket.send_to(datagram, self.address).map(drop)
    }
}
