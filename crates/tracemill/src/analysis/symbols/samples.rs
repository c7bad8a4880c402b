//! The analysis that names the frames of sampled call chains.

use std::sync::Arc;

use tracemill_core::{Event, Nanos, Result, Value};

use super::mappings::Address;
use super::remembered::Remembered;
use super::symbolizer::{Resolved, Symbolizer};
use crate::analysis::kind::SpanKind;
use crate::analysis::meaning::CallChain;
use crate::analysis::names::{NameId, Names};
use crate::analysis::producers::call_chain;
use crate::analysis::results::{Results, Sample};
use crate::analysis::run::Study;
use crate::analysis::scene::Scene;
use crate::analysis::step::{Analysis, Step};
use crate::analysis::tracks::Track;
use crate::engine::select::Pick;

/// From here on, an entry of perf's chain says whose the next ones are: the kernel's, the program's and so on.
const FIRST_MARK: u64 = -4095_i64 as u64;

pub struct Samples {
    symbolizer: Arc<Symbolizer>,
    /// Whether several events are sampled, so that each needs an outermost frame of its own.
    are_mixed: bool,
    /// Whether all weights are nanoseconds.
    pub is_in_nanos: bool,
    /// Each address's frames, innermost first.
    known: Remembered<Box<[NameId]>>,
    /// Of the sample at hand, innermost first.
    frames: Vec<NameId>,
}

impl Samples {
    /// `None` if no class that may be selected has a call chain.
    pub fn new(study: &Study) -> Option<Self> {
        let trace = study.trace();
        let wanted = trace.opened.catalog.iter().filter(|class| trace.criteria.is_named(&class.name));
        let chains: Vec<_> = wanted.filter_map(|class| Some((&class.name, call_chain(class)?))).collect();
        let (first, _) = chains.first()?;
        Some(Self {
            symbolizer: study.symbolizer().clone(),
            are_mixed: chains.iter().any(|(name, _)| name != first),
            is_in_nanos: chains.iter().all(|(_, chain)| chain.is_in_nanos),
            known: Remembered::default(),
            frames: Vec::new(),
        })
    }

    fn add_frames(&mut self, address: Address, time: Nanos, names: &mut Names) {
        if let Some(known) = self.known.get(address, time) {
            return self.frames.extend(known);
        }
        let Resolved { function, inlined, binary, times } = self.symbolizer.resolve(address, time, true);
        let mut frames: Vec<_> = inlined.iter().rev().map(|name| names.id(SpanKind::Call, name)).collect();
        frames.push(match function {
            Some(function) => names.function(&function),
            // By their addresses, a profile would fall apart into single instructions.
            None => names
                .id(SpanKind::Call, &format!("[{}]", binary.as_deref().unwrap_or("unknown").trim_matches(['[', ']']))),
        });
        self.frames.extend(&frames);
        self.known.insert(address, frames.into(), times);
    }
}

impl Analysis for Samples {
    /// With the frame that stands for the class.
    type Plan = (CallChain, NameId);

    fn plan(&mut self, scene: &mut Scene, event: Event<'_>) -> Option<Self::Plan> {
        Some((call_chain(event.class())?, scene.tables.names.label(&format!("[{}]", event.name()))))
    }

    fn event(&mut self, step: &mut Step<'_>, plan: &Self::Plan, event: Event<'_>, results: &mut impl Results) -> bool {
        let (chain, name) = plan;
        let track = step.scene.tables.tracks.id(Track::Thread(step.thread));
        let Some(track) = track.filter(|_| step.pick == Pick::Yes) else { return false };
        let pid = chain.pid.as_ref().map(|pid| pid.slot(event)).or_else(|| Address::pid_of(event));
        self.frames.clear();
        for (index, part) in chain.parts.iter().chain(&chain.address).enumerate() {
            if index == chain.parts.len() && !self.frames.is_empty() {
                break;
            }
            let (list, only) = match part.value(event) {
                Value::Array(list) => (Some(list), None),
                only => (None, Some(only)),
            };
            let mut is_caller = false;
            for value in list.into_iter().flatten().chain(only).filter_map(|value| value.as_u64()) {
                if (1..FIRST_MARK).contains(&value) {
                    // A caller's entry is the address after its call, which may be another function's.
                    let address = Address { source: step.source, pid, value: value - u64::from(is_caller) };
                    self.add_frames(address, step.time, &mut step.scene.tables.names);
                }
                is_caller = value < FIRST_MARK;
            }
        }
        if self.frames.is_empty() {
            self.frames.push(step.scene.tables.names.id(SpanKind::Call, "[unknown]"));
        }
        let weight = chain.weight.as_ref().map_or(1, |weight| weight.slot(event));
        self.frames.extend(self.are_mixed.then_some(*name));
        results.sample(step.scene, &Sample { track, frames: &self.frames, weight });
        true
    }

    fn save(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn restore(&mut self, _: &[u8], _: &mut Scene, _: &mut dyn Results) -> Result<()> {
        Ok(())
    }
}
