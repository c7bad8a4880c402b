//! The records of an FDR buffer, one at a time.

use tracemill_core::{ByteOrder, MAX_EVENT_BYTES};

use crate::header::{FUNCTION, Header, METADATA, action, kind};

/// The word and the time delta of a function record.
#[derive(Clone, Copy)]
pub struct Function {
    /// More than 7 if the bytes are those of a metadata record.
    pub action: u32,
    pub id: u32,
    pub delta: u64,
}

/// A record, together with the arguments or data that follow it.
pub enum Item<'a> {
    /// With its arguments' records.
    Function(Function, &'a [u8]),
    /// A custom event, or with a type, a typed one. Its data follows the record.
    Data {
        time: Time,
        data_type: Option<u64>,
    },
    NewCpu {
        cpu: u64,
        tsc: u64,
    },
    TscWrap(u64),
    /// It says nothing that events need.
    Other,
}

pub enum Time {
    /// From the last record. Later records count from this one.
    Delta(u64),
    /// Before version 5. Later records do not count from it.
    Absolute(u64),
}

/// Why no item was read.
pub enum Stop {
    /// The next one takes this many bytes, or more.
    Short(usize),
    EndOfBuffer,
    Garbled(String),
}

impl Function {
    #[inline(always)]
    pub fn parse(order: ByteOrder, record: &[u8; FUNCTION]) -> Self {
        let word = order.read::<4>(record, 0) as u32;
        let delta = order.read::<4>(record, 4);
        if order == ByteOrder::Big {
            Self { action: word >> 28, id: word & 0x0FFF_FFFF, delta }
        } else {
            Self { action: (word >> 1 & 7) | (word & 1) << 3, id: word >> 4, delta }
        }
    }

    pub fn is_exit(self) -> bool {
        matches!(self.action, action::EXIT | action::TAIL_EXIT)
    }
}

/// The item that starts `bytes`, and its size.
pub fn parse(header: Header, bytes: &[u8]) -> Result<(Item<'_>, usize), Stop> {
    let order = header.order;
    let Some(kind) = header.kind(*bytes.first().ok_or(Stop::Short(FUNCTION))?) else { return function(header, bytes) };
    let record = bytes.get(..METADATA).ok_or(Stop::Short(METADATA))?;
    let item = match kind {
        kind::END_OF_BUFFER => return Err(Stop::EndOfBuffer),
        kind::NEW_CPU => Item::NewCpu { cpu: order.read::<2>(record, 1), tsc: order.read::<8>(record, 3) },
        kind::TSC_WRAP => Item::TscWrap(order.read::<8>(record, 1)),
        kind::WALL_TIME | kind::PID => Item::Other,
        kind::CUSTOM => return data(header, bytes, None),
        kind::TYPED if header.version >= 5 => return data(header, bytes, Some(order.read::<2>(record, 9))),
        _ => return Err(Stop::Garbled(format!("a metadata record of kind {kind} cannot stand here"))),
    };
    Ok((item, METADATA))
}

fn function(header: Header, bytes: &[u8]) -> Result<(Item<'_>, usize), Stop> {
    let function = Function::parse(header.order, bytes.first_chunk().ok_or(Stop::Short(FUNCTION))?);
    if function.action > action::ENTRY_WITH_ARGS || (function.id == 0 && function.delta == 0) {
        return Err(Stop::Garbled("this is no function record".into()));
    }
    // Some runtimes log arguments after a plain entry too.
    let is_argument = |record: &&[u8]| !function.is_exit() && header.kind(record[0]) == Some(kind::ARGUMENT);
    let size = FUNCTION + METADATA * bytes[FUNCTION..].chunks(METADATA).take_while(is_argument).count();
    let arguments = bytes.get(FUNCTION..size).ok_or(Stop::Short(size))?;
    Ok((Item::Function(function, arguments), size))
}

fn data(header: Header, bytes: &[u8], data_type: Option<u64>) -> Result<(Item<'_>, usize), Stop> {
    let order = header.order;
    let size = order.read::<4>(bytes, 1) as usize;
    if size > MAX_EVENT_BYTES {
        return Err(Stop::Garbled(format!("an event of {size} bytes is over the limit of 256 MiB")));
    }
    if bytes.len() < METADATA + size {
        return Err(Stop::Short(METADATA + size));
    }
    let time = match header.version {
        5.. => Time::Delta(order.read::<4>(bytes, 5)),
        _ => Time::Absolute(order.read::<8>(bytes, 5)),
    };
    Ok((Item::Data { time, data_type }, METADATA + size))
}
