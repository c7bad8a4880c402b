//! A viewer of LTTng's live protocol, versions 2.4 to 2.15. It mirrors a session into a folder, as a trace that grows.
//!
//! Each side names the newest version that it knows, and the lower one holds. From 2.15 a relay describes sessions in
//! another layout, and only then does it show those that are in CTF 2.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tracemill_core::ByteOrder::Big;
use tracemill_core::text::{counted, printable};
use tracemill_core::{Appender, Error, Note, Result};

const DEFAULT_PORT: u16 = 5344;
const MAJOR_VERSION: u64 = 2;
const MINOR_VERSION: u64 = 15;
/// The kind of connection on which a viewer gives commands.
const COMMAND_CONNECTION: u64 = 1;
const PATIENCE: Duration = Duration::from_secs(20);
/// The most that is asked for, or taken, at once.
const PIECE_BYTES: u64 = 1 << 20;
const MAX_METADATA_BYTES: u64 = 128 << 20;
/// How much of a stream's past stays on disk, beside its first packet.
const KEPT_BYTES: u64 = 64 << 20;

mod command {
    pub const CONNECT: u32 = 1;
    pub const LIST_SESSIONS: u32 = 2;
    pub const ATTACH: u32 = 3;
    pub const NEXT_INDEX: u32 = 4;
    pub const PACKET: u32 = 5;
    pub const METADATA: u32 = 6;
    pub const NEW_STREAMS: u32 = 7;
    pub const CREATE_SESSION: u32 = 8;
}

/// Every reply's status for success; the others differ by command.
const OK: u64 = 1;
const RETRY: u64 = 2;
const INDEX_INACTIVE: u64 = 5;
const INDEX_ERROR: u64 = 4;
const NO_NEW_STREAMS: u64 = 2;
const SEEK_BEGINNING: u64 = 1;

/// A session's description starts with its id, timer, and counts of clients and streams. Before 2.15 its host and its
/// name follow in fields of fixed size; since then, their lengths and the trace's format, and then the two texts.
const SESSION_BYTES: usize = 20;
const HOST_BYTES: usize = 64;
const NAME_BYTES: usize = 255;
/// Far more than a relay takes for a host or a session's name.
const MAX_TEXT_BYTES: u64 = 4096;
const MAX_SESSIONS: u64 = 1 << 16;
/// The size of a stream's description.
const STREAM_BYTES: usize = 20 + 4096 + 255;

pub struct Viewer {
    link: TcpStream,
    /// The URL of the relay alone.
    relay: String,
    /// The host and session that the URL names.
    wanted: Option<(String, String)>,
    /// The version that both sides speak.
    minor_version: u64,
    sessions: Vec<u64>,
    streams: BTreeMap<u64, Stream>,
    /// The places in the mirror, by file and byte, at which the relay had begun its own file anew.
    restarts: BTreeSet<(PathBuf, u64)>,
    /// How often the session's buffers are flushed.
    pub timer: Duration,
}

struct Session {
    id: u64,
    timer: u64,
    clients: u64,
    streams: u64,
    host: String,
    name: String,
}

struct Stream {
    file: Appender,
    is_metadata: bool,
    /// No event before this many cycles is still to come.
    reached: u64,
    /// The sizes of its first packet and of all.
    first_packet_bytes: u64,
    bytes: u64,
    /// Where its latest packet ends in the relay's file.
    relay_offset: u64,
}

