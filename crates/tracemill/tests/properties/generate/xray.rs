//! XRay logs: the flight data recorder's version 5, and basic mode's version 3.

use fastrand::Rng;

use super::script::{Happening, Payload};
use super::{File, Output, Packet, Script, hex, interleaved};
use crate::observe::Fact;
use crate::pick;

const PID: u32 = 4321;

/// The kinds of FDR metadata record.
mod kind {
    pub const NEW_BUFFER: u8 = 0;
    pub const NEW_CPU: u8 = 2;
    pub const TSC_WRAP: u8 = 3;
    pub const WALL_TIME: u8 = 4;
    pub const CUSTOM: u8 = 5;
    pub const ARGUMENT: u8 = 6;
    pub const EXTENTS: u8 = 7;
    pub const PID: u8 = 9;
}

/// An entry or exit of a function.
struct Call {
    function: u32,
    /// 0 is an entry, 1 an exit, and 3 an entry with an argument.
    action: u8,
    fact: Fact,
}

pub fn encode_fdr(rng: &mut Rng, script: &Script, output: &mut Output) {
    output.files.push(File::new("log", &file_header(5, 1)));
    let most = pick(rng, &[1, 10, 100]);
    let buffers = script.streams.iter().map(|events| buffers(events, most)).collect();
    for (stream, events) in interleaved(rng, buffers) {
        let mut clock = events[0].time;
        let start = output.files[0].bytes.len();
        output.files[0].bytes.extend(
            [
                metadata(kind::EXTENTS, &[]),
                metadata(kind::NEW_BUFFER, &[&tid(stream).to_le_bytes()]),
                metadata(kind::WALL_TIME, &[&1_700_000_000_u64.to_le_bytes()]),
                metadata(kind::PID, &[&PID.to_le_bytes()]),
                metadata(kind::NEW_CPU, &[&[1, 0], &clock.to_le_bytes()]),
            ]
            .concat(),
        );
        let header = start..output.files[0].bytes.len();
        for event in events {
            let (fact, bytes) = fdr_records(event, clock);
            output.write(0, stream, fact, &bytes);
            clock = event.time;
        }
        let File { bytes, packets, .. } = &mut output.files[0];
        let extent = (bytes.len() - start - 16) as u64;
        bytes[start + 1..start + 9].copy_from_slice(&extent.to_le_bytes());
        packets.push(Packet { header, whole: start..bytes.len() });
    }
}

pub fn encode_basic(rng: &mut Rng, script: &Script, output: &mut Output) {
    output.files.push(File::new("log", &file_header(3, 0)));
    let most = pick(rng, &[1, 10, 100]);
    let flushes = script.streams.iter().map(|events| events.chunks(most).collect()).collect();
    for (stream, events) in interleaved::<&[Happening]>(rng, flushes) {
        for event in events {
            let Call { function, action, fact } = Call::of(event);
            let function = function.to_le_bytes();
            let ids = [tid(stream).to_le_bytes(), PID.to_le_bytes()].concat();
            let mut bytes = [&[0, 0, 1, action][..], &function, &event.time.to_le_bytes(), &ids, &[0; 8]].concat();
            if action == 3 {
                let argument = u64::from(event.serial).to_le_bytes();
                bytes.extend([&[1, 0, 0, 0][..], &function, &ids, &argument, &[0; 8]].concat());
            }
            output.write(0, stream, fact, &bytes);
        }
    }
    // The first record tells which process the others should have.
    output.files[0].preamble = output.events[0].bytes.end;
}

impl Call {
    fn of(event: &Happening) -> Self {
        let function = 1 + event.serial % 7;
        let (action, detail) = match event.payload {
            Payload::Nothing => (1, r#""tail":false"#.into()),
            Payload::Number => (3, format!(r#""args":[{}]"#, event.serial)),
            _ => (0, r#""args":[]"#.into()),
        };
        let fields = format!(r#""function_id":{function},{detail}"#);
        Self { function, action, fact: Fact::new(event.time, &function.to_string(), &fields) }
    }
}

fn fdr_records(event: &Happening, clock: u64) -> (Fact, Vec<u8>) {
    let (mut bytes, delta) = match i32::try_from(event.time.wrapping_sub(clock)) {
        Ok(delta) => (Vec::new(), delta.to_le_bytes()),
        Err(_) => (metadata(kind::TSC_WRAP, &[&event.time.to_le_bytes()]), [0; 4]),
    };
    if let Payload::Bytes(_) = event.payload {
        let data = event.data();
        bytes.extend(metadata(kind::CUSTOM, &[&(data.len() as u32).to_le_bytes(), &delta]));
        bytes.extend(&data);
        return (Fact::new(event.time, "custom", &format!(r#""data":"{}""#, hex(&data))), bytes);
    }
    let Call { function, action, fact } = Call::of(event);
    bytes.extend((function << 4 | u32::from(action) << 1).to_le_bytes());
    bytes.extend(delta);
    if action == 3 {
        bytes.extend(metadata(kind::ARGUMENT, &[&u64::from(event.serial).to_le_bytes()]));
    }
    (fact, bytes)
}

/// A ring's buffers are put in order by their first times, so each starts at a later time than any before.
fn buffers(events: &[Happening], most: usize) -> Vec<&[Happening]> {
    let mut buffers = Vec::new();
    let mut start = 0;
    let mut latest = 0;
    for (index, event) in events.iter().enumerate() {
        if index - start >= most && event.time > latest {
            buffers.push(&events[start..index]);
            start = index;
        }
        latest = latest.max(event.time);
    }
    buffers.push(&events[start..]);
    buffers
}

fn file_header(version: u16, mode: u16) -> Vec<u8> {
    let (has_steady_tsc, frequency, buffer_size) = (3_u32, 1_000_000_000_u64, u64::from(mode) << 24);
    let start = [&version.to_le_bytes()[..], &mode.to_le_bytes(), &has_steady_tsc.to_le_bytes()].concat();
    [&start[..], &frequency.to_le_bytes(), &buffer_size.to_le_bytes(), &[0; 8]].concat()
}

fn metadata(kind: u8, values: &[&[u8]]) -> Vec<u8> {
    let mut record = [&[kind << 1 | 1][..], &values.concat()].concat();
    record.resize(16, 0);
    record
}

fn tid(stream: usize) -> u32 {
    5000 + stream as u32
}
