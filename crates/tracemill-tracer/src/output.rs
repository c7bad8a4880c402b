//! What a recording says of itself, and where its bytes go. No failure here reaches the traced program.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracemill_core::{Clock, EnvValue, Error, EventClass, Layout, Member, Result, TraceInfo, Type};
use tracemill_ctf::Dialect;
use tracemill_ctf::write::{Blueprint, Head};
use tracemill_net::{Endpoint, Packet, Sender};

use crate::config::Format;
use crate::lock::lock;
use crate::registry::{CLASSES, Declared};
use crate::ring::{DISCARDED, HEAD};

/// How long a collector may take, and how long after a failure it is tried again.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);
const UDP_RATE: u64 = 64 << 20;

pub struct Description {
    pub format: Format,
    pub epoch: u64,
    pub classes: Vec<Declared>,
    blueprint: Blueprint,
}

/// The thread whose events a stream has.
#[derive(Clone, Copy)]
pub struct Owner {
    pub stream: u64,
    pub tid: u32,
}

/// The times at which a packet begins and ends.
#[derive(Clone, Copy)]
pub struct Times {
    pub begin: u64,
    pub end: u64,
}

/// What a packet's header and context say.
pub struct PacketHead {
    pub owner: Owner,
    pub times: Times,
    pub event_bytes: usize,
    /// With the head and any padding.
    pub total_bytes: usize,
    pub sequence: u64,
    pub discarded: u64,
}

pub enum Output {
    Folder(PathBuf),
    Collector { endpoint: Endpoint, sender: Option<Box<Sender>>, tried: Option<Instant> },
}

impl Times {
    /// Those of a packet that has no events.
    pub fn at(time: u64) -> Self {
        Self { begin: time, end: time }
    }
}

impl Description {
    pub fn new(format: Format, epoch: u64) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let env = [("hostname", host), ("tracer_name", "tracemill".into())]
            .map(|(key, value)| (key.into(), EnvValue::Text(value)));
        let mut blueprint =
            Blueprint::new(if format == Format::Ctf2 { Dialect::Ctf2 } else { Dialect::Ctf1 }, None, &env, None);
        blueprint.add_stream(Some(
            Clock { unix_epoch: true, ..Clock::nanoseconds("monotonic") }.with_offset(0, epoch.into()),
        ));
        Self { format, epoch, classes: Vec::new(), blueprint }
    }

    /// Takes in the classes that are new, and says whether there are any.
    pub fn update(&mut self) -> bool {
        let new = lock(&CLASSES)[self.classes.len()..].to_vec();
        let trace = Arc::new(TraceInfo { has_kinds: true, ..TraceInfo::default() });
        for class in &new {
            let shared = ["pid", "tid"].map(|name| Member::key(name, Type::unsigned(32)));
            let fields = class.fields.iter().map(|(name, ty)| Member::new(name, ty.lowered())).collect();
            let layout = Arc::new(Layout::new([Some(shared.into()), None, None, Some(fields)]));
            self.blueprint.add_event(0, &EventClass::new(&trace, &class.name, class.kind, layout));
        }
        self.classes.extend_from_slice(&new);
        !new.is_empty()
    }

    pub fn metadata(&self) -> Vec<u8> {
        self.blueprint.metadata()
    }

    /// The bytes that start a packet.
    pub fn head(&self, packet: &PacketHead) -> Vec<u8> {
        let mut head = self.blueprint.head(&Head {
            stream: packet.owner.stream,
            times: Some((packet.times.begin, packet.times.end)),
            content_bits: 8 * (HEAD + packet.event_bytes) as u64,
            total_bits: 8 * packet.total_bytes as u64,
            sequence: packet.sequence,
            discarded: packet.discarded,
            ..Head::default()
        });
        head.extend(std::process::id().to_le_bytes());
        head.extend(packet.owner.tid.to_le_bytes());
        head
    }
}

pub fn new_folder(path: &Path) -> Result<()> {
    let mut entries =
        std::fs::create_dir_all(path).and_then(|()| path.read_dir()).map_err(|error| Error::file(path, error))?;
    if entries.next().is_some() {
        Err(Error::file(path, "the folder is not empty").advise("A recording never replaces anything."))
    } else {
        Ok(())
    }
}

impl Output {
    pub fn folder(path: &Path) -> Result<Self> {
        new_folder(path).and_then(|()| Ok(Self::Folder(std::path::absolute(path)?)))
    }

    pub fn collector(url: &str) -> Result<Self> {
        Ok(Self::Collector { endpoint: Endpoint::parse(url)?, sender: None, tried: None })
    }

    /// About how many bytes of events a packet should have.
    pub fn packet_bytes(&self) -> usize {
        if matches!(self, Self::Collector { endpoint, .. } if endpoint.is_udp) {
            tracemill_net::DATAGRAM_PAYLOAD - HEAD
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
            let mut each = std::iter::from_fn(|| packets.split_off(..tracemill_heph::packet::size(packets)?));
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
