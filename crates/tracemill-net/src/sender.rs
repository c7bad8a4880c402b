//! The sending end.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use tracemill_core::Result;

use crate::Endpoint;
use crate::wire::{DATAGRAM_PAYLOAD, Frame, METADATA, Packet, REFUSED};

/// Over UDP, metadata is sent again after this long, or after this many datagrams and four times its own size.
const REPEAT_AFTER: Duration = Duration::from_millis(500);
const REPEAT_DATAGRAMS: usize = 64;
/// The largest UDP payload over IPv4.
const MAX_DATAGRAM: usize = 65_507;

pub struct Sender {
    endpoint: Endpoint,
    link: Link,
    /// The id of trace 0; the others' follow.
    first_id: u64,
    /// By trace: the revision and the bytes of its CTF metadata.
    metadata: HashMap<u32, (u64, Vec<u8>)>,
    heph_options: Vec<Vec<u8>>,
    /// By trace and stream: the units and the events so far.
    counts: HashMap<(u32, u32), (u64, u64)>,
    repeated: (Instant, usize),
}

enum Link {
    Tcp(BufWriter<TcpStream>),
    /// With the bytes a second, and when the next datagram is due.
    Udp(UdpSocket, SocketAddr, u64, Instant),
}

impl Sender {
    /// UDP has no flow control, so by default it is paced to this many bytes a second.
    pub const DEFAULT_RATE: u64 = 20 << 20;

    /// `patience` bounds each wait for a TCP collector.
    pub fn connect(endpoint: &Endpoint, rate: u64, patience: Duration) -> Result<Self> {
        let connect = |&address: &SocketAddr| -> io::Result<Link> {
            if endpoint.is_udp {
                let (v4, v6) = if address.ip().is_loopback() {
                    (Ipv4Addr::LOCALHOST, Ipv6Addr::LOCALHOST)
                } else {
                    (Ipv4Addr::UNSPECIFIED, Ipv6Addr::UNSPECIFIED)
                };
                let socket = if address.is_ipv4() { UdpSocket::bind((v4, 0)) } else { UdpSocket::bind((v6, 0)) }?;
                return Ok(Link::Udp(socket, address, rate.max(1), Instant::now()));
            }
            let stream = TcpStream::connect_timeout(&address, patience)?;
            stream.set_write_timeout(Some(patience)).and(stream.set_read_timeout(Some(patience)))?;
            Ok(Link::Tcp(BufWriter::with_capacity(64 << 10, stream)))
        };
        let link = first_to_answer(&endpoint.addresses, connect);
        let link = link.map_err(|error| endpoint.failed(error).advise("Is `tracemill collect` listening there?"))?;
        let (metadata, heph_options, counts) = Default::default();
        Ok(Self {
            endpoint: endpoint.clone(),
            link,
            first_id: RandomState::new().hash_one(0),
            metadata,
            heph_options,
            counts,
            repeated: (Instant::now(), 0),
        })
    }

    /// Sends a CTF trace's whole metadata, which replaces any that was sent before.
    pub fn metadata(&mut self, trace: u32, bytes: Vec<u8>) -> Result<()> {
        let known = self.metadata.entry(trace).or_default();
        *known = (known.0 + 1, bytes);
        self.send_metadata(trace).map_err(|error| self.endpoint.failed(error))
    }

    pub fn packet(&mut self, trace: u32, stream: u32, packet: Packet<'_>) -> Result<()> {
        let frame = Frame {
            discarded_at: packet.discarded_at as u32,
            ..self.frame(trace, stream, packet.bytes.len() as u64, packet.events)
        };
        self.link.unit(frame, packet.bytes).map_err(|error| self.endpoint.failed(error))?;
        self.repeat_if_due(packet.bytes.len().div_ceil(DATAGRAM_PAYLOAD))
    }

    /// Sends the next `size` bytes of a stream file, which are whole packets, over TCP.
    pub fn copy(&mut self, trace: u32, stream: u32, file: &mut std::fs::File, size: u64) -> Result<()> {
        let frame = self.frame(trace, stream, size, 0);
        let Link::Tcp(link) = &mut self.link else {
            return Err(self.endpoint.failed("files are only copied over TCP"));
        };
        let copied = link.write_all(&frame.to_bytes()).and_then(|()| io::copy(&mut file.take(size), link));
        match copied.map_err(|error| self.endpoint.failed(error))? == size {
            true => Ok(()),
            false => Err(self.endpoint.failed("a stream file shrank while it was being sent")),
        }
    }

