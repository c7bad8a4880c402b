//! The description of a kernel's records: the head of a trace.dat, and a feature of a perf.data.
//!
//! Version 7 of trace.dat has the same parts, each in a section of its own.

use std::io::{self, BufRead};

use tracemill_core::ByteOrder;

use crate::cursor::{Cursor, invalid};
use crate::format::{EventFormat, Field};
use crate::names::KernelNames;

/// The most bytes of one format, and of a list such as `kallsyms`.
const MAX_FORMAT_BYTES: u64 = 1 << 20;
const MAX_LIST_BYTES: u64 = 256 << 20;
/// There are no more ids than this.
const MAX_FORMATS: usize = 1 << 16;

/// How the traced kernel stores numbers.
#[derive(Debug, Clone, Copy, Default)]
pub struct Machine {
    pub order: ByteOrder,
    /// The bytes of a `long`.
    pub long: u8,
}

/// What every version begins with.
pub struct Preamble {
    pub version: String,
    /// The `long` is the recording program's, which need not be the kernel's.
    pub machine: Machine,
    pub page_bytes: u64,
}

/// A page of the kernel's ring buffer begins with its time in 8 bytes, and then a `long` that counts its bytes.
#[derive(Debug, Clone, Copy, Default)]
pub struct PageLayout {
    /// Where its records begin.
    pub data: usize,
    /// The bytes of the whole.
    pub size: usize,
}

#[derive(Default)]
pub struct TracingData {
    pub machine: Machine,
    pub page: PageLayout,
    pub formats: Vec<EventFormat>,
    /// Why further formats could not be parsed.
    pub flaws: Vec<String>,
    pub names: KernelNames,
    /// Lines of a thread's id and its name.
    pub thread_names: Vec<u8>,
}

impl Preamble {
    pub const MAGIC: &[u8] = b"\x17\x08\x44tracing";

    /// The cursor gets the byte order.
    pub fn read(cursor: &mut Cursor<impl BufRead>) -> io::Result<Self> {
        if cursor.bytes(Self::MAGIC.len() as u64)? != Self::MAGIC {
            return Err(invalid("it does not begin as a description of events does"));
        }
        let version = cursor.name()?;
        cursor.order = if cursor.number::<1>()? == 0 { ByteOrder::Little } else { ByteOrder::Big };
        let machine = Machine { order: cursor.order, long: if cursor.number::<1>()? == 4 { 4 } else { 8 } };
        Ok(Self { version, machine, page_bytes: cursor.number::<4>()? })
    }
}

impl TracingData {
    pub fn new(preamble: &Preamble) -> Self {
        Self { machine: preamble.machine, ..Self::default() }
    }

    /// The parts that follow each other in perf's copy, and in version 6 before the threads' names.
    pub fn read_all(&mut self, cursor: &mut Cursor<impl BufRead>) -> io::Result<()> {
        self.read_headers(cursor)?;
        self.read_ftraces_formats(cursor)?;
        self.read_systems(cursor)?;
        self.read_kallsyms(cursor)?;
        self.read_printk_formats(cursor)
    }

    pub fn read_headers(&mut self, cursor: &mut Cursor<impl BufRead>) -> io::Result<()> {
        let mut header = |name: &str| {
            if cursor.name()? != name {
                return Err(invalid(format_args!("`{name}` is missing")));
            }
            cursor.block::<8>(MAX_FORMAT_BYTES)
        };
        let page = header("header_page")?;
        header("header_event")?;
        let fields =
            Field::all(&String::from_utf8_lossy(&page)).map_err(|cause| invalid(format_args!("a page {cause}")))?;
        let field = |name| fields.iter().find(|field| field.name == name);
        if let Some(commit) = field("commit").filter(|commit| [4, 8].contains(&commit.size)) {
            self.machine.long = commit.size as u8;
        }
        let least = 8 + usize::from(self.machine.long);
        let data = field("data").map_or(least, |data| least.max(data.offset.into()));
        self.page = PageLayout { data, size: field("data").map_or(0, |field| data + field.size as usize) };
        Ok(())
    }

    pub fn read_ftraces_formats(&mut self, cursor: &mut Cursor<impl BufRead>) -> io::Result<()> {
        self.read_formats("ftrace", cursor)
    }

    pub fn read_systems(&mut self, cursor: &mut Cursor<impl BufRead>) -> io::Result<()> {
        for _ in 0..cursor.number::<4>()? {
            let system = cursor.name()?;
            self.read_formats(&system, cursor)?;
        }
        Ok(())
    }

    pub fn read_kallsyms(&mut self, cursor: &mut Cursor<impl BufRead>) -> io::Result<()> {
        self.names.kallsyms = cursor.block::<4>(MAX_LIST_BYTES)?;
        Ok(())
    }

    pub fn read_printk_formats(&mut self, cursor: &mut Cursor<impl BufRead>) -> io::Result<()> {
        self.names.printk_formats = cursor.block::<4>(MAX_LIST_BYTES)?;
        Ok(())
    }

    pub fn read_thread_names(&mut self, cursor: &mut Cursor<impl BufRead>) -> io::Result<()> {
        self.thread_names = cursor.block::<8>(MAX_LIST_BYTES)?;
        Ok(())
    }

    fn read_formats(&mut self, system: &str, cursor: &mut Cursor<impl BufRead>) -> io::Result<()> {
        for _ in 0..cursor.number::<4>()? {
            if self.formats.len() + self.flaws.len() == MAX_FORMATS {
                return Err(invalid(format_args!("it has over {MAX_FORMATS} formats")));
            }
            match EventFormat::parse(system, &String::from_utf8_lossy(&cursor.block::<8>(MAX_FORMAT_BYTES)?)) {
                Ok(format) => self.formats.push(format),
                Err(cause) => self.flaws.push(format!("a format of `{system:.100}` is left out: {cause}")),
            }
        }
        Ok(())
    }
}
