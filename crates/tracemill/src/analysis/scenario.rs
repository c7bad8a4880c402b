//! For tests: CTF traces from a few lines of text, encoded here and not by the library.
//!
//! ```text
//! @kernel domain=kernel hostname=a    starts a trace, with its environment
//! 100 0 sched_switch | prev_tid=1 …   time, CPU or `-`, name, the context, and after `|` the fields
//! 150 0 LOST                          starts a packet that counts a lost event
//! 160 0 PACKET                        starts one that counts none
//! ```
//!
//! A value is an integer, a hexadecimal one, a list such as `[1,2]`, or else text.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use tempfile::TempDir;

#[derive(Default)]
struct Trace {
    env: String,
    has_cpus: bool,
    /// The declarations of the classes, by id.
    classes: Vec<String>,
    /// By CPU.
    streams: BTreeMap<u64, Vec<Packet>>,
}

struct Packet {
    begin: u64,
    end: u64,
    discarded: u64,
    events: Vec<u8>,
}

/// A folder with the traces.
pub fn write(script: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let script = if script.trim_start().starts_with('@') { script.into() } else { format!("@trace\n{script}") };
    for text in script.split('@').skip(1) {
        let mut lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let head = lines.next().unwrap();
        let mut trace = Trace::default();
        for (key, value) in head[1..].iter().map(|entry| entry.split_once('=').unwrap()) {
            write!(trace.env, "{key} = \"{value}\"; ").unwrap();
        }
        for words in lines.filter(|words| !words.is_empty()) {
            trace.add(&words);
        }
        trace.save(&folder.path().join(head[0]));
    }
    folder
}

impl Trace {
    fn add(&mut self, words: &[&str]) {
        let time: u64 = words[0].parse().unwrap();
        self.has_cpus = words[1] != "-";
        let packets = self.streams.entry(words[1].parse().unwrap_or(0)).or_default();
        let discarded = packets.last().map_or(0, |packet| packet.discarded);
        let is_lost = words[2] == "LOST";
        let is_edge = is_lost || words[2] == "PACKET";
        if packets.is_empty() {
            packets.push(Packet { begin: time, end: time, discarded, events: Vec::new() });
        }
        if is_edge {
            return packets.push(Packet {
                begin: time,
                end: time,
                discarded: discarded + u64::from(is_lost),
                events: Vec::new(),
            });
        }

        let mut class = format!("name = \"{}\";", words[2]);
        let mut values = Vec::new();
        for (scope, members) in ["context", "fields"].into_iter().zip(words[3..].split(|word| *word == "|")) {
            let members = members.iter().map(|member| member.split_once('=').unwrap());
            let declarations: String = members.map(|(name, value)| encode(name, value, &mut values)).collect();
            write!(class, " {scope} := struct {{ {declarations}}};").unwrap();
        }
        if !self.classes.contains(&class) {
            self.classes.push(class.clone());
        }
        let id = self.classes.iter().position(|known| *known == class).unwrap() as u64;
        let packet = packets.last_mut().unwrap();
        packet.end = time;
        packet.events.extend([id, time].into_iter().flat_map(u64::to_le_bytes).chain(values));
    }

    fn save(&self, folder: &Path) {
        let cpu = if self.has_cpus { "cpu_id" } else { "spare" };
        let mut metadata = format!(
            "/* CTF 1.8 */
            typealias integer {{ size = 64; align = 8; }} := u64;
            typealias integer {{ size = 64; align = 8; base = 16; }} := x64;
            trace {{ major = 1; minor = 8; byte_order = le; }};
            env {{ {} }};
            clock {{ name = c; absolute = true; }};
            typealias integer {{ size = 64; align = 8; map = clock.c.value; }} := time;
            stream {{
                packet.context := struct {{
                    time timestamp_begin; time timestamp_end; u64 packet_size; u64 events_discarded; u64 {cpu};
                }};
                event.header := struct {{ u64 id; time timestamp; }};
            }};\n",
            self.env
        );
        for (id, class) in self.classes.iter().enumerate() {
            writeln!(metadata, "event {{ id = {id}; {class} }};").unwrap();
        }
        std::fs::create_dir(folder).unwrap();
        std::fs::write(folder.join("metadata"), metadata).unwrap();
        for (&cpu, packets) in &self.streams {
            let mut bytes = Vec::new();
            for Packet { begin, end, discarded, events } in packets {
                let size = 8 * (40 + events.len() as u64);
                bytes.extend([*begin, *end, size, *discarded, cpu].into_iter().flat_map(u64::to_le_bytes));
                bytes.extend(events);
            }
            std::fs::write(folder.join(format!("stream_{cpu}")), bytes).unwrap();
        }
    }
}

/// Appends a value, and gives its member's declaration.
fn encode(name: &str, value: &str, out: &mut Vec<u8>) -> String {
    if let Some(list) = value.strip_prefix('[').filter(|list| list.starts_with(|first: char| first.is_ascii_digit())) {
        let items: Vec<u64> = list.trim_end_matches(']').split(',').map(|item| item.parse().unwrap()).collect();
        out.extend(items.iter().flat_map(|item| item.to_le_bytes()));
        format!("u64 _{name}[{}]; ", items.len())
    } else if let Some(digits) = value.strip_prefix("0x") {
        out.extend(u64::from_str_radix(digits, 16).unwrap().to_le_bytes());
        format!("x64 _{name}; ")
    } else if let Ok(number) = value.parse::<u64>() {
        out.extend(number.to_le_bytes());
        format!("u64 _{name}; ")
    } else {
        out.extend(value.bytes().chain([0]));
        format!("string _{name}; ")
    }
}
