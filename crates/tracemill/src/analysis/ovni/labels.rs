//! What the values of channels stand for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::channels::{ABSORBING, Channel, KERNEL, NOSV, PROGRESSING, RESTING, STATE};
use super::models::{HUNGRY, MODELS, OFF_CPU};
use super::thread::State;

/// The values up to here are no task type's, so that a breakdown can have both.
const RESERVED: u32 = 1000;

#[derive(Serialize, Deserialize)]
pub struct Labels(BTreeMap<(Channel, i64), Label>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Label {
    pub text: String,
    /// That of its spans. A pair's also has the code that begins it.
    pub span: String,
}

impl Default for Labels {
    /// With those that no event tells.
    fn default() -> Self {
        let mut labels = Self(BTreeMap::new());
        for state in State::ALL {
            labels.add(STATE, state as i64, state.as_str(), &format!("thread {}", state.as_str()));
        }
        labels.add(KERNEL, OFF_CPU, "off CPU", "off CPU");
        labels.add(NOSV, HUNGRY, "hungry for work", "VSh hungry for work");
        for model in &MODELS {
            for (value, text) in [(PROGRESSING, "progressing"), (RESTING, "resting"), (ABSORBING, "absorbing noise")] {
                if let Some(channel) = model.progress {
                    labels.add(channel, value, text, &format!("{} {text}", model.title));
                }
            }
            if let Some((channel, value)) = model.subsystem.zip(model.tasks.as_ref().and_then(|tasks| tasks.in_body)) {
                // A task that runs has a span of its own type.
                labels.add(channel, value, "task body", "task paused");
            }
        }
        labels
    }
}

impl Labels {
    /// A value keeps its first.
    pub fn add(&mut self, channel: Channel, value: i64, text: &str, span: &str) {
        self.0.entry((channel, value)).or_insert_with(|| Label { text: text.into(), span: span.into() });
    }

    pub fn get(&self, channel: Channel, value: i64) -> Option<&Label> {
        self.0.get(&(channel, value))
    }

    pub fn of_channel(&self, channel: Channel) -> impl Iterator<Item = (i64, &str)> {
        self.0.range((channel, i64::MIN)..=(channel, i64::MAX)).map(|(&(_, value), label)| (value, label.text.as_str()))
    }
}

/// The value of a task type in Paraver, which gives it the same colour in every trace.
pub fn value_of_type(label: &[u8]) -> i64 {
    let value = jenkins(label).wrapping_add(666) & 0x7fff_ffff;
    i64::from(if value < RESERVED { value + RESERVED } else { value })
}

/// Bob Jenkins's hash of 1996, with the seed that ovni's values have.
fn jenkins(bytes: &[u8]) -> u32 {
    const GOLDEN_RATIO: u32 = 0x9e37_79b9;
    const SHIFTS: [u32; 9] = [13, 8, 13, 12, 16, 5, 3, 10, 15];
    let mut state = [GOLDEN_RATIO, GOLDEN_RATIO, 0xfeed_beef];
    let mut mix = |block: [u8; 12], length: u32| {
        for (word, added) in state.iter_mut().zip(block.as_chunks().0) {
            *word = word.wrapping_add(u32::from_le_bytes(*added));
        }
        state[2] = state[2].wrapping_add(length);
        for (step, shift) in SHIFTS.into_iter().enumerate() {
            let [own, next, last] = [step % 3, (step + 1) % 3, (step + 2) % 3];
            let shifted = if own == 1 { state[last] << shift } else { state[last] >> shift };
            state[own] = state[own].wrapping_sub(state[next]).wrapping_sub(state[last]) ^ shifted;
        }
    };
    let (blocks, rest) = bytes.as_chunks();
    for block in blocks {
        mix(*block, 0);
    }
    // The low byte of the third word is left to the length.
    let mut last = [0; 12];
    for (place, &byte) in rest.iter().enumerate() {
        last[place + usize::from(place >= 8)] = byte;
    }
    mix(last, bytes.len() as u32);
    state[2]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_have_the_values_that_ovniemu_gives_them() {
        let values = ["work", "testtype1", "testtype100", "ws.14"].map(|label| value_of_type(label.as_bytes()));
        assert_eq!(values, [1_107_063_517, 1_690_940_984, 1_454_064_145, 1_542_070]);
    }
}
