//! Sending a trace to a collector.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracemill_core::text::counted;
use tracemill_core::{Error, Note, Result};
use tracemill_ctf::Dialect;
use tracemill_ctf::write::{FinishedPacket, Outlet, Settings, Writer};
use tracemill_wire::{DATAGRAM_PAYLOAD, Endpoint, Packet, Sender};

use crate::engine::scan::{Job, Needs, lock};
use crate::output::copy::copy;
use crate::{Outcome, SpanOptions, Trace};

const PATIENCE: Duration = Duration::from_secs(60);

/// The CTF writer's way to a collector.
struct Network {
    /// `None` once it has finished.
    sender: Mutex<Option<Sender>>,
    /// The writer splits a stream whose clock steps back, and gives the further parts ids that no frame can hold.
    /// By trace and id, these are their numbers in frames, which start at `stream_count`.
    split_numbers: Mutex<HashMap<(usize, u64), u32>>,
    stream_count: u32,
}

impl Trace {
    /// Sends the selected events to a [`Collector`](crate::Collector) at a `tcp://` or `udp://` URL. A Heph trace
    /// travels as Heph, and anything else as CTF. `rate` paces UDP, in bytes a second; the default is 20 MiB.
    ///
    /// Over TCP it succeeds only if the collector has stored everything.
    pub fn send(&self, url: &str, rate: Option<u64>) -> Result<Outcome> {
        let endpoint = Endpoint::parse(url)?;
        let sources = &self.opened.sources;
        let rate = rate.unwrap_or(Sender::DEFAULT_RATE);
        let mut sender = Sender::connect(&endpoint, rate, PATIENCE, self.options().cancel.clone())?;
        let is_whole =
            self.criteria.is_whole() && self.opened.shifts.iter().all(|&shift| shift == 0) && !self.options().strict;
        let outcome = match &sources[..] {
            [only] if only.info.format == "heph" && is_whole => {
                self.send_heph(&only.info.path, &mut sender, Job::new(self, Needs::NOTHING).begin()?)?
            }
            [only] if only.info.format == "heph" => {
                let folder = crate::engine::temporary::Folder::new()?;
                let path = folder.path().join("selection");
                let outcome = copy(
                    self,
                    Box::new(tracemill_heph::Writer::new(&path, &self.opened.material())),
                    &SpanOptions::new(),
                    url.as_ref(),
                )?;
                self.send_heph(&path, &mut sender, outcome)?
            }
            _ if is_whole && !endpoint.is_udp && sources.iter().all(|source| source.info.metadata.is_some()) => {
                self.send_files(&mut sender)?
            }
            _ => {
                // Packets are made anew: small enough for a datagram, and with the counts that show any gap.
                let network = Arc::new(Network {
                    sender: Mutex::new(Some(sender)),
                    split_numbers: Mutex::default(),
                    stream_count: sources.iter().map(|source| source.streams.len() as u32).max().unwrap_or(0),
                });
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
                let writer = Writer::new(Path::new(""), settings, &self.opened.material());
                let outcome = copy(self, Box::new(writer), &SpanOptions::new(), url.as_ref())?;
                return lock(&network.sender).take().map_or(Ok(()), Sender::finish).map(|()| outcome);
            }
        };
        sender.finish().map(|()| outcome)
    }

    fn send_files(&self, sender: &mut Sender) -> Result<Outcome> {
        let all = self.opened.streams.iter().map(|stream| stream.info().size).sum();
        let mut sent = 0;
        for (source, trace) in self.opened.sources.iter().zip(0..) {
            let metadata = source.info.metadata.as_deref().unwrap_or(&source.info.path);
            sender.metadata(trace, std::fs::read(metadata).map_err(|error| Error::file(metadata, error))?)?;
            for ((path, sizes), stream) in source.streams.iter().flat_map(|stream| stream.files()).zip(0..) {
                let mut file = File::open(&path).map_err(|error| Error::file(&path, error))?;
                for size in sizes {
                    self.options().check_cancelled()?;
                    sender.copy(trace, stream, &mut file, size)?;
                    sent += size;
                    self.options().report_progress(sent, all);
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
        lock(&self.sender).as_mut().map_or(Ok(()), |sender| sender.metadata(trace as u32, bytes))
    }

    fn packet(&self, trace: usize, stream: u64, packet: FinishedPacket<'_>) -> Result<()> {
        let number = u32::try_from(stream).unwrap_or_else(|_| {
            let mut numbers = lock(&self.split_numbers);
            let next = self.stream_count + numbers.len() as u32;
            *numbers.entry((trace, stream)).or_insert(next)
        });
        let FinishedPacket { bytes, events, discarded_at, head_bits, is_timed } = packet;
        let packet = Packet { bytes, events, discarded_at, head_bits, is_timed };
        lock(&self.sender).as_mut().map_or(Ok(()), |sender| sender.packet(trace as u32, number, packet))
    }
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::{Collector, ConvertOptions, Options, Selection, Target};

    const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/shop");

    /// The datagrams of a trace that is small enough for a socket's buffer.
    fn datagrams(trace: &Trace) -> Vec<Vec<u8>> {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        trace.send(&format!("udp://{}", socket.local_addr().unwrap()), None).unwrap();
        socket.set_nonblocking(true).unwrap();
        let mut buffer = [0; 2048];
        std::iter::from_fn(|| socket.recv(&mut buffer).ok().map(|size| buffer[..size].to_vec())).collect()
    }

    /// A Heph event, or a frame of any stream but the metadata's.
    fn has_events(datagram: &[u8]) -> bool {
        tracemill_heph::packet::is_event(datagram) || (datagram.starts_with(b"TMW1") && datagram[4] != 0xFF)
    }

    /// Sends the trace without each run of its first or last packets, and reads what a collector makes of it.
    fn assert_every_event_is_read_or_lost(trace: &Trace) {
        let sent = trace.check().unwrap().events;
        let datagrams = datagrams(trace);
        let packets: Vec<_> = datagrams.iter().filter(|datagram| has_events(datagram)).collect();
        assert!(packets.len() > 3);
        for dropped in (0..=packets.len()).flat_map(|count| [&packets[..count], &packets[count..]]) {
            let folder = tempfile::tempdir().unwrap();
            let collector = Collector::bind("udp://:0", folder.path(), 1 << 20).unwrap();
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            for datagram in datagrams.iter().filter(|datagram| !dropped.contains(datagram)) {
                socket.send_to(datagram, collector.address().unwrap()).unwrap();
            }
            let collected = collector.run(&AtomicBool::new(true)).unwrap();
            let read = Options::new().strict(true).open([folder.path()]).unwrap().check().unwrap();
            assert_eq!(read.events + read.lost_events, sent);
            assert_eq!(read.lost_events == 0, dropped.is_empty());
            assert_eq!((read.lost_events, read.lost_packets), (collected.lost_events, collected.lost_packets));
        }
    }

    #[test]
    fn ctf_packets_lost_first_or_last_over_udp_are_read_as_loss() {
        assert_every_event_is_read_or_lost(&Trace::open(SHOP).unwrap());
    }

    #[test]
    fn heph_packets_lost_first_or_last_over_udp_are_read_as_loss() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("trace");
        let few = Trace::open(SHOP).unwrap().select(&Selection::new().event("shop:order_end").limit(8)).unwrap();
        few.convert(&path, &ConvertOptions::new(Target::Heph)).unwrap();
        assert_every_event_is_read_or_lost(&Trace::open(path).unwrap());
    }
}
