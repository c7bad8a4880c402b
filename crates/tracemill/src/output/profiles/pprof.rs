//! pprof's profile: gzipped protobuf, with the field numbers of its `profile.proto`.

use std::io::{Result, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::encoding::encode_varint;

use crate::output::protobuf::Message;
use crate::output::stacks::{Measure, Stacks, file_and_line};

mod profile {
    pub const SAMPLE_TYPE: u32 = 1;
    pub const SAMPLE: u32 = 2;
    pub const MAPPING: u32 = 3;
    pub const LOCATION: u32 = 4;
    pub const FUNCTION: u32 = 5;
    pub const STRING: u32 = 6;
}
mod value_type {
    pub const TYPE: u32 = 1;
    pub const UNIT: u32 = 2;
}
mod sample {
    pub const LOCATIONS: u32 = 1;
    pub const VALUES: u32 = 2;
    pub const LABEL: u32 = 3;
    pub const LABEL_KEY: u32 = 1;
    pub const LABEL_TEXT: u32 = 2;
}
mod mapping {
    pub const ID: u32 = 1;
    pub const HAS_FUNCTIONS: u32 = 7;
}
mod location {
    pub const ID: u32 = 1;
    pub const MAPPING: u32 = 2;
    pub const LINE: u32 = 4;
    pub const LINE_FUNCTION: u32 = 1;
    pub const LINE_NUMBER: u32 = 2;
}
mod function {
    pub const ID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const FILE: u32 = 4;
    pub const START_LINE: u32 = 5;
}

/// It says that all locations have their names, so that pprof looks for no binary.
const ONLY_MAPPING: u64 = 1;

/// Fields may come in any order, so each string is written when it is first needed.
struct Profile<W> {
    output: W,
    message: Message,
    strings: u64,
}

/// A name has one function and one location, whose id is its index plus one.
pub fn pprof(stacks: &Stacks, output: &mut dyn Write) -> Result<()> {
    let mut profile =
        Profile { output: GzEncoder::new(output, Compression::fast()), message: Message::default(), strings: 0 };
    profile.string("");
    let types = match stacks.measure {
        Measure::SpanTime => [("calls", "count"), ("time", "nanoseconds")],
        Measure::SampledTime => [("samples", "count"), ("cpu", "nanoseconds")],
        Measure::SampledEvents => [("samples", "count"), ("events", "count")],
    };
    for (name, unit) in types {
        let [name, unit] = [name, unit].map(|text| profile.string(text));
        profile
            .message
            .nested(profile::SAMPLE_TYPE, |it| it.number(value_type::TYPE, name).number(value_type::UNIT, unit));
    }
    profile
        .message
        .nested(profile::MAPPING, |it| it.number(mapping::ID, ONLY_MAPPING).number(mapping::HAS_FUNCTIONS, 1));
    let thread_key = profile.string("thread");

    let mut name_strings = vec![None; stacks.names.len()];
    let mut is_function = vec![false; stacks.names.len()];
    stacks.each_stack(|frames, call| {
        let Some((&thread, frames)) = frames.split_first() else { return Ok(()) };
        let mut string_of = |name: u32, profile: &mut Profile<_>| {
            *name_strings[name as usize].get_or_insert_with(|| profile.string(&stacks.names[name as usize]))
        };
        for &frame in frames {
            if !std::mem::replace(&mut is_function[frame as usize], true) {
                let name = string_of(frame, &mut profile);
                profile.function(u64::from(frame) + 1, name, stacks.sources[frame as usize].as_deref());
            }
        }
        let thread = string_of(thread, &mut profile);
        let locations = packed(frames.iter().rev().map(|&frame| u64::from(frame) + 1));
        let values = packed([call.count, call.own].map(|value| value.min(i64::MAX as u64)));
        profile.message.nested(profile::SAMPLE, |it| {
            it.bytes(sample::LOCATIONS, &locations).bytes(sample::VALUES, &values);
            it.nested(sample::LABEL, |label| {
                label.number(sample::LABEL_KEY, thread_key).number(sample::LABEL_TEXT, thread)
            })
        });
        profile.flush()
    })?;
    profile.flush()?;
    profile.output.finish().map(drop)
}

impl<W: Write> Profile<W> {
    /// Gives its index.
    fn string(&mut self, text: &str) -> u64 {
        self.message.bytes(profile::STRING, text.as_bytes());
        self.strings += 1;
        self.strings - 1
    }

    fn function(&mut self, id: u64, name: u64, source: Option<&str>) {
        let (file, line) = source.and_then(file_and_line).map_or((0, 0), |(file, line)| (self.string(file), line));
        self.message.nested(profile::FUNCTION, |it| {
            it.number(function::ID, id)
                .number(function::NAME, name)
                .number(function::FILE, file)
                .number(function::START_LINE, line)
        });
        self.message.nested(profile::LOCATION, |it| {
            it.number(location::ID, id).number(location::MAPPING, ONLY_MAPPING);
            it.nested(location::LINE, |it| it.number(location::LINE_FUNCTION, id).number(location::LINE_NUMBER, line))
        });
    }

    fn flush(&mut self) -> Result<()> {
        self.output.write_all(&self.message.0)?;
        self.message.0.clear();
        Ok(())
    }
}

fn packed(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for number in numbers {
        encode_varint(number, &mut bytes);
    }
    bytes
}
