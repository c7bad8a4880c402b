//! All of a file but its pages.
//!
//! Version 6 has its parts one after another, and then the main instance's list of CPUs. In version 7 each part is a
//! *section*, which may be packed, and sections of options tell where the others are. The last of those, with the lists of
//! CPUs, follows the pages.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::sync::Arc;

use tracemill_core::text::grouped;
use tracemill_core::{ByteOrder, Input, Note};
use tracemill_tracefs::{Cursor, Preamble, TracingData, invalid, until_nul};

use crate::codec::Codec;
use crate::instance::{Instance, MAX_INSTANCES, Run, checked_page_bytes};
use crate::options::{Options, chosen_clock};

/// The ids of options, and of the sections that they point to.
const END: u64 = 0;
const BUFFER: u64 = 3;
const HEADERS: u64 = 16;
const FTRACE_FORMATS: u64 = 17;
const EVENT_FORMATS: u64 = 18;
const KALLSYMS: u64 = 19;
const PRINTK_FORMATS: u64 = 20;
const THREAD_NAMES: u64 = 21;
const TEXT_BUFFER: u64 = 22;

const SECTION_HEAD: u64 = 16;
const MAX_SECTION_BYTES: u64 = 256 << 20;
const MAX_OPTION_BYTES: u64 = 16 << 20;
const MAX_OPTION_SECTIONS: usize = 1024;
const LATENCY: &str = "it holds the text of a latency tracer, and no records";

pub struct Header {
    pub version: String,
    pub tracing: TracingData,
    pub options: Options,
    pub instances: Vec<Instance>,
    /// In a file that has lost its lists of CPUs, the first section of pages.
    pub unlisted: Option<Unlisted>,
    pub notes: Vec<Note>,
    input: Arc<Input>,
    codec: Option<Codec>,
    page_bytes: usize,
    /// The ids of the sections that have been read, as bits.
    sections_read: u32,
}

pub struct Unlisted {
    /// It has no runs yet.
    pub instance: Instance,
    pub bytes: std::ops::Range<u64>,
}

struct Section {
    id: u64,
    is_packed: bool,
    start: u64,
    size: u64,
}

type FileCursor = Cursor<BufReader<File>>;

impl Header {
    pub fn read(input: &Arc<Input>) -> io::Result<Self> {
        let mut cursor = cursor_at(input, 0, ByteOrder::Little)?;
        let preamble = Preamble::read(&mut cursor)?;
        let mut header = Self {
            tracing: TracingData::new(&preamble),
            options: Options::default(),
            instances: Vec::new(),
            unlisted: None,
            notes: Vec::new(),
            input: input.clone(),
            codec: None,
            page_bytes: checked_page_bytes(preamble.page_bytes)?,
            sections_read: 0,
            version: preamble.version,
        };
        match &*header.version {
            "6" => header.read_version_6(&mut cursor)?,
            "7" => header.read_version_7(&mut cursor)?,
            other => return Err(invalid(format_args!("version {other:.20} is unknown; 6 and 7 are read"))),
        }
        Ok(header)
    }

    fn read_version_6(&mut self, cursor: &mut FileCursor) -> io::Result<()> {
        self.tracing.read_all(cursor)?;
        self.tracing.read_thread_names(cursor)?;
        let cpus = cursor.number::<4>()?;
        let mut others = Vec::new();
        let mut label = cursor.name()?;
        if label == "options  " {
            while let id @ 1.. = cursor.number::<2>()? {
                let data = cursor.block::<4>(MAX_OPTION_BYTES)?;
                if id == BUFFER && others.len() < MAX_INSTANCES {
                    let mut option = Cursor::new(&data[..], cursor.order);
                    others.push((option.number::<8>()?, option.name()?));
                }
                self.options.take(id, &data, cursor.order)?;
            }
            label = cursor.name()?;
        }
        self.read_list_6(cursor, &label, String::new(), cpus)?;
        for (offset, name) in others {
            let mut cursor = cursor_at(&self.input, offset, cursor.order)?;
            if let Err(error) =
                cursor.name().and_then(|label| self.read_list_6(&mut cursor, &label, name.clone(), cpus))
            {
                self.note_damage(offset, &format!("the instance `{name:.100}`"), &error);
            }
        }
        Ok(())
    }

