//! Heph traces. One file holds all streams, and a reader sorts it.

use fastrand::Rng;

use super::script::{Happening, Payload};
use super::{File, Output, Script, hex, interleaved};
use crate::observe::Fact;

const EVENT_MAGIC: u32 = 0xC1FC_1FB7;
const UNSIGNED: u8 = 1;
const STRING: u8 = 4;

pub fn encode(rng: &mut Rng, script: &Script, output: &mut Output) {
    output.files.push(File::new("spans", &[]));
    let streams = script.streams.iter().map(|events| events.iter().zip(0_u32..).collect()).collect();
    for (stream, (event, counter)) in interleaved::<(&Happening, u32)>(rng, streams) {
        let (name, fields, attributes) = attributes(event);
        // All take as long, so those that start together keep the order of the file.
        let times = [event.time, event.time + 70].map(u64::to_be_bytes).concat();
        let ids = [&(stream as u32).to_be_bytes()[..], &counter.to_be_bytes(), &[0; 8]].concat();
        let body = [ids, times, string(name), attributes].concat();
        let bytes = [&EVENT_MAGIC.to_be_bytes()[..], &(body.len() as u32 + 8).to_be_bytes(), &body].concat();
        output.write(0, 0, Fact::new(event.time, name, &fields), &bytes);
    }
    output.files[0].preamble = output.events[0].bytes.end;
    output.events.sort_by_key(|event| event.fact.ts);
}

/// An event's name, its fields as JSON, and their bytes.
fn attributes(event: &Happening) -> (&'static str, String, Vec<u8>) {
    let mut fields = format!(r#""n":{}"#, event.serial);
    let mut bytes = [string("n"), vec![UNSIGNED], u64::from(event.serial).to_be_bytes().to_vec()].concat();
    let text = match &event.payload {
        Payload::Nothing => return ("tick", String::new(), Vec::new()),
        Payload::Number => return ("count", fields, bytes),
        Payload::Text(text) => text.clone(),
        Payload::Bytes(bytes) => hex(&bytes[..bytes.len() / 2]),
    };
    // A string's length has 16 bits, so long text takes several.
    for (index, piece) in text.as_bytes().chunks(u16::MAX.into()).enumerate() {
        let piece = str::from_utf8(piece).unwrap();
        fields += &format!(r#","text{index}":"{piece}""#);
        bytes.extend([string(&format!("text{index}")), vec![STRING], string(piece)].concat());
    }
    ("text", fields, bytes)
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}
