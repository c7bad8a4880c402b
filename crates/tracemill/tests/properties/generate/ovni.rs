//! ovni traces in the layout of version 3.

use serde_json::json;

use super::script::Payload;
use super::{File, Output, Script, hex};
use crate::observe::Fact;

const JUMBO: u8 = 0x10;

pub fn encode(script: &Script, output: &mut Output) {
    for (stream, events) in script.streams.iter().enumerate() {
        let tid = 5000 + stream;
        let folder = format!("loom.node/proc.4321/thread.{tid}");
        let about = json!({"part": "thread", "tid": tid, "pid": 4321, "loom": "node", "finished": 1});
        output
            .metadata
            .push((format!("{folder}/stream.json").into(), json!({"version": 3, "ovni": about}).to_string()));
        output.files.push(File::new(format!("{folder}/stream.obs"), b"ovni\x01\0\0\0"));
        for event in events {
            let data = event.data();
            // The low bits of the first byte are the size of the payload less one, or zero if there is none.
            let (name, flags, length) = match event.payload {
                Payload::Nothing => ("Xan", 0, Vec::new()),
                Payload::Number => ("Xac", 3, Vec::new()),
                _ => ("Xaj", JUMBO | 3, (data.len() as u32).to_le_bytes().to_vec()),
            };
            let bytes = [&[flags], name.as_bytes(), &event.time.to_le_bytes(), &length, &data].concat();
            output.write(
                stream,
                stream,
                Fact::new(event.time, name, &format!(r#""payload":"{}""#, hex(&data))),
                &bytes,
            );
        }
    }
}
