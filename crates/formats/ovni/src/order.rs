//! The byte order of a thread's file, from its header or else from its clocks.

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;

use tracemill_core::{ByteOrder, Error, Input, Result, Window};

use crate::frames::{FILE_HEADER, Head, JUMBO_HEAD, MAGIC};
use crate::salvage::Salvager;

const ORDERS: [ByteOrder; 2] = [ByteOrder::Little, ByteOrder::Big];
/// How many events are tried in each order.
const TRIAL_EVENTS: usize = 64;
/// How far they are looked for in a file whose start is damaged.
const TRIAL_BYTES: u64 = 1 << 20;

/// How a file starts.
pub struct Start {
    /// The offset of the first event.
    pub offset: u64,
    pub order: ByteOrder,
}

pub fn start(input: &Arc<Input>) -> Result<Start> {
    let failed = |error| Error::file(input.path(), error);
    let header = input.bytes(0, FILE_HEADER).map_err(failed)?;
    if !header.starts_with(MAGIC) || header.len() < FILE_HEADER {
        return Ok(Start { offset: 0, order: guess(input).map_err(failed)? });
    }
    let version = |order: ByteOrder| order.read::<4>(&header, MAGIC.len());
    match ORDERS.into_iter().find(|&order| version(order) == 1) {
        Some(order) => Ok(Start { offset: FILE_HEADER as u64, order }),
        None => {
            let cause = format!("stream version {} is unknown; version 1 is read", version(ByteOrder::Little));
            Err(Error::file(input.path(), cause))
        }
    }
}

/// How well events read in one order; more is better.
#[derive(PartialEq, PartialOrd)]
struct Merit {
    /// In the wrong order, a jumbo event's size leads nowhere.
    events: usize,
    /// The bits in all steps of the clock. In the wrong order, its fastest byte is its highest.
    step_bits: Reverse<u32>,
}

fn guess(input: &Arc<Input>) -> io::Result<ByteOrder> {
    let mut window = Window::new(input.clone(), 4 << 10);
    let written = window.skip_blank(0)?.saturating_sub(1);
    let mut first = None;
    for order in ORDERS {
        let found = Salvager::new(input, order).next_event(written..written + TRIAL_BYTES, None)?;
        first = first.into_iter().chain(found).min();
    }
    let first = first.unwrap_or(0);
    let little = merit(&mut window, ByteOrder::Little, first)?;
    let big = merit(&mut window, ByteOrder::Big, first)?;
    Ok(if big > little { ByteOrder::Big } else { ByteOrder::Little })
}

fn merit(window: &mut Window, order: ByteOrder, mut offset: u64) -> io::Result<Merit> {
    let mut merit = Merit { events: 0, step_bits: Reverse(0) };
    let mut last = 0;
    while merit.events < TRIAL_EVENTS
        && let Some(head) = Head::parse(order, window.at(offset, JUMBO_HEAD)?)
        && head.is_legible()
        && offset + head.size as u64 <= window.input.size()
    {
        merit.events += 1;
        merit.step_bits.0 += u64::BITS - head.clock.abs_diff(last).leading_zeros();
        last = head.clock;
        offset += head.size as u64;
    }
    Ok(merit)
}
