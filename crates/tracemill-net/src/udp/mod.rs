//! Collecting over UDP: repeated packets are dropped, late ones put in order, and missing ones turned into loss.
//!
//! Datagrams are taken as they come and written a few times a second, by the `ctf` or the `heph` receiver. Loss is
//! written into the trace itself, where any later reader finds it.

mod ctf;
mod heph;
mod patience;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tracemill_wire::frame::{Frame, HEADER};

use self::patience::{PATIENCE, Urgency};
use crate::store::Store;

const TICK: Duration = Duration::from_millis(50);
/// Past this many bytes that wait, nothing waits any longer.
const MAX_WAITING_BYTES: usize = 32 << 20;

struct Receiver<'a> {
    store: &'a Store,
    ctf: ctf::Receiver<'a>,
    heph: heph::Receiver<'a>,
}

pub fn serve(socket: &UdpSocket, store: &Store, stop: &AtomicBool) -> io::Result<()> {
    // The system may grant less.
    let _ = rustix::net::sockopt::set_socket_recv_buffer_size(socket, 16 << 20);
    socket.set_read_timeout(Some(TICK))?;
    let mut receiver = Receiver::new(store);
    let mut buffer = vec![0; 1 << 16];
    let mut ticked = Instant::now();
    let mut stopped = None;
    loop {
        if stopped.is_none() && stop.load(Relaxed) {
            socket.set_nonblocking(true)?;
            stopped = Some(Instant::now());
        }
        let received = socket.recv_from(&mut buffer);
        if let Ok((size, from)) = received {
            receiver.take(&buffer[..size], from);
        }
        if stopped.is_some_and(|stopped| received.is_err() || stopped.elapsed() > PATIENCE) {
            receiver.write(Urgency::Last);
            return Ok(());
        }
        let is_crowded = receiver.ctf.waiting_bytes + receiver.heph.waiting_bytes > MAX_WAITING_BYTES;
        if is_crowded || ticked.elapsed() >= TICK {
            receiver.write(if is_crowded { Urgency::Crowded } else { Urgency::Usual });
            ticked = Instant::now();
        }
    }
}

impl<'a> Receiver<'a> {
    fn new(store: &'a Store) -> Self {
        Self { store, ctf: ctf::Receiver::new(store), heph: heph::Receiver::new(store) }
    }

    fn take(&mut self, datagram: &[u8], from: SocketAddr) {
        let taken = match Frame::parse(datagram) {
            Some(frame) => self.ctf.take(frame, &datagram[HEADER..]),
            None => self.heph.take(datagram, from),
        };
        match taken {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => self.store.count(|counts| counts.noise += 1),
            Err(error) => self.store.refuse(&error),
            Ok(()) => {}
        }
    }

    fn write(&mut self, urgency: Urgency) {
        self.ctf.write(urgency);
        self.heph.write(urgency);
    }
}
