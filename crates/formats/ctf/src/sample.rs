//! Small traces that tests write byte by byte, and all that reading them gives.

use std::sync::Arc;

use tracemill_core::{Batch, Format, Found, Note, NoteKind, Opening, Scan, Source, TimeRange};

use crate::Ctf;

/// The bytes of a packet's header and context in [`with_packets`].
pub const HEAD: usize = 44;

pub struct Sample(tempfile::TempDir);

/// All streams, one after the other.
#[derive(Debug, Default, PartialEq)]
pub struct Reading {
    pub times: Vec<u64>,
    /// Each event's values, joined by spaces.
    pub values: Vec<String>,
    pub streams: Vec<String>,
    pub notes: Vec<Note>,
}

/// A packet's header and context.
#[derive(Clone, Copy, Default)]
pub struct Head {
    pub stream: u32,
    pub begin: u64,
    pub end: u64,
    pub number: u32,
    pub discarded: u32,
    pub cpu: u32,
}

const TYPES: &str = "/* CTF 1.8 */
typealias integer { size = 8; align = 8; } := u8;
typealias integer { size = 16; align = 8; } := u16;
typealias integer { size = 32; align = 8; } := u32;
typealias integer { size = 64; align = 8; } := u64;";
const EVENT: &str = "event { name = e; id = 0; fields := struct { u32 n; }; };";

/// Metadata with these declarations, for little-endian streams whose packets have no header.
pub fn tsdl(declarations: &str) -> String {
    format!("{TYPES} trace {{ major = 1; minor = 8; byte_order = le; }}; {declarations}")
}

/// Metadata for [`events`] with no packets. Their id is zero, so blank memory decodes too.
pub fn bare(time_bits: u32) -> String {
    tsdl(&format!("stream {{ event.header := struct {{ u{time_bits} timestamp; u8 id; }}; }}; {EVENT}"))
}

/// Metadata for [`events`] in a [`packet`].
pub fn with_packets(time_bits: u32) -> String {
    format!(
        "{TYPES} trace {{ major = 1; minor = 8; byte_order = le;
          packet.header := struct {{ u32 magic; u32 stream_instance_id; }}; }};
        stream {{ event.header := struct {{ u{time_bits} timestamp; u8 id; }};
          packet.context := struct {{ u64 timestamp_begin; u64 timestamp_end; u32 content_size; u32 packet_size;
            u32 packet_seq_num; u32 events_discarded; u32 cpu_id; }}; }}; {EVENT}"
    )
}

/// Events with these times, numbered from 1.
pub fn events(time_bits: u32, times: &[u64]) -> Vec<u8> {
    let event =
        |(time, n): (&u64, u32)| [&time.to_le_bytes()[..time_bits as usize / 8], &[0], &n.to_le_bytes()].concat();
    times.iter().zip(1..).flat_map(event).collect()
}

pub fn packet(head: Head, events: &[u8]) -> Vec<u8> {
    let bits = 8 * (HEAD + events.len()) as u32;
    let header = [0xC1FC_1FC1, head.stream].map(u32::to_le_bytes).concat();
    let times = [head.begin, head.end].map(u64::to_le_bytes).concat();
    let rest = [bits, bits, head.number, head.discarded, head.cpu].map(u32::to_le_bytes).concat();
    [&header, &times, &rest, events].concat()
}

/// A packet whose times are those of its first and last events.
pub fn packet_of(time_bits: u32, head: Head, times: &[u64]) -> Vec<u8> {
    packet(Head { begin: times[0], end: times[times.len() - 1], ..head }, &events(time_bits, times))
}

impl Sample {
    pub fn new(metadata: &str, stream: &[u8]) -> Self {
        Self(tempfile::tempdir().unwrap()).with("metadata", metadata.as_bytes()).with("stream", stream)
    }

    pub fn with(self, name: &str, bytes: &[u8]) -> Self {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
        self
    }

    /// Reads everything, and checks that the size of the windows makes no difference.
    #[track_caller]
    pub fn read(&self) -> Reading {
        let reading = self.scan(Scan::whole());
        assert!(reading == self.scan(Scan { window: 100, ..Scan::whole() }), "small windows read otherwise");
        reading
    }

    /// The times in a range. A reader may give others too.
    pub fn times_in(&self, begin: u64, end: u64) -> Vec<u64> {
        let mut reading =
            self.scan(Scan { range: TimeRange { begin: begin.into(), end: end.into() }, ..Scan::whole() });
        reading.times.retain(|time| (begin..=end).contains(time));
        reading.times
    }

    pub fn scan(&self, scan: Scan) -> Reading {
        let mut opening = Opening::default();
        Ctf.open(&[Found { path: self.0.path().into(), relative: "".into() }], &mut opening);
        let [Source { streams, .. }] = &opening.sources[..] else { panic!("{:?}", opening.failures) };
        let mut reading = Reading { notes: opening.notes.clone(), ..Reading::default() };
        let scan = Arc::new(scan);
        for stream in streams {
            reading.streams.push(stream.info().name.clone());
            let mut batch = Batch::new(opening.catalog.clone(), stream.info().clone());
            for mut segment in stream.clone().segments(scan.clone()) {
                let mut goes_on = true;
                while goes_on {
                    batch.clear();
                    goes_on = segment.read(&mut batch);
                    reading.add(&batch);
                }
            }
        }
        reading
    }
}

impl Reading {
    /// The reasons of the notes of one kind.
    pub fn said(&self, kind: NoteKind) -> Vec<&str> {
        self.notes.iter().filter(|note| note.kind == kind).map(|note| note.reason.as_str()).collect()
    }

    fn add(&mut self, batch: &Batch) {
        for event in batch.records.iter().map(|record| batch.event(record)) {
            self.times.push(event.record().cycles);
            self.values.push(event.fields().map(|(_, value)| value.to_string()).collect::<Vec<_>>().join(" "));
        }
        self.notes.extend(batch.before.iter().chain(&batch.after).cloned());
    }
}
