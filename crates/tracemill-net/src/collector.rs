//! The receiving end.

use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::path::Path;
use std::sync::atomic::AtomicBool;

use tracemill_core::text::counted;
use tracemill_core::{Error, Result, held};

use crate::store::Store;
use crate::{Endpoint, tcp, udp};

/// Receives traces from many senders into one folder.
pub struct Collector {
    endpoint: Endpoint,
    socket: Socket,
    store: Store,
}

enum Socket {
    Tcp(TcpListener),
    Udp(UdpSocket),
}

/// What a [`Collector`] received.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Collected {
    /// The traces that it stored.
    pub traces: u64,
    /// The bytes that it stored.
    pub bytes: u64,
    /// Datagrams and connections that held no trace, or a packet past the limits, and were dropped.
    pub noise: u64,
    /// Packets that came twice, or too late, and were dropped.
    pub repeated: u64,
    /// Connections that ended inside a packet, which was dropped.
    pub cut: u64,
    /// Pieces of traces that it could not keep.
    pub refused: u64,
    /// Why it first could not.
    pub cause: Option<String>,
    /// Events that were sent over UDP and never came. The stored traces show them as loss.
    pub lost_events: u64,
    /// The same for CTF packets. An end that never came counts as one, for it is not known what went with it.
    pub lost_packets: u64,
}

impl Collector {
    /// Listens on a `tcp://` or `udp://` URL; with no host, on loopback. It will write at most `quota` bytes.
    pub fn bind(url: &str, folder: impl AsRef<Path>, quota: u64) -> Result<Self> {
        let (endpoint, folder) = (Endpoint::parse(url)?, folder.as_ref());
        let addresses = &endpoint.addresses[..];
        let socket = if endpoint.is_udp {
            UdpSocket::bind(addresses).map(Socket::Udp)
        } else {
            TcpListener::bind(addresses).map(Socket::Tcp)
        };
        let socket = socket.map_err(|error| endpoint.failed(error))?;
        Ok(Self { socket, store: Store::new(folder, quota).map_err(|error| Error::file(folder, error))?, endpoint })
    }

    /// The address that it listens on, which tells the port if the URL's was 0.
    pub fn address(&self) -> Result<SocketAddr> {
        Ok(match &self.socket {
            Socket::Tcp(listener) => listener.local_addr(),
            Socket::Udp(socket) => socket.local_addr(),
        }?)
    }

    /// Collects until `stop` is set. It then takes what has already arrived, and leaves only whole packets.
    pub fn run(self, stop: &AtomicBool) -> Result<Collected> {
        let served = match &self.socket {
            Socket::Tcp(listener) => tcp::serve(listener, &self.store, stop),
            Socket::Udp(socket) => udp::serve(socket, &self.store, stop),
        };
        served.map_err(|error| self.endpoint.failed(error))?;
        Ok(held(self.store.counts.into_inner()))
    }
}

impl std::fmt::Display for Collected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "stored {} of {}", counted(self.bytes, "byte"), counted(self.traces, "trace"))?;
        write!(
            f,
            "; dropped {} of noise and {}",
            counted(self.noise, "piece"),
            counted(self.repeated, "repeated or late packet")
        )?;
        if self.lost_events > 0 || self.lost_packets > 0 {
            let (events, packets) = (counted(self.lost_events, "event"), counted(self.lost_packets, "packet"));
            write!(f, "; lost {events} and {packets} on the way")?;
        }
        if self.cut > 0 {
            write!(f, "; {} ended early", counted(self.cut, "connection"))?;
        }
        self.cause
            .iter()
            .try_for_each(|cause| write!(f, "; could not keep {}: {cause}", counted(self.refused, "piece")))
    }
}