    fn read_list_6(&mut self, cursor: &mut FileCursor, label: &str, name: String, cpus: u64) -> io::Result<()> {
        match label {
            "flyrecord" => {}
            "latency  " => return Err(invalid(LATENCY)),
            _ => return Err(invalid("the list of CPUs is missing")),
        }
        let runs = Run::read_list(cursor, cpus, false)?;
        let clocks = self.options.clock.as_ref().and_then(|_| cursor.block::<8>(4096).ok()).unwrap_or_default();
        let clock = chosen_clock(&String::from_utf8_lossy(until_nul(&clocks)));
        // The kernel's pages may be larger than the machine's.
        let page_bytes = checked_page_bytes(self.page_bytes.max(self.tracing.page.size) as u64)?;
        self.instances.push(Instance { name, clock, page_bytes, codec: None, runs });
        Ok(())
    }

    fn read_version_7(&mut self, cursor: &mut FileCursor) -> io::Result<()> {
        self.codec = Codec::named(&cursor.name()?)?;
        cursor.name()?;
        let mut next = cursor.number::<8>()?;
        let mut visited = Vec::new();
        let mut failure = None;
        while next != 0 && !visited.contains(&next) && visited.len() < MAX_OPTION_SECTIONS {
            visited.push(next);
            match self.read_options(next) {
                Ok(following) => next = following,
                Err(error) => {
                    failure = Some((next, error));
                    break;
                }
            }
        }
        if self.instances.is_empty() {
            self.walk_sections(cursor.taken);
        }
        match failure {
            Some((_, error)) if !self.has_read(HEADERS) || error.to_string() == LATENCY => return Err(error),
            None if !self.has_read(HEADERS) => return Err(invalid("it has no description of its pages")),
            Some((offset, error)) => self.note_damage(offset, "a list of the file's parts", &error),
            None if self.instances.is_empty() && self.unlisted.is_some() => {
                self.note_damage(self.input.size(), "the list of CPUs", &invalid("the recording was not finished"));
            }
            None => self.check_last_section(visited.last().copied().unwrap_or(0)),
        }
        Ok(())
    }

    /// The sections' own names follow the last options. They are not needed, but show whether the file is whole.
    fn check_last_section(&mut self, options: u64) {
        let end_of = |offset| self.any_section(offset).map(|section| section.start.saturating_add(section.size));
        let size = self.input.size();
        if let Ok(last) = end_of(options)
            && last < size
            && !end_of(last).is_ok_and(|end| end <= size)
        {
            self.notes.push(Note::cut(self.input.path(), last, size - last, "its last section"));
        }
    }

    /// Gives the offset of the next section of options, or zero.
    fn read_options(&mut self, offset: u64) -> io::Result<u64> {
        let order = self.tracing.machine.order;
        let content = self.content(&self.section(offset, END)?)?;
        let mut cursor = Cursor::new(&content[..], order);
        loop {
            let id = cursor.number::<2>()?;
            let data = cursor.block::<4>(MAX_OPTION_BYTES)?;
            let mut option = Cursor::new(&data[..], order);
            match id {
                END => return option.number::<8>(),
                BUFFER => self.read_list_7(&mut option)?,
                TEXT_BUFFER => return Err(invalid(LATENCY)),
                HEADERS..=THREAD_NAMES => {
                    let offset = option.number::<8>()?;
                    if let Err(error) = self.section(offset, id).and_then(|section| self.read_part(&section)) {
                        self.note_damage(offset, "a part of the description of events", &error);
                    }
                }
                _ => self.options.take(id, &data, order)?,
            }
        }
    }

    fn read_list_7(&mut self, option: &mut Cursor<&[u8]>) -> io::Result<()> {
        if self.instances.len() == MAX_INSTANCES {
            return Err(invalid(format_args!("it has over {MAX_INSTANCES} instances")));
        }
        let section = self.section(option.number::<8>()?, BUFFER);
        let name = option.name()?;
        let clock = option.name()?;
        let page_bytes = checked_page_bytes(option.number::<4>()?)?;
        let cpus = option.number::<4>()?;
        let codec = self.codec.filter(|_| section.map_or(true, |section| section.is_packed));
        self.instances.push(Instance { name, clock, page_bytes, codec, runs: Run::read_list(option, cpus, true)? });
        Ok(())
    }

