//! The viewer against a stand-in for a relay, on loopback.

use std::net::TcpListener;

use tracemill_core::NoteKind;

use super::*;

const HUNG_UP: u64 = 3;
const SESSION_CLOSED: u64 = 4;
const METADATA_STREAM: u64 = 1;
const DATA_STREAM: u64 = 2;

/// A relay with a CTF 1.8 session `old` and, from 2.15, a CTF 2 session `new`. Either has one stream, of packets of
/// six bytes.
struct Relay {
    minor_version: u64,
    /// The length that it gives for a host's name.
    host_bytes: u64,
    agreed_version: u64,
    has_sent_metadata: bool,
    /// Where the packets to come are in its file.
    offsets: Vec<u64>,
}

impl Relay {
    fn new(minor_version: u64) -> Self {
        Self { minor_version, host_bytes: 4, agreed_version: 0, has_sent_metadata: false, offsets: vec![0] }
    }

    /// Serves one viewer, and gives the URL.
    fn start(mut self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("net://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut link, _) = listener.accept().unwrap();
            let mut header = [0; 16];
            while link.read_exact(&mut header).is_ok() {
                let mut request = vec![0; Big.read::<8>(&header, 0) as usize];
                link.read_exact(&mut request).unwrap();
                link.write_all(&self.reply(Big.read::<4>(&header, 8) as u32, &request)).unwrap();
            }
        });
        url
    }

    fn reply(&mut self, command: u32, request: &[u8]) -> Vec<u8> {
        match command {
            command::CONNECT => {
                self.agreed_version = self.minor_version.min(Big.read::<4>(request, 12));
                // A relay answers with its own version, not with the one that holds.
                numbers(&[1], &[2, self.minor_version, 0])
            }
            command::LIST_SESSIONS if self.agreed_version >= 15 => {
                let session = |name: &[u8], format| {
                    [&numbers(&[7], &[1000, 0, 2, self.host_bytes, 3, format]), &b"node"[..], name].concat()
                };
                [numbers(&[], &[2]), session(b"old", 0), session(b"new", 1)].concat()
            }
            command::LIST_SESSIONS => {
                let texts = [padded(b"node", HOST_BYTES), padded(b"old", NAME_BYTES)].concat();
                [numbers(&[], &[1]), numbers(&[7], &[1000, 0, 2]), texts].concat()
            }
            command::CREATE_SESSION => numbers(&[], &[OK]),
            command::ATTACH => {
                let stream = |id| padded(&numbers(&[id, 9], &[u64::from(id == METADATA_STREAM)]), STREAM_BYTES);
                [numbers(&[], &[OK, 2]), stream(METADATA_STREAM), stream(DATA_STREAM)].concat()
            }
            command::NEW_STREAMS => numbers(&[], &[SESSION_CLOSED, 0]),
            command::METADATA if self.has_sent_metadata => numbers(&[0], &[2]),
            command::METADATA => {
                self.has_sent_metadata = true;
                [&numbers(&[4], &[OK]), &b"meta"[..]].concat()
            }
            command::NEXT_INDEX if self.offsets.is_empty() => numbers(&[0; 7], &[HUNG_UP, 0]),
            command::NEXT_INDEX => numbers(&[self.offsets.remove(0), 48, 48, 10, 20, 0, 0], &[OK, 0]),
            command::PACKET => [&numbers(&[], &[OK, 6, 0]), &b"packet"[..]].concat(),
            _ => panic!("no relay knows the command {command}"),
        }
    }
}

/// 64-bit numbers, then 32-bit ones.
fn numbers(words: &[u64], halves: &[u64]) -> Vec<u8> {
    let words = words.iter().flat_map(|word| word.to_be_bytes());
    words.chain(halves.iter().flat_map(|&half| (half as u32).to_be_bytes())).collect()
}

fn padded(bytes: &[u8], size: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes.resize(size, 0);
    bytes
}

#[test]
fn each_version_of_relay_lists_all_its_sessions() {
    let both = ["new", "old"];
    for (version, names) in [(4, &both[1..]), (13, &both[1..]), (14, &both[1..]), (15, &both), (16, &both)] {
        let url = Relay::new(version).start();
        let line = |name| format!("{url}/host/node/{name} (timer = 1000, 2 stream(s), 0 client(s) connected)\n");
        assert_eq!(Viewer::connect(&url).unwrap().listing().unwrap(), names.iter().map(line).collect::<String>());
    }
}

#[test]
fn a_session_is_mirrored_until_it_ends() {
    for (version, name) in [(13, "old"), (15, "old"), (15, "new")] {
        let folder = tempfile::tempdir().unwrap();
        let mut viewer = Viewer::connect(&format!("{}/host/node/{name}", Relay::new(version).start())).unwrap();
        viewer.attach(folder.path()).unwrap();
        assert_eq!(viewer.pump(folder.path()).unwrap(), None);
        assert_eq!(std::fs::read(folder.path().join("9/metadata")).unwrap(), b"meta");
        assert_eq!(std::fs::read(folder.path().join("9/stream_2")).unwrap(), b"packet");
    }
}

#[test]
fn an_unknown_session_and_an_absurd_length_are_errors() {
    let mut viewer = Viewer::connect(&format!("{}/host/node/new", Relay::new(13).start())).unwrap();
    assert!(viewer.attach(Path::new("")).unwrap_err().to_string().contains("there is no session `new`"));
    let url = Relay { host_bytes: u32::MAX.into(), ..Relay::new(15) }.start();
    assert!(Viewer::connect(&url).unwrap().listing().unwrap_err().to_string().contains("over 4,096 bytes"));
}

#[test]
fn a_gap_where_the_relay_was_cleared_is_no_loss() {
    let folder = tempfile::tempdir().unwrap();
    let url = Relay { offsets: vec![0, 6, 0, 6], ..Relay::new(13) }.start();
    let mut viewer = Viewer::connect(&format!("{url}/host/node/old")).unwrap();
    viewer.attach(folder.path()).unwrap();
    viewer.pump(folder.path()).unwrap();
    let explained = |offset, events| {
        let note = viewer.explain(&Note::loss(&folder.path().join("9/stream_2"), events, 1, None).at(offset));
        (note.kind, note.lost_events, note.lost_packets)
    };
    assert_eq!(explained(12, 0), (NoteKind::Warning, 0, 0));
    assert_eq!(explained(12, 5), (NoteKind::Loss, 5, 0));
    assert_eq!([explained(6, 0), explained(18, 0)], [(NoteKind::Loss, 0, 1); 2]);
}
