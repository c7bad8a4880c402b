//! Where a collector listens.

use std::net::{SocketAddr, ToSocketAddrs};

use tracemill_base::{Error, Result};

/// A URL such as `tcp://host:port`. With no host, it is loopback.
#[derive(Debug, Clone)]
pub struct Endpoint {
    pub is_udp: bool,
    pub addresses: Vec<SocketAddr>,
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

    pub fn failed(&self, error: impl std::fmt::Display) -> Error {
        Error::new(format_args!("{}: {error}", self.url))
    }
}
