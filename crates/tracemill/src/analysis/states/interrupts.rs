//! What each CPU is serving, so that a wake-up there is not blamed on the thread that happened to be interrupted.

use serde::{Deserialize, Serialize};
use tracemill_core::Event;

use crate::analysis::activity::Handler;
use crate::analysis::dense::grown;
use crate::analysis::names::NameId;
use crate::analysis::schedule::Waker;
use crate::analysis::system::{CpuId, ThreadId};

/// Deeper nesting means that exits are missing.
const MAX_DEPTH: usize = 16;
const TIMER_SOFTIRQS: [u64; 2] = [1, 8];
const RECEIVING_SOFTIRQ: u64 = 3;
/// The bits of `common_flags` for an interrupt and a softirq.
const SERVING_FLAGS: u64 = 0x08 | 0x10;

/// By [`CpuId`].
#[derive(Default, Serialize, Deserialize)]
pub struct Interrupts(Vec<Serving>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Serving {
    /// Whose doing a wake-up in each open handler is, outermost first.
    handlers: Vec<Waker>,
    /// The thread that has asked for packets to be received, outside any interrupt. It has sent them over loopback.
    sender: Option<ThreadId>,
}

impl Interrupts {
    #[inline]
    pub fn begin(&mut self, cpu: Option<CpuId>, name: NameId, handler: &Handler, event: Event<'_>, running: ThreadId) {
        let Some(serving) = self.on(cpu) else { return };
        let waker = match handler {
            Handler::Timer => Waker::Timer,
            Handler::Softirq { number } => match number.slot(event) {
                number if TIMER_SOFTIRQS.contains(&number) => Waker::Timer,
                RECEIVING_SOFTIRQ if serving.sender.take() == Some(running) => Waker::Thread(running),
                _ => Waker::Interrupt(Some(name)),
            },
            Handler::Other => Waker::Interrupt(Some(name)),
        };
        if serving.handlers.len() == MAX_DEPTH {
            serving.handlers.clear();
        }
        serving.handlers.push(waker);
    }

    #[inline]
    pub fn end(&mut self, cpu: Option<CpuId>) {
        if let Some(serving) = self.on(cpu) {
            serving.handlers.pop();
        }
    }

    pub fn raise(&mut self, cpu: Option<CpuId>, softirq: u64, running: ThreadId) {
        if let Some(serving) = self.on(cpu).filter(|_| softirq == RECEIVING_SOFTIRQ) {
            serving.sender = Some(running).filter(|_| serving.handlers.is_empty());
        }
    }

    /// What the innermost handler wakes from now on is this disk's doing.
    pub fn complete(&mut self, cpu: Option<CpuId>, disk: NameId) {
        if let Some(innermost) = self.on(cpu).and_then(|serving| serving.handlers.last_mut()) {
            *innermost = Waker::Disk(disk);
        }
    }

    /// No handler goes on across a switch, and none is known to across a gap.
    #[inline]
    pub fn clear(&mut self, cpu: CpuId) {
        if let Some(serving) = self.0.get_mut(cpu.index()) {
            serving.handlers.clear();
            serving.sender = None;
        }
    }

    /// Whose doing a wake-up is. If its event has `flags`, they say whether it is in an interrupt at all.
    #[inline]
    pub fn waker(&self, cpu: Option<CpuId>, flags: Option<u64>, running: ThreadId) -> Waker {
        let innermost = cpu.and_then(|cpu| self.0.get(cpu.index())?.handlers.last().copied());
        match flags {
            Some(flags) if flags & SERVING_FLAGS == 0 => Waker::Thread(running),
            Some(_) => innermost.unwrap_or(Waker::Interrupt(None)),
            None => innermost.unwrap_or(Waker::Thread(running)),
        }
    }

    #[inline]
    fn on(&mut self, cpu: Option<CpuId>) -> Option<&mut Serving> {
        Some(grown(&mut self.0, cpu?.index()))
    }
}
