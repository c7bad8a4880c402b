//! Collecting over UDP: repeated packets are dropped, late ones put in order, and gaps turned into loss.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tracemill_heph::packet;

use crate::store::Store;
use crate::wire::{DATAGRAM_PAYLOAD, Frame, HEADER, METADATA};

/// How long a packet waits for those before it.
const PATIENCE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(50);
const MAX_UNIT_BYTES: u64 = 16 << 20;
/// Past this many bytes that wait, nothing waits any longer.
const MAX_WAITING_BYTES: usize = 32 << 20;
const MAX_STREAMS: usize = 1 << 16;
/// A Heph packet is known as a repeat for between one and two times this many packets.
const REMEMBERED: usize = 1 << 18;

struct Receiver<'a> {
    store: &'a Store,
    folders: HashMap<u64, PathBuf>,
    streams: HashMap<(u64, u32), Stream>,
    /// Each Heph sender's file, and what is still to be written to it.
    heph: HashMap<SocketAddr, (PathBuf, Vec<u8>)>,
    seen: [HashSet<u64>; 2],
    hasher: RandomState,
    waiting_bytes: usize,
}

#[derive(Default)]
struct Stream {
    next: u64,
    /// The events up to the last packet that was kept, and how many of them never came.
    events: Option<u64>,
    lost: u64,
    waiting: BTreeMap<u64, Unit>,
}

struct Unit {
    frame: Frame,
    came: Instant,
    pieces: BTreeMap<u32, Vec<u8>>,
}

pub fn serve(socket: &UdpSocket, store: &Store, stop: &AtomicBool) -> io::Result<()> {
    // The system may grant less.
    let _ = rustix::net::sockopt::set_socket_recv_buffer_size(socket, 16 << 20);
    socket.set_read_timeout(Some(TICK))?;
    let (folders, streams, heph, seen, hasher) = Default::default();
    let mut receiver = Receiver { store, folders, streams, heph, seen, hasher, waiting_bytes: 0 };
    let (mut buffer, mut ticked, mut stopped) = (vec![0; 1 << 16], Instant::now(), None);
    loop {
        if stopped.is_none() && stop.load(Relaxed) {
            socket.set_nonblocking(true)?;
            stopped = Some(Instant::now());
        }
        let received = socket.recv_from(&mut buffer);
        if let Ok((size, from)) = received {
            match receiver.take(&buffer[..size], from) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => store.count(|counts| counts.noise += 1),
                Err(error) => store.refuse(&error),
                Ok(()) => {}
            }
        }
        let is_over = stopped.is_some_and(|stopped| received.is_err() || stopped.elapsed() > PATIENCE);
        if is_over || ticked.elapsed() >= TICK || receiver.waiting_bytes > MAX_WAITING_BYTES {
            receiver.write(is_over || receiver.waiting_bytes > MAX_WAITING_BYTES);
            ticked = Instant::now();
        }
        if is_over {
            let bare = receiver.folders.values().filter(|folder| !folder.join("metadata").exists());
            bare.for_each(|folder| {
                store.refuse(&io::Error::other(format!("no metadata came for {}", folder.display())))
            });
            return Ok(());
        }
    }
}

