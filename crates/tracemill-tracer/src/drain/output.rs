//! Where the drain's bytes go. No failure here reaches the traced program.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracemill_base::{Error, Result};
use tracemill_wire::{DATAGRAM_PAYLOAD, Endpoint, Packet, Sender, heph};

use crate::packet::{DISCARDED, HEAD};

/// How long a collector may take, and how long after a failure it is tried again.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);
const UDP_RATE: u64 = 64 << 20;

pub enum Output {
    Folder(PathBuf),
    Collector { endpoint: Endpoint, sender: Option<Box<Sender>>, tried: Option<Instant> },
}

/// Makes a folder unless an empty one is there, and gives a path that a change of directory leaves right.
pub fn new_folder(path: &Path) -> Result<PathBuf> {
    let mut entries =
        std::fs::create_dir_all(path).and_then(|()| path.read_dir()).map_err(|error| Error::file(path, error))?;
    if entries.next().is_some() {
        Err(Error::file(path, "the folder is not empty").advise("A recording never replaces anything."))
    } else {
        Ok(std::path::absolute(path)?)
    }
}

impl Output {
    pub fn collector(endpoint: &Endpoint) -> Self {
        Self::Collector { endpoint: endpoint.clone(), sender: None, tried: None }
    }

    /// About how many bytes of events a packet should have.
    pub fn packet_bytes(&self) -> usize {
        if matches!(self, Self::Collector { endpoint, .. } if endpoint.is_udp) {
            DATAGRAM_PAYLOAD - HEAD
        } else {
            usize::MAX
        }
    }

    /// Connects if there is no connection and it is time to try; says whether a new one was made.
    pub fn reconnect(&mut self) -> Result<bool> {
        let Self::Collector { endpoint, sender: sender @ None, tried } = self else { return Ok(false) };
        if tried.is_none_or(|tried| tried.elapsed() >= RETRY) {
            let connected = Sender::connect(endpoint, UDP_RATE, PATIENCE, Arc::default());
            *tried = Some(Instant::now());
            *sender = Some(Box::new(connected?));
        }
        Ok(sender.is_some())
    }

    pub fn metadata(&mut self, bytes: Vec<u8>) -> Result<()> {
        let Self::Folder(folder) = self else { return self.send(|sender| sender.metadata(0, bytes)) };
        let draft = folder.join(".metadata");
        let path = folder.join("metadata");
        std::fs::write(&draft, bytes)
            .and_then(|()| std::fs::rename(&draft, &path))
            .map_err(|error| Error::file(&path, error))
    }

    pub fn packet(&mut self, stream: u64, head: &[u8], bytes: &[u8], events: u64) -> Result<()> {
        match self {
            Self::Folder(folder) => append(&folder.join(format!("thread_{stream}")), &[head, bytes]),
            _ => self.send(|sender| {
                let bytes = &[head, bytes].concat();
                let packet =
                    Packet { bytes, events, discarded_at: DISCARDED, head_bits: 8 * HEAD as u64, is_timed: true };
                sender.packet(0, stream as u32, packet)
            }),
        }
    }

    /// Writes whole Heph packets.
    pub fn heph(&mut self, mut packets: &[u8]) -> Result<()> {
        let Self::Folder(folder) = self else {
            let mut each = std::iter::from_fn(|| packets.split_off(..heph::size(packets)?));
            return self.send(|sender| each.try_for_each(|packet| sender.heph(packet).map(drop)));
        };
        append(&folder.join("trace.heph"), &[packets])
    }

    pub fn flush(&mut self) -> Result<()> {
        if matches!(self, Self::Collector { sender: Some(_), .. }) { self.send(Sender::flush) } else { Ok(()) }
    }

    pub fn finish(self) -> Result<()> {
        if let Self::Collector { sender: Some(sender), .. } = self { sender.finish() } else { Ok(()) }
    }

    fn send(&mut self, send: impl FnOnce(&mut Sender) -> Result<()>) -> Result<()> {
        let Self::Collector { sender, tried, .. } = self else { return Ok(()) };
        let sent = send(sender.as_mut().ok_or_else(|| Error::new("the collector cannot be reached"))?);
        if sent.is_err() {
            *sender = None;
            *tried = Some(Instant::now());
        }
        sent
    }
}

/// Appends all the parts or none, so that a full disk leaves only whole packets.
fn append(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let appended = File::options().create(true).append(true).open(path).and_then(|mut file| {
        let before = file.metadata()?.len();
        parts.iter().try_for_each(|part| file.write_all(part)).inspect_err(|_| _ = file.set_len(before))
    });
    appended.map_err(|error| Error::file(path, error))
}
