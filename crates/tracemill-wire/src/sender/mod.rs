//! The sending end. It numbers what it is given, and hands it to a `tcp` or a `udp` link.

mod failure;
mod tcp;
mod udp;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tracemill_base::{Error, Result};

use self::failure::Failure;
use self::tcp::TcpLink;
pub use self::tcp::{MAX_HEPH_BYTES, is_wait};
use self::udp::UdpLink;
use crate::Endpoint;
use crate::frame::{Frame, METADATA, Packet};
use crate::tally::Tally;

pub struct Sender {
    endpoint: Endpoint,
    link: Link,
    cancel: Arc<AtomicBool>,
    /// The id of trace 0; the others' follow.
    first_id: u64,
    /// By trace and stream. The units of a trace's metadata are its revisions.
    sent: HashMap<(u32, u32), Sent>,
}

enum Link {
    Tcp(TcpLink),
    Udp(Box<UdpLink>),
}

#[derive(Default)]
struct Sent {
    units: u64,
    events: u64,
}

impl Sender {
    /// UDP has no flow control, so by default it is paced to this many bytes a second.
    pub const DEFAULT_RATE: u64 = 20 << 20;

    /// `patience` bounds each wait for a TCP collector, and setting `cancel` ends one.
    pub fn connect(endpoint: &Endpoint, rate: u64, patience: Duration, cancel: Arc<AtomicBool>) -> Result<Self> {
        let link = first_to_answer(&endpoint.addresses, |&address| match endpoint.is_udp {
            true => UdpLink::open(address, rate).map(Box::new).map(Link::Udp),
            false => TcpLink::connect(address, patience, cancel.clone()).map(Link::Tcp),
        });
        let link = link.map_err(|error| match cancel.load(Ordering::Relaxed) {
            true => Error::cancelled(),
            false => endpoint.failed(error).advise("Is `tracemill collect` listening there?"),
        })?;
        let first_id = RandomState::new().hash_one(0);
        Ok(Self { endpoint: endpoint.clone(), link, cancel, first_id, sent: HashMap::new() })
    }

    /// Sends a CTF trace's whole metadata, which replaces any that was sent before.
    pub fn metadata(&mut self, trace: u32, bytes: Vec<u8>) -> Result<()> {
        let mut frame = self.next_frame(trace, METADATA, bytes.len() as u64, 0);
        // Revision 0 is kept for tallies.
        frame.sequence += 1;
        let sent = match &mut self.link {
            Link::Tcp(link) => link.unit(frame, &bytes[..]),
            Link::Udp(link) => link.metadata(frame, bytes),
        };
        self.explain(sent)
    }

    pub fn packet(&mut self, trace: u32, stream: u32, packet: Packet<'_>) -> Result<()> {
        let mut frame = self.next_frame(trace, stream, packet.bytes.len() as u64, packet.events);
        frame.discarded_at = packet.discarded_at as u32;
        let sent = match &mut self.link {
            Link::Tcp(link) => link.unit(frame, packet.bytes),
            Link::Udp(link) => link.packet(frame, &packet),
        };
        self.explain(sent)
    }

    /// Sends the next `size` bytes of a stream file, which are whole packets, over TCP.
    pub fn copy(&mut self, trace: u32, stream: u32, file: &mut std::fs::File, size: u64) -> Result<()> {
        let frame = self.next_frame(trace, stream, size, 0);
        let sent = match &mut self.link {
            Link::Tcp(link) => link.unit(frame, file),
            Link::Udp(_) => Err(io::Error::other("files are only copied over TCP")),
        };
        self.explain(sent)
    }

    /// Sends a Heph packet, bare. Says whether it fits the transport.
    pub fn heph(&mut self, packet: &[u8]) -> Result<bool> {
        // A collector that does not know tallies stores them. They are not true of this sending.
        if Tally::from_option(packet).is_some() {
            return Ok(true);
        }
        let sent = match &mut self.link {
            Link::Tcp(link) if packet.len() <= MAX_HEPH_BYTES => link.bare(packet),
            Link::Udp(link) if packet.len() <= udp::MAX_DATAGRAM => link.heph(packet),
            _ => return Ok(false),
        };
        self.explain(sent).map(|()| true)
    }

    pub fn flush(&mut self) -> Result<()> {
        let flushed = match &mut self.link {
            Link::Tcp(link) => link.flush(),
            Link::Udp(link) => link.repeat_if_due(),
        };
        self.explain(flushed)
    }

    /// Over TCP, succeeds only once a collector has stored everything. Over UDP, tells it how much there was.
    pub fn finish(mut self) -> Result<()> {
        let finished = match &mut self.link {
            Link::Tcp(link) => link.finish(),
            Link::Udp(link) => link.finish(),
        };
        self.explain(finished)
    }

    fn next_frame(&mut self, trace: u32, stream: u32, size: u64, events: u64) -> Frame {
        let sent = self.sent.entry((trace, stream)).or_default();
        let frame = Frame {
            stream,
            trace: self.first_id.wrapping_add(trace.into()),
            sequence: sent.units,
            size,
            events_before: sent.events,
            events_after: sent.events + events,
            ..Frame::default()
        };
        sent.units += 1;
        sent.events += events;
        frame
    }

    fn explain(&self, result: io::Result<()>) -> Result<()> {
        result.map_err(|error| match error.downcast::<Failure>() {
            _ if self.cancel.load(Ordering::Relaxed) => Error::cancelled(),
            Ok(failure) => self.endpoint.failed(failure.cause).advise(failure.advice),
            Err(error) => self.endpoint.failed(error),
        })
    }
}

/// The link to the first address that answers, or the last one's error.
pub fn first_to_answer<A, L>(
    addresses: impl IntoIterator<Item = A>,
    connect: impl Fn(A) -> io::Result<L>,
) -> io::Result<L> {
    let mut link = Err(io::Error::other("the host has no address"));
    for address in addresses {
        link = link.or_else(|_| connect(address));
    }
    link
}
