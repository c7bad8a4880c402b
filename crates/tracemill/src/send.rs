//! Sending a trace to a collector.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracemill_core::text::counted;
use tracemill_core::{Error, Note, Result};
use tracemill_ctf::Dialect;
use tracemill_ctf::write::{Outlet, Settings, Writer};
use tracemill_net::{DATAGRAM_PAYLOAD, Endpoint, Packet, Sender};

use crate::scan::{Job, Needs, lock};
use crate::{Outcome, Trace};

const PATIENCE: Duration = Duration::from_secs(60);

struct Network(Mutex<Option<Sender>>);

impl Trace {
    /// Sends the selected events to a [`Collector`](crate::Collector) at a `tcp://` or `udp://` URL. A Heph trace
    /// travels as Heph, and anything else as CTF. `rate` paces UDP, in bytes a second; the default is 20 MiB.
    pub fn send(&self, url: &str, rate: Option<u64>) -> Result<Outcome> {
        let (endpoint, sources) = (Endpoint::parse(url)?, &self.opened.sources);
        let mut sender = Sender::connect(&endpoint, rate.unwrap_or(Sender::DEFAULT_RATE), PATIENCE)?;
        let is_whole =
            self.criteria.is_whole() && self.opened.lanes.iter().all(|lane| lane.shift == 0) && !self.options().strict;
        let outcome = match &sources[..] {
            [only] if only.info.format == "heph" && is_whole => {
                self.send_heph(&only.info.path, &mut sender, Job::new(self, Needs::NOTHING).begin()?)?
            }
            [only] if only.info.format == "heph" => {
                let folder = tempfile::tempdir().map_err(|error| Error::file(&std::env::temp_dir(), error))?;
                let path = folder.path().join("selection");
                let outcome =
                    self.feed(Box::new(tracemill_heph::Writer::new(&path, &self.material())), url.as_ref())?;
                self.send_heph(&path, &mut sender, outcome)?
            }
            _ if is_whole && !endpoint.is_udp && sources.iter().all(|source| source.info.metadata.is_some()) => {
                self.send_files(&mut sender)?
            }
            _ => {
                // Packets are made anew: small enough for a datagram, and with the counts that show any gap.
                let network = Arc::new(Network(Mutex::new(Some(sender))));
                let dialect = [Dialect::Ctf2, Dialect::Prop]
                    .into_iter()
                    .find(|dialect| sources.iter().any(|source| source.info.format == dialect.name()));
                let packet_bytes = endpoint.is_udp.then_some(DATAGRAM_PAYLOAD - 300);
                let settings = Settings {
                    dialect: dialect.unwrap_or_default(),
                    packet_bytes,
                    outlet: Some(network.clone()),
                    ..Settings::default()
                };
                let outcome =
                    self.feed(Box::new(Writer::new(Path::new(""), settings, &self.material())), url.as_ref())?;
                return lock(&network.0).take().map_or(Ok(()), Sender::finish).map(|()| outcome);
            }
        };
        sender.finish().map(|()| outcome)
    }

    fn send_files(&self, sender: &mut Sender) -> Result<Outcome> {
        let (all, mut sent) = (self.opened.lanes.iter().map(|lane| lane.stream.info().size).sum(), 0);
        for (source, trace) in self.opened.sources.iter().zip(0..) {
            let metadata = source.info.metadata.as_deref().unwrap_or(&source.info.path);
            sender.metadata(trace, std::fs::read(metadata).map_err(|error| Error::file(metadata, error))?)?;
            for ((path, sizes), stream) in source.streams.iter().flat_map(|stream| stream.files()).zip(0..) {
                let mut file = File::open(&path).map_err(|error| Error::file(&path, error))?;
                for size in sizes {
                    self.options().check_cancelled()?;
                    sender.copy(trace, stream, &mut file, size)?;
                    sent += size;
                    self.options().progress.iter().for_each(|progress| progress(sent, all));
                }
            }
        }
        Job::new(self, Needs::NOTHING).begin()
    }

    fn send_heph(&self, path: &Path, sender: &mut Sender, mut outcome: Outcome) -> Result<Outcome> {
        let mut oversized = 0;
        let mut notes = tracemill_heph::each_packet(path, |packet| {
            oversized += u64::from(!sender.heph(packet)?);
            self.options().check_cancelled()
        })?;
        notes.extend((oversized > 0).then(|| {
            Note::damage(
                path,
                0,
                0,
                format_args!("{} too large for the transport, and not sent", counted(oversized, "packet")),
            )
        }));
        notes.iter().try_for_each(|note| outcome.record(note, self.options())).map(|()| outcome)
    }
}

impl Outlet for Network {
    fn metadata(&self, trace: usize, bytes: Vec<u8>) -> Result<()> {
        lock(&self.0).as_mut().map_or(Ok(()), |sender| sender.metadata(trace as u32, bytes))
    }

    fn packet(&self, trace: usize, stream: u64, bytes: &[u8], events: u64, discarded_at: usize) -> Result<()> {
        lock(&self.0)
            .as_mut()
            .map_or(Ok(()), |sender| sender.packet(trace as u32, stream as u32, Packet { bytes, events, discarded_at }))
    }
}