    /// Sends a Heph packet, bare. Says whether it fits the transport.
    pub fn heph(&mut self, packet: &[u8]) -> Result<bool> {
        if packet.len() > if self.endpoint.is_udp { MAX_DATAGRAM } else { crate::tcp::MAX_HEPH_BYTES } {
            return Ok(false);
        }
        if !tracemill_heph::packet::is_event(packet) && self.heph_options.len() < 16 {
            self.heph_options.push(packet.to_vec());
        }
        self.link.send(packet).map_err(|error| self.endpoint.failed(error))?;
        self.repeat_if_due(1).map(|()| true)
    }

    pub fn flush(&mut self) -> Result<()> {
        match &mut self.link {
            Link::Tcp(link) => link.flush().map_err(|error| self.endpoint.failed(error)),
            Link::Udp(..) => self.repeat_if_due(0),
        }
    }

    /// Over TCP, waits until the collector has taken everything.
    pub fn finish(mut self) -> Result<()> {
        let Link::Tcp(link) = &mut self.link else { return (0..3).try_for_each(|_| self.repeat()) };
        let mut answer = Vec::new();
        let closed = link
            .flush()
            .and_then(|()| link.get_ref().shutdown(Shutdown::Write))
            .and_then(|()| link.get_ref().take(64).read_to_end(&mut answer));
        match closed {
            _ if answer == REFUSED => Err(self
                .endpoint
                .failed("the collector did not keep everything")
                .advise("Its quota or its disk may be full.")),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(self.endpoint.failed(error)),
            _ => Ok(()),
        }
    }

    fn frame(&mut self, trace: u32, stream: u32, size: u64, events: u64) -> Frame {
        let counts = self.counts.entry((trace, stream)).or_default();
        let (sequence, before) = std::mem::replace(counts, (counts.0 + 1, counts.1 + events));
        Frame {
            stream,
            trace: self.first_id.wrapping_add(trace.into()),
            sequence,
            size,
            events: (before, before + events),
            ..Frame::default()
        }
    }

    fn send_metadata(&mut self, trace: u32) -> io::Result<()> {
        let ((sequence, bytes), trace) = (&self.metadata[&trace], self.first_id.wrapping_add(trace.into()));
        self.link.unit(
            Frame { stream: METADATA, trace, sequence: *sequence, size: bytes.len() as u64, ..Frame::default() },
            bytes,
        )
    }

    fn repeat_if_due(&mut self, datagrams: usize) -> Result<()> {
        self.repeated.1 += datagrams;
        let own = || self.metadata.values().map(|(_, bytes)| bytes.len()).sum::<usize>() / DATAGRAM_PAYLOAD;
        let is_due = || self.repeated.1 >= REPEAT_DATAGRAMS.max(4 * own()) || self.repeated.0.elapsed() >= REPEAT_AFTER;
        if self.endpoint.is_udp && is_due() { self.repeat() } else { Ok(()) }
    }

    /// Lets a collector that came late, or missed it, catch up with the metadata.
    fn repeat(&mut self) -> Result<()> {
        self.repeated = (Instant::now(), 0);
        let traces: Vec<_> = self.metadata.keys().copied().collect();
        let sent = traces.into_iter().try_for_each(|trace| self.send_metadata(trace));
        sent.and_then(|()| self.heph_options.iter().try_for_each(|option| self.link.send(option)))
            .map_err(|error| self.endpoint.failed(error))
    }
}

impl Link {
    fn unit(&mut self, frame: Frame, bytes: &[u8]) -> io::Result<()> {
        if matches!(self, Self::Tcp(_)) {
            return self.send(&frame.to_bytes()).and_then(|()| self.send(bytes));
        }
        let mut pieces = bytes.chunks(DATAGRAM_PAYLOAD).zip((0..).step_by(DATAGRAM_PAYLOAD));
        pieces.try_for_each(|(piece, offset)| self.send(&[&Frame { offset, ..frame }.to_bytes(), piece].concat()))
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Tcp(link) => link.write_all(bytes),
            Self::Udp(socket, address, rate, due) => {
                // A small datagram costs the receiver as much as a full one. A pause earns no burst afterwards.
                let now = Instant::now();
                *due = now.max(*due + Duration::from_secs_f64(bytes.len().max(1024) as f64 / *rate as f64));
                if *due - now > Duration::from_millis(1) {
                    std::thread::sleep(*due - now);
                }
                socket.send_to(bytes, *address).map(drop)
            }
        }
    }
}

/// The link to the first address that answers, or the last one's error.
pub(crate) fn first_to_answer<A, L>(
    addresses: impl IntoIterator<Item = A>,
    connect: impl Fn(A) -> io::Result<L>,
) -> io::Result<L> {
    let mut link = Err(io::Error::other("the host has no address"));
    for address in addresses {
        link = link.or_else(|_| connect(address));
    }
    link
}
