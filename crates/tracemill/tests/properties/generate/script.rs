//! What happens in each stream, in terms of no format.

use fastrand::Rng;

use crate::pick;

const DAY: u64 = 86_400_000_000_000;

pub struct Script {
    pub times: Times,
    pub streams: Vec<Vec<Happening>>,
}

pub struct Happening {
    pub time: u64,
    /// No other in the trace has it.
    pub serial: u32,
    pub payload: Payload,
}

pub enum Payload {
    Nothing,
    /// The serial number.
    Number,
    /// The serial number, and text that ends with a NUL where the format has that.
    Text(String),
    /// The serial number, and bytes of a stated length.
    Bytes(Vec<u8>),
}

/// How a stream's times go.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Times {
    Steady,
    /// A coarse clock, so that many events have the same time, within a stream and across them.
    Ties,
    /// Pauses of nearly a wrap of a narrow clock, or of seconds.
    Bursts,
    /// Pauses of days to years.
    Pauses,
    /// Each time is up to 1.5 µs off, so the clock often steps back.
    Jitter,
    /// The clock steps back once, and covers a stretch of time again.
    Twice,
    /// The clock starts again from nearly zero.
    Reset,
}

/// What a property needs of a trace.
#[derive(Clone, Copy, PartialEq)]
pub enum Demands {
    /// Anything from one event to a thousand streams, and events of megabytes.
    Any,
    /// A few streams that are long enough for most events to be far from any one place.
    LongStreams,
    /// Thousands of small events with a few large ones among them.
    LargeEvents,
}

impl Times {
    pub const ALL: [Self; 7] =
        [Self::Steady, Self::Ties, Self::Bursts, Self::Pauses, Self::Jitter, Self::Twice, Self::Reset];

    pub fn steps_back(self) -> bool {
        matches!(self, Self::Jitter | Self::Twice | Self::Reset)
    }

    /// `longest` bounds the first time and every step, if the clock is narrow.
    fn of_stream(self, rng: &mut Rng, start: u64, count: usize, longest: Option<u64>) -> Vec<u64> {
        let usual = longest.map_or(2000, |longest| (longest / 4096).min(2000));
        let turn = rng.usize(..count);
        let mut time = start;
        let mut next = |index: usize| {
            let pauses = rng.u8(..20) == 0 && index > 0;
            time = match self {
                Self::Ties => time + usual * u64::from(rng.u8(..4) == 0),
                Self::Bursts if pauses => time + rng.u64(..=longest.unwrap_or(1 << 33)),
                Self::Pauses if pauses => time + pick(rng, &[DAY, DAY, 3 * DAY, 30 * DAY, 400 * DAY]),
                Self::Twice if index == turn => time - rng.u64(..=time - start),
                Self::Reset if index == turn => rng.u64(1..100_000),
                _ => time + rng.u64(1..=usual),
            };
            if self == Self::Jitter { time + rng.u64(..1500) } else { time }
        };
        (0..count).map(&mut next).collect()
    }
}

impl Script {
    pub fn new(rng: &mut Rng, times: Times, longest_step: Option<u64>, demands: Demands) -> Self {
        let (streams, most_events) = match (demands, rng.u16(..200)) {
            (Demands::LongStreams, _) => (rng.usize(1..=3), 600),
            (Demands::LargeEvents, _) => (rng.usize(1..=2), 3000),
            (_, 0) => (rng.usize(200..=1000), 4),
            (_, 1..3) => (rng.usize(1..=3), 6000),
            (_, 3..20) => (rng.usize(5..=40), 20),
            (_, 20..60) => (rng.usize(1..=4), 5),
            _ => (rng.usize(1..=4), 150),
        };
        // Of the events with a payload, about this many are large.
        let large = match demands {
            Demands::LargeEvents => 6,
            Demands::Any if rng.u8(..40) == 0 => 1,
            _ => 0,
        };
        let start = match longest_step {
            Some(longest) => rng.u64(1..longest / 2),
            None => pick(rng, &[1000, 3_000_000_000, 90 * DAY, 1_700_000_000_000_000_000]),
        };
        let mut serial = 0;
        let mut stream = |rng: &mut Rng| {
            let least_events = if demands == Demands::Any { 1 } else { most_events / 2 };
            let count = rng.usize(least_events..=most_events);
            // Events of one size take the decoder's quickest loops, and still decode when read from the wrong byte.
            let is_uniform = large == 0 && rng.u8(..4) == 0;
            let times = times.of_stream(rng, start, count, longest_step);
            let happening = |time| {
                serial += 1;
                let is_large = rng.usize(..streams * count) < 2 * large;
                let payload = if is_uniform { Payload::Number } else { Payload::any(rng, is_large) };
                Happening { time, serial, payload }
            };
            times.into_iter().map(happening).collect()
        };
        Self { times, streams: (0..streams).map(|_| stream(rng)).collect() }
    }
}

impl Payload {
    fn any(rng: &mut Rng, is_large: bool) -> Self {
        let size = match rng.u8(..20) {
            0..2 if is_large => rng.usize(1 << 20..3 << 20),
            _ if is_large => rng.usize(60_000..400_000),
            0 => 0,
            1 => rng.usize(100..400),
            _ => rng.usize(1..30),
        };
        // Large payloads repeat a short piece, which is quicker to make.
        let piece = size.min(397);
        match rng.u8(..4) {
            0 => Self::Nothing,
            1 => Self::Number,
            2 => {
                let piece: String = std::iter::repeat_with(|| rng.alphanumeric()).take(piece).collect();
                Self::Text(piece.repeat(size / piece.len().max(1)))
            }
            _ => {
                let piece: Vec<u8> = std::iter::repeat_with(|| rng.u8(..)).take(piece).collect();
                Self::Bytes(piece.repeat(size / piece.len().max(1)))
            }
        }
    }
}

impl Happening {
    /// The serial number and the text or bytes, for a format whose events hold only bytes.
    pub fn data(&self) -> Vec<u8> {
        let serial = self.serial.to_le_bytes();
        match &self.payload {
            Payload::Nothing => Vec::new(),
            Payload::Number => serial.to_vec(),
            Payload::Text(text) => [&serial, text.as_bytes()].concat(),
            Payload::Bytes(bytes) => [&serial[..], bytes].concat(),
        }
    }
}