    /// With no list to go by, sections are found by their sizes, up to the first with pages.
    fn walk_sections(&mut self, mut offset: u64) {
        for _ in 0..MAX_OPTION_SECTIONS {
            let Ok(section) = self.any_section(offset) else { return };
            let end = section.start.saturating_add(section.size);
            if section.id == BUFFER {
                let instance = Instance {
                    name: String::new(),
                    clock: self.options.clock.clone().unwrap_or_default(),
                    page_bytes: self.page_bytes,
                    codec: self.codec.filter(|_| section.is_packed),
                    runs: Vec::new(),
                };
                // Its size is filled in last.
                let end = if section.size == 0 { self.input.size() } else { end.min(self.input.size()) };
                self.unlisted = Some(Unlisted { instance, bytes: section.start..end });
                return;
            }
            // What is wrong with a part shows in the events that it would have described.
            let _ = self.read_part(&section);
            offset = end;
        }
    }

    fn read_part(&mut self, section: &Section) -> io::Result<()> {
        if !(HEADERS..=THREAD_NAMES).contains(&section.id) || self.has_read(section.id) {
            return Ok(());
        }
        self.sections_read |= 1 << section.id;
        let content = self.content(section)?;
        let cursor = &mut Cursor::new(&content[..], self.tracing.machine.order);
        match section.id {
            HEADERS => self.tracing.read_headers(cursor),
            FTRACE_FORMATS => self.tracing.read_ftraces_formats(cursor),
            EVENT_FORMATS => self.tracing.read_systems(cursor),
            KALLSYMS => self.tracing.read_kallsyms(cursor),
            PRINTK_FORMATS => self.tracing.read_printk_formats(cursor),
            _ => self.tracing.read_thread_names(cursor),
        }
    }

    fn has_read(&self, id: u64) -> bool {
        self.sections_read >> id & 1 == 1 && (id != HEADERS || self.tracing.page.data > 0)
    }

    fn section(&self, offset: u64, id: u64) -> io::Result<Section> {
        Some(self.any_section(offset)?)
            .filter(|section| section.id == id)
            .ok_or_else(|| invalid("something else is there"))
    }

    fn any_section(&self, offset: u64) -> io::Result<Section> {
        let head = self.input.bytes(offset, SECTION_HEAD as usize)?;
        let mut cursor = Cursor::new(&head[..], self.tracing.machine.order);
        let id = cursor.number::<2>()?;
        let is_packed = cursor.number::<2>()? & 1 == 1;
        cursor.number::<4>()?;
        Ok(Section { id, is_packed, size: cursor.number::<8>()?, start: offset + SECTION_HEAD })
    }

    fn content(&self, section: &Section) -> io::Result<Vec<u8>> {
        let checked = |size: u64| match size {
            0..=MAX_SECTION_BYTES => Ok(size),
            _ => Err(invalid(format_args!("it has over {} bytes", grouped(MAX_SECTION_BYTES)))),
        };
        let mut cursor = cursor_at(&self.input, section.start, self.tracing.machine.order)?;
        let Some(codec) = self.codec.filter(|_| section.is_packed) else { return cursor.bytes(checked(section.size)?) };
        let packed_bytes = checked(cursor.number::<4>()?)?;
        let plain_bytes = checked(cursor.number::<4>()?)?;
        let packed = cursor.bytes(packed_bytes)?;
        let mut plain = vec![0; plain_bytes as usize];
        codec.unpack(&packed, &mut plain)?;
        Ok(plain)
    }

    fn note_damage(&mut self, offset: u64, what: &str, error: &io::Error) {
        let path = self.input.path();
        let size = self.input.size();
        self.notes.push(match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                Note::damage(path, offset.min(size), 0, format_args!("the file ends before {what} does"))
                    .advise("The recording or the copy was cut short; copy the file again if the original is whole.")
            }
            _ => Note::damage(path, offset.min(size), 0, format_args!("{what} cannot be read: {error}")),
        });
    }
}

fn cursor_at(input: &Input, offset: u64, order: ByteOrder) -> io::Result<FileCursor> {
    let mut file = File::open(input.path())?;
    file.seek(SeekFrom::Start(offset.min(input.size())))?;
    Ok(Cursor::new(BufReader::new(file), order))
}