impl Viewer {
    /// Connects to `net://HOST[:PORT][/host/NAME/SESSION]`.
    pub fn connect(url: &str) -> Result<Self> {
        let wrong = || Error::usage(format_args!("`{url}` is no URL such as net://HOST[:PORT]/host/NAME/SESSION"));
        let (scheme, rest) = url.trim_end_matches('/').split_once("://").ok_or_else(wrong)?;
        let (place, wanted) = match rest.splitn(4, '/').collect::<Vec<_>>()[..] {
            [place] => (place, None),
            [place, "host", host, name] => (place, Some((host.into(), name.into()))),
            _ => return Err(wrong()),
        };
        let relay = format!("{scheme}://{place}");
        let addresses =
            place.to_socket_addrs().or_else(|_| (place.trim_matches(['[', ']']), DEFAULT_PORT).to_socket_addrs());
        let link = addresses.and_then(|all| {
            tracemill_wire::first_to_answer(all, |address| TcpStream::connect_timeout(&address, PATIENCE))
        });
        let link =
            link.and_then(|link| link.set_read_timeout(Some(PATIENCE)).and(link.set_nodelay(true)).map(|()| link));
        let link = link
            .map_err(|error| Error::new(format_args!("{relay}: {error}")).advise("Is lttng-relayd running there?"))?;
        let mut viewer = Self {
            link,
            relay,
            wanted,
            minor_version: MINOR_VERSION,
            sessions: Vec::new(),
            streams: BTreeMap::new(),
            restarts: BTreeSet::new(),
            timer: Duration::ZERO,
        };
        let hello =
            viewer.ask(command::CONNECT, &[u64::MAX], &[MAJOR_VERSION, MINOR_VERSION, COMMAND_CONNECTION], 20)?;
        if Big.read::<4>(&hello, 8) != MAJOR_VERSION {
            return Err(viewer.failed("this is no LTTng relay of version 2"));
        }
        viewer.minor_version = Big.read::<4>(&hello, 12).min(MINOR_VERSION);
        Ok(viewer)
    }

    pub fn names_a_session(&self) -> bool {
        self.wanted.is_some()
    }

    /// A line for each session, as babeltrace2 prints them.
    pub fn listing(&mut self) -> Result<String> {
        let mut sums = BTreeMap::<_, (u64, u64, u64)>::new();
        for session in self.list()? {
            let sum = sums.entry((session.host, session.name)).or_default();
            *sum = (session.timer, sum.1 + session.streams, sum.2.max(session.clients));
        }
        let line = |((host, name), (timer, streams, clients)): ((String, String), _)| {
            format!(
                "{}/host/{}/{} (timer = {timer}, {streams} stream(s), {clients} client(s) connected)\n",
                self.relay,
                printable(&host),
                printable(&name)
            )
        };
        Ok(sums.into_iter().map(line).collect())
    }

    /// Attaches to the session from its beginning.
    pub fn attach(&mut self, folder: &Path) -> Result<()> {
        let wanted = self.wanted.clone().unwrap_or_default();
        let mut sessions = self.list()?;
        sessions.retain(|session| (&session.host, &session.name) == (&wanted.0, &wanted.1));
        if sessions.is_empty() {
            let error = self.failed(format_args!("there is no session `{}` of the host `{}`", wanted.1, wanted.0));
            return Err(error.advise(format_args!("`tracemill {}` lists those that there are.", self.relay)));
        }
        self.ask(command::CREATE_SESSION, &[], &[], 4)?;
        for session in sessions {
            let reply = self.ask(command::ATTACH, &[session.id, 0], &[SEEK_BEGINNING], 8)?;
            match Big.read::<4>(&reply, 0) {
                OK => self.add_streams(Big.read::<4>(&reply, 4), folder)?,
                2 => return Err(self.failed("another viewer is attached to the session")),
                4 => {
                    return Err(self.failed("the session is not live").advise("Create it with `lttng create --live`."));
                }
                status => return Err(self.failed(format_args!("attaching failed with status {status}"))),
            }
            self.sessions.push(session.id);
            self.timer = self.timer.max(Duration::from_micros(session.timer));
        }
        Ok(())
    }

    /// Fetches what is new. Gives the cycles up to which all streams are known, or `None` once the session has ended.
    pub fn pump(&mut self, folder: &Path) -> Result<Option<u64>> {
        for session in std::mem::take(&mut self.sessions) {
            let reply = self.ask(command::NEW_STREAMS, &[session], &[], 8)?;
            self.add_streams(Big.read::<4>(&reply, 4), folder)?;
            if matches!(Big.read::<4>(&reply, 0), OK | NO_NEW_STREAMS) {
                self.sessions.push(session);
            }
        }
        self.fetch_metadata()?;
        for id in self.ids(false) {
            for _ in 0..16 {
                if !self.fetch_packet(id, folder)? {
                    break;
                }
            }
        }
        self.fetch_metadata()?;
        let reached = self.streams.values().filter(|stream| !stream.is_metadata).map(|stream| stream.reached).min();
        Ok(reached.or((!self.sessions.is_empty()).then_some(0)))
    }

