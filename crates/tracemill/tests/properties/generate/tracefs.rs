//! What perf.data and trace.dat share: a machine's numbers, the formats of its events, and their records.

use fastrand::Rng;

use super::script::{Happening, Payload};
use crate::observe::Fact;
use crate::pick;

/// A record must fit a page.
const MAX_PAYLOAD: usize = 3000;
const COMMON: &str = "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n";

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Kernel {
    pub is_big_endian: bool,
    /// The bytes of a `long`.
    pub long: usize,
}

/// Each field is its declaration and its size. They follow each other with no padding.
#[derive(Clone)]
pub struct EventFormat {
    pub system: &'static str,
    pub name: &'static str,
    pub id: u16,
    pub fields: Vec<(&'static str, usize)>,
}

/// What a recording says of its kernel.
pub struct Tracing {
    pub kernel: Kernel,
    pub formats: Vec<EventFormat>,
    pub page_bytes: usize,
    pub kallsyms: &'static str,
    pub thread_names: &'static str,
}

impl Kernel {
    pub const USUAL: Self = Self { is_big_endian: false, long: 8 };

    pub fn any(rng: &mut Rng) -> Self {
        Self { is_big_endian: rng.bool(), long: pick(rng, &[4, 8]) }
    }

    /// Each number with its size.
    pub fn pack(self, numbers: &[(u64, usize)]) -> Vec<u8> {
        let bytes = |&(number, size): &(u64, usize)| {
            if self.is_big_endian {
                number.to_be_bytes()[8 - size..].to_vec()
            } else {
                number.to_le_bytes()[..size].to_vec()
            }
        };
        numbers.iter().flat_map(bytes).collect()
    }

    /// After their count, which has this size.
    pub fn block(self, size: usize, bytes: &[u8]) -> Vec<u8> {
        [&self.pack(&[(bytes.len() as u64, size)]), bytes].concat()
    }

    pub fn record(self, id: u16, tid: u64, fields: &[u8]) -> Vec<u8> {
        [&self.pack(&[(id.into(), 2), (1, 1), (0, 1), (tid, 4)]), fields].concat()
    }

    /// The formats for a script.
    pub fn formats(self) -> Vec<EventFormat> {
        let format = |name, id, fields: &[_]| EventFormat { system: "test", name, id, fields: fields.into() };
        vec![
            format("tick", 300, &[]),
            format(
                "count",
                301,
                &[("unsigned int n", 4), ("long less", self.long), ("char tag[4]", 4), ("short pair[2]", 4)],
            ),
            format("text", 302, &[("unsigned int n", 4), ("__data_loc char[] text", 4)]),
            format("bytes", 303, &[("unsigned int n", 4), ("__rel_loc u8[] bytes", 4)]),
        ]
    }

    /// The index of an event's format, its record, and what a reader should give.
    pub fn encode(self, event: &Happening) -> (usize, Vec<u8>, Fact) {
        let n = u64::from(event.serial);
        let (index, fields, json) = match &event.payload {
            Payload::Nothing => (0, Vec::new(), String::new()),
            Payload::Number => {
                let bytes = [
                    self.pack(&[(n, 4), (n.wrapping_neg(), self.long)]),
                    b"ab\0x".into(),
                    self.pack(&[(7, 2), (0xFFFE, 2)]),
                ];
                (1, bytes.concat(), format!(r#""n":{n},"less":-{n},"tag":"ab","pair":[7,-2]"#))
            }
            Payload::Text(text) => {
                let text = &text[..text.len().min(MAX_PAYLOAD)];
                let place = self.pack(&[(n, 4), ((text.len() as u64 + 1) << 16 | 16, 4)]);
                (2, [&place, text.as_bytes(), &[0]].concat(), format!(r#""n":{n},"text":"{text}""#))
            }
            Payload::Bytes(bytes) => {
                let bytes = &bytes[..bytes.len().min(MAX_PAYLOAD)];
                let list: Vec<_> = bytes.iter().map(u8::to_string).collect();
                let place = self.pack(&[(n, 4), ((bytes.len() as u64) << 16, 4)]);
                (3, [&place, bytes].concat(), format!(r#""n":{n},"bytes":[{}]"#, list.join(",")))
            }
        };
        let name = ["test:tick", "test:count", "test:text", "test:bytes"][index];
        (index, self.record(300 + index as u16, 77, &fields), Fact::new(event.time, name, &json))
    }
}

impl EventFormat {
    fn text(&self) -> String {
        let mut text = format!("name: {}\nID: {}\nformat:\n{COMMON}", self.name, self.id);
        let mut offset = 8;
        for (declaration, size) in &self.fields {
            let is_signed = ["long ", "short ", "int "].iter().any(|ty| declaration.starts_with(ty));
            text +=
                &format!("\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{};\n", u8::from(is_signed));
            offset += size;
        }
        text + "\nprint fmt: \"\"\n"
    }
}

impl Tracing {
    pub fn new(kernel: Kernel, formats: Vec<EventFormat>) -> Self {
        Self { kernel, formats, page_bytes: 4096, kallsyms: "", thread_names: "" }
    }

    pub fn preamble(&self, version: &str) -> Vec<u8> {
        let Kernel { is_big_endian, long } = self.kernel;
        let page = self.kernel.pack(&[(self.page_bytes as u64, 4)]);
        [b"\x17\x08\x44tracing", version.as_bytes(), &[0, is_big_endian.into(), long as u8], &page].concat()
    }

    /// The headers, ftrace's formats, the others, the symbols, the constant texts and the threads' names.
    pub fn parts(&self) -> [Vec<u8>; 6] {
        let kernel = self.kernel;
        let page = format!(
            "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\tfield: local_t commit;\toffset:8;\tsize:{};\tsigned:1;\n\
            \tfield: char data;\toffset:{};\tsize:{};\tsigned:1;\n",
            kernel.long,
            8 + kernel.long,
            self.page_bytes - 8 - kernel.long
        );
        let headers =
            [b"header_page\0", &kernel.block(8, page.as_bytes())[..], b"header_event\0", &kernel.block(8, b"")];
        let of_system = |system: &str| {
            let own = self.formats.iter().filter(|format| format.system == system);
            let texts: Vec<_> = own.map(|format| kernel.block(8, format.text().as_bytes())).collect();
            [kernel.pack(&[(texts.len() as u64, 4)]), texts.concat()].concat()
        };
        let mut systems: Vec<_> =
            self.formats.iter().map(|format| format.system).filter(|&name| name != "ftrace").collect();
        systems.dedup();
        let mut others = kernel.pack(&[(systems.len() as u64, 4)]);
        others.extend(systems.iter().flat_map(|system| [system.as_bytes(), &[0], &of_system(system)].concat()));
        [
            headers.concat(),
            of_system("ftrace"),
            others,
            kernel.block(4, self.kallsyms.as_bytes()),
            kernel.block(4, b""),
            kernel.block(8, self.thread_names.as_bytes()),
        ]
    }
}
