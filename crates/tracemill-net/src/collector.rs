//! The receiving end.

use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::path::Path;
use std::sync::atomic::AtomicBool;

use tracemill_core::{Error, Result, held};
use tracemill_wire::Endpoint;

use crate::collected::Collected;
use crate::store::Store;
use crate::{tcp, udp};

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

impl Collector {
    /// Listens on a `tcp://` or `udp://` URL; with no host, on loopback. It will write at most `quota` bytes.
    pub fn bind(url: &str, folder: impl AsRef<Path>, quota: u64) -> Result<Self> {
        let endpoint = Endpoint::parse(url)?;
        let folder = folder.as_ref();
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