impl Receiver<'_> {
    fn take(&mut self, datagram: &[u8], from: SocketAddr) -> io::Result<()> {
        let Some(frame) = Frame::parse(datagram) else { return self.take_heph(datagram, from) };
        let (piece, key) = (&datagram[HEADER..], (frame.trace, frame.stream));
        let fits = piece.len() as u64 == (frame.size - u64::from(frame.offset)).min(DATAGRAM_PAYLOAD as u64);
        if !fits
            || frame.size > MAX_UNIT_BYTES
            || !(frame.offset as usize).is_multiple_of(DATAGRAM_PAYLOAD)
            || frame.sequence == u64::MAX
        {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if self.streams.len() >= MAX_STREAMS && !self.streams.contains_key(&key) {
            return Err(io::Error::other("there were more than 65,536 streams"));
        }
        if !self.folders.contains_key(&frame.trace) {
            self.folders.insert(frame.trace, self.store.add_trace(false)?);
        }
        let (stream, whole) = (self.streams.entry(key).or_default(), Frame { offset: 0, ..frame });
        let unit = (frame.sequence >= stream.next).then(|| {
            stream.waiting.entry(frame.sequence).or_insert_with(|| Unit {
                frame: whole,
                came: Instant::now(),
                pieces: BTreeMap::new(),
            })
        });
        match unit.filter(|unit| unit.frame == whole).map(|unit| unit.pieces.insert(frame.offset, piece.to_vec())) {
            Some(None) => self.waiting_bytes += datagram.len() + 512,
            _ => self.store.count(|counts| counts.repeated += u64::from(frame.stream != METADATA)),
        }
        Ok(())
    }

    fn take_heph(&mut self, mut datagram: &[u8], from: SocketAddr) -> io::Result<()> {
        loop {
            let packet = packet::size(datagram)
                .and_then(|size| datagram.split_off(..size))
                .filter(|packet| tracemill_heph::is_sound(packet));
            let packet = packet.ok_or(io::ErrorKind::InvalidData)?;
            if !self.heph.contains_key(&from) {
                (self.heph.len() < MAX_STREAMS)
                    .then_some(())
                    .ok_or_else(|| io::Error::other("there were more than 65,536 senders"))?;
                self.heph.insert(from, (self.store.add_trace(true)?, Vec::new()));
            }
            if self.seen[0].len() >= REMEMBERED {
                self.seen = [HashSet::new(), std::mem::take(&mut self.seen[0])];
            }
            let hash = self.hasher.hash_one((from, packet));
            match self.heph.get_mut(&from).filter(|_| !self.seen[1].contains(&hash) && self.seen[0].insert(hash)) {
                Some((_, pending)) => {
                    pending.extend_from_slice(packet);
                    self.waiting_bytes += packet.len();
                }
                None => self.store.count(|counts| counts.repeated += u64::from(packet::is_event(packet))),
            }
            if datagram.is_empty() {
                return Ok(());
            }
        }
    }

    /// Writes what is ready; with `now`, nothing waits for what is missing.
    fn write(&mut self, now: bool) {
        let (store, mut waiting) = (self.store, 0);
        let report = |written: io::Result<()>| written.unwrap_or_else(|error| store.refuse(&error));
        for (path, pending) in self.heph.values_mut().filter(|(_, pending)| !pending.is_empty()) {
            report(store.append(path, |write| write(&std::mem::take(pending))));
        }
        for (&(trace, number), stream) in self.streams.iter_mut().filter(|(_, stream)| !stream.waiting.is_empty()) {
            let folder = &self.folders[&trace];
            report(if number == METADATA {
                stream.write_metadata(store, folder, now)
            } else {
                stream.write_packets(store, &Store::stream_path(folder, number), now)
            });
            waiting += stream.waiting.values().map(|unit| unit.pieces.len() * (DATAGRAM_PAYLOAD + 512)).sum::<usize>();
        }
        self.waiting_bytes = waiting;
    }
}

impl Stream {
    /// The pieces of one revision add up over its repeats, and the newest whole revision wins.
    fn write_metadata(&mut self, store: &Store, folder: &Path, now: bool) -> io::Result<()> {
        let newest = self.waiting.iter().rev().find_map(|(sequence, unit)| Some((*sequence, unit.whole()?)));
        self.next = newest.as_ref().map_or(self.next, |(sequence, _)| sequence + 1);
        self.waiting.retain(|sequence, _| *sequence >= self.next && !now);
        newest.map_or(Ok(()), |(_, bytes)| store.metadata(folder, |write| write(&bytes)))
    }

    fn write_packets(&mut self, store: &Store, path: &Path, now: bool) -> io::Result<()> {
        let (mut ready, before) = (Vec::new(), (self.events, self.lost));
        while let Some(entry) = self.waiting.first_entry() {
            let (bytes, frame) = (entry.get().whole(), entry.get().frame);
            if !now && (frame.sequence != self.next || bytes.is_none()) && entry.get().came.elapsed() < PATIENCE {
                break;
            }
            entry.remove();
            self.next = frame.sequence + 1;
            let Some(mut bytes) = bytes else { continue };
            // The events that never came join those that the tracer discarded.
            self.lost = self.lost.wrapping_add(
                self.events.replace(frame.events.1).map_or(0, |known| frame.events.0.saturating_sub(known)),
            );
            if let Some(counter) =
                bytes[frame.discarded_at as usize..].first_chunk_mut().filter(|_| frame.discarded_at > 0)
            {
                *counter = u64::from_le_bytes(*counter).wrapping_add(self.lost).to_le_bytes();
            }
            ready.append(&mut bytes);
        }
        if ready.is_empty() {
            Ok(())
        } else {
            store.append(path, |write| write(&ready)).inspect_err(|_| (self.events, self.lost) = before)
        }
    }
}

impl Unit {
    fn whole(&self) -> Option<Vec<u8>> {
        (self.pieces.len() == (self.frame.size as usize).div_ceil(DATAGRAM_PAYLOAD))
            .then(|| self.pieces.values().flatten().copied().collect())
    }
}