    /// A note on the mirror, put right with what only the viewer knows.
    ///
    /// `lttng clear` drops the packets that were not yet read, and the relay begins its files anew. The gap in the
    /// packets' numbers is then no loss of the tracer's. The protocol does not tell that from a ring of files that
    /// has overtaken the viewer, so it is still worth a warning.
    pub fn explain(&self, note: &Note) -> Note {
        let Some(offset) = note.offset.filter(|_| note.lost_packets > 0) else { return note.clone() };
        if !self.restarts.contains(&(note.path.clone(), offset)) {
            return note.clone();
        }
        if note.lost_events > 0 {
            return Note::loss(&note.path, note.lost_events, 0, note.time).at(offset);
        }
        let packets = counted(note.lost_packets, "unread packet");
        Note::warning(self.relay.as_ref(), format_args!("`lttng clear`, or the reuse of a file, removed {packets}"))
    }

    fn ids(&self, metadata: bool) -> Vec<u64> {
        self.streams.iter().filter(|(_, stream)| stream.is_metadata == metadata).map(|(id, _)| *id).collect()
    }

    /// Says whether there was a packet.
    fn fetch_packet(&mut self, id: u64, folder: &Path) -> Result<bool> {
        let index = self.ask(command::NEXT_INDEX, &[id], &[], 64)?;
        let offset = Big.read::<8>(&index, 0);
        let size = Big.read::<8>(&index, 8) / 8;
        let end = Big.read::<8>(&index, 32);
        let status = Big.read::<4>(&index, 56);
        match status {
            OK | INDEX_INACTIVE => {}
            RETRY => return Ok(false),
            INDEX_ERROR => return Err(self.failed("the relay cannot read a stream's index")),
            _ => return Ok(self.streams.remove(&id).is_none()),
        }
        let mut done = 0;
        let mut tries = 0;
        while status == OK && done < size {
            let wanted = (size - done).min(PIECE_BYTES);
            let reply = self.ask(command::PACKET, &[id, offset.wrapping_add(done)], &[wanted], 12)?;
            let count = Big.read::<4>(&reply, 4);
            if Big.read::<4>(&reply, 0) == OK && (1..=wanted).contains(&count) {
                let piece = self.receive(count as usize)?;
                self.streams[&id].file.append(&piece)?;
                done += count;
            } else if tries < 100 {
                // The relay holds a packet back until the viewer has all metadata and streams.
                tries += 1;
                for session in self.sessions.clone() {
                    let reply = self.ask(command::NEW_STREAMS, &[session], &[], 8)?;
                    self.add_streams(Big.read::<4>(&reply, 4), folder)?;
                }
                self.fetch_metadata()?;
                std::thread::sleep(Duration::from_millis(tries - 1));
            } else {
                return Err(self.failed("the relay does not give a packet that it announced"));
            }
        }
        if let Some(stream) = self.streams.get_mut(&id) {
            if done > 0 {
                if offset < stream.relay_offset {
                    self.restarts.insert((stream.file.0.clone(), stream.bytes));
                }
                stream.relay_offset = offset.saturating_add(done);
            }
            stream.advance(done, end);
        }
        Ok(status == OK)
    }

    fn fetch_metadata(&mut self) -> Result<()> {
        for id in self.ids(true) {
            loop {
                let reply = self.ask(command::METADATA, &[id], &[], 12)?;
                let size = Big.read::<8>(&reply, 0);
                if Big.read::<4>(&reply, 8) != OK || size == 0 {
                    break;
                } else if self.streams[&id].bytes.saturating_add(size) > MAX_METADATA_BYTES {
                    return Err(self.failed("the metadata is over the limit of 128 MiB"));
                }
                let bytes = self.receive(size as usize)?;
                self.streams[&id].file.append(&bytes)?;
                if let Some(stream) = self.streams.get_mut(&id) {
                    stream.bytes += size;
                }
            }
        }
        Ok(())
    }

    fn list(&mut self) -> Result<Vec<Session>> {
        let count = Big.read::<4>(&self.ask(command::LIST_SESSIONS, &[], &[], 4)?, 0);
        if count > MAX_SESSIONS {
            return Err(self.failed("the relay lists more than 65,536 sessions"));
        }
        (0..count).map(|_| self.receive_session()).collect()
    }

