//! Carries traces over TCP and UDP, for tracemill. Programs use the `tracemill` and `tracemill-tracer` crates instead.
//!
//! Heph packets travel bare. CTF travels in the frames of `wire`, which a [`Sender`] writes. A [`Collector`] reads
//! both, in `tcp` or `udp`, and keeps them in a `store`. Over UDP, a `tally` tells it what was sent, and it writes
//! what is missing into a packet's `head`. `live` is a client of LTTng's relay daemon.

mod collected;
mod collector;
mod head;
pub mod live;
mod sender;
mod store;
mod tally;
mod tcp;
mod udp;
mod wire;

use std::net::{SocketAddr, ToSocketAddrs};

use tracemill_core::{Error, Result};

pub use self::collected::Collected;
pub use self::collector::Collector;
pub use self::sender::Sender;
pub use self::wire::{DATAGRAM_PAYLOAD, Packet};

/// A URL such as `tcp://host:port`. With no host, it is loopback.
#[derive(Debug, Clone)]
pub struct Endpoint {
    pub is_udp: bool,
    addresses: Vec<SocketAddr>,
    url: String,
}

impl Endpoint {
    pub fn parse(url: &str) -> Result<Self> {
        let wrong = || Error::usage(format_args!("`{url}` is no URL such as tcp://127.0.0.1:5350 or udp://:5350"));
        let (scheme, place) = url
            .trim_end_matches('/')
            .split_once("://")
            .filter(|(scheme, _)| ["tcp", "udp"].contains(scheme))
            .ok_or_else(wrong)?;
        let (host, port) = place.rsplit_once(':').unwrap_or(("", place));
        let host = if host.is_empty() { "127.0.0.1" } else { host.trim_matches(['[', ']']) };
        let found = (host, port.parse::<u16>().map_err(|_| wrong())?).to_socket_addrs();
        let mut addresses: Vec<_> = found.map_err(|error| Error::new(format_args!("{url}: {error}")))?.collect();
        addresses.sort_by_key(SocketAddr::is_ipv6);
        Ok(Self { is_udp: scheme == "udp", addresses, url: url.into() })
    }

    fn failed(&self, error: impl std::fmt::Display) -> Error {
        Error::new(format_args!("{}: {error}", self.url))
    }
}