    fn receive_session(&mut self) -> Result<Session> {
        let common = self.receive(SESSION_BYTES)?;
        let (host_bytes, name_bytes) = if self.minor_version < 15 {
            (HOST_BYTES, NAME_BYTES)
        } else {
            // The trace's format is not needed: the metadata tells it, as it does on disk.
            let lengths = self.receive(12)?;
            let host_bytes = Big.read::<4>(&lengths, 0);
            let name_bytes = Big.read::<4>(&lengths, 4);
            if host_bytes.max(name_bytes) > MAX_TEXT_BYTES {
                return Err(self.failed("the relay lists a session whose host or name is over 4,096 bytes long"));
            }
            (host_bytes as usize, name_bytes as usize)
        };
        Ok(Session {
            id: Big.read::<8>(&common, 0),
            timer: Big.read::<4>(&common, 8),
            clients: Big.read::<4>(&common, 12),
            streams: Big.read::<4>(&common, 16),
            host: self.receive_text(host_bytes)?,
            name: self.receive_text(name_bytes)?,
        })
    }

    /// A text of `size` bytes, which a NUL may end earlier.
    fn receive_text(&mut self, size: usize) -> Result<String> {
        let bytes = self.receive(size)?;
        Ok(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned())
    }

    /// The relay's names for streams are not used: files are named by number.
    fn add_streams(&mut self, count: u64, folder: &Path) -> Result<()> {
        for _ in 0..count {
            let about = self.receive(STREAM_BYTES)?;
            let id = Big.read::<8>(&about, 0);
            let is_metadata = Big.read::<4>(&about, 16) != 0;
            let name: PathBuf = [
                Big.read::<8>(&about, 8).to_string(),
                if is_metadata { "metadata".into() } else { format!("stream_{id}") },
            ]
            .iter()
            .collect();
            self.streams.entry(id).or_insert(Stream {
                file: Appender(folder.join(name)),
                is_metadata,
                reached: 0,
                first_packet_bytes: 0,
                bytes: 0,
                relay_offset: 0,
            });
        }
        Ok(())
    }

    /// Sends a command whose arguments are 64-bit numbers and then 32-bit ones, and takes `size` bytes of reply.
    fn ask(&mut self, command: u32, words: &[u64], halves: &[u64], size: usize) -> Result<Vec<u8>> {
        let mut request = Vec::new();
        let header = [(8 * words.len() + 4 * halves.len()) as u64, u64::from(command) << 32];
        for &word in header.iter().chain(words) {
            Big.write::<8>(&mut request, word);
        }
        for &half in halves.iter() {
            Big.write::<4>(&mut request, half);
        }
        self.link.write_all(&request).map_err(|error| self.failed(error))?;
        self.receive(size)
    }

    fn receive(&mut self, size: usize) -> Result<Vec<u8>> {
        // Otherwise the relay's small writes each wait for a delayed acknowledgement.
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_quickack(&self.link, true);
        let mut bytes = Vec::new();
        (&self.link).take(size as u64).read_to_end(&mut bytes).map_err(|error| self.failed(error))?;
        if bytes.len() < size { Err(self.failed("the relay closed the connection")) } else { Ok(bytes) }
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(format_args!("{}: {cause}", self.relay))
    }
}

impl Stream {
    fn advance(&mut self, bytes: u64, reached: u64) {
        if self.first_packet_bytes == 0 {
            self.first_packet_bytes = bytes;
        }
        self.bytes += bytes;
        self.reached = self.reached.max(reached);
        #[cfg(target_os = "linux")]
        if let Some(old) =
            self.bytes.checked_sub(self.first_packet_bytes + KEPT_BYTES.max(32 * bytes)).filter(|_| bytes > 0)
            && let Ok(file) = std::fs::File::options().write(true).open(&self.file.0)
        {
            use rustix::fs::FallocateFlags as Flags;
            let _ = rustix::fs::fallocate(file, Flags::PUNCH_HOLE | Flags::KEEP_SIZE, self.first_packet_bytes, old);
        }
    }
}
