//! The functions of a Linux kernel and its modules, from a copy of `/proc/kallsyms`.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use tracemill_core::{Error, Result};

use crate::functions::{Functions, Listed};
use crate::object_file::open_regular;

const MAX_BYTES: u64 = 256 << 20;
/// The list has no sizes, and no function is as large as this.
const MAX_FUNCTION_BYTES: u64 = 128 << 10;
const XZ_MAGIC: &[u8] = b"\xFD7zXZ\0";

pub struct Kallsyms {
    functions: Functions,
    /// The address of `_text`, which differs from one boot to the next.
    pub start: Option<u64>,
}

impl Kallsyms {
    /// The file may be compressed with xz.
    pub fn read(path: &Path) -> Result<Self> {
        let failed = |error| Error::file(path, error);
        let mut file = BufReader::new(open_regular(path)?);
        let is_packed = file.fill_buf().map_err(failed)?.starts_with(XZ_MAGIC);
        let unpacked: Box<dyn Read> = match is_packed {
            false => Box::new(file),
            #[cfg(feature = "codecs")]
            true => Box::new(liblzma::read::XzDecoder::new(file)),
            #[cfg(not(feature = "codecs"))]
            true => return Err(Error::file(path, "this build lacks the `codecs` feature, which xz needs")),
        };
        let mut bytes = Vec::new();
        unpacked.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(failed)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::file(path, "this is too large for a kernel's symbols"));
        }

        Self::parse(&bytes).map_err(|cause| Error::file(path, cause).advise("Copy /proc/kallsyms as root."))
    }

    /// The error says why the text is of no use.
    pub fn parse(text: &[u8]) -> Result<Self, &'static str> {
        let listed: Vec<_> = String::from_utf8_lossy(text).lines().filter_map(function).collect();
        if listed.is_empty() {
            return Err("this is neither an ELF file nor a copy of /proc/kallsyms");
        }
        if listed.iter().all(|function| function.address == 0) {
            return Err("all its addresses are zero");
        }
        let start = listed.iter().find(|function| function.symbol == "_text").map(|function| function.address);
        Ok(Self { functions: Functions::new(listed, MAX_FUNCTION_BYTES), start })
    }

    /// As the list has it, so that namesakes are not told apart.
    pub fn symbol(&self, address: u64) -> Option<&str> {
        self.functions.symbols.mangled(self.functions.at(address)?.0)
    }

    pub fn function(&self, address: u64) -> Option<String> {
        self.functions.symbols.distinct_name(self.functions.at(address)?.0)
    }
}

/// A line is an address, a letter for the sort of symbol, its name, and perhaps a module.
fn function(line: &str) -> Option<Listed> {
    let mut words = line.split_whitespace();
    let address = u64::from_str_radix(words.next()?, 16).ok()?;
    let sort = words.next().filter(|sort| ["t", "T", "w", "W"].contains(sort))?;
    Some(Listed { address, size: 0, symbol: words.next()?.into(), is_global: sort == "T" })
}

#[cfg(test)]
mod tests {
    use super::Kallsyms;

    fn read(text: &str) -> tracemill_core::Result<Kallsyms> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), text).unwrap();
        Kallsyms::read(file.path())
    }

    #[test]
    fn an_address_is_of_the_function_before_it() {
        let kernel =
            read("ffff1000 T _text\r\nffff1000 T startup\r\nffff1200 t probe\t[virtio]\r\nffff1100 D jiffies\r\n");
        let kernel = kernel.unwrap();
        let names = [0xfff, 0xffff_1150, 0xffff_1234, 0x1_ffff_0000].map(|address| kernel.function(address));
        assert_eq!(names, [None, Some("startup".into()), Some("probe".into()), None]);
        assert_eq!(kernel.start, Some(0xffff_1000));
    }

    #[test]
    fn hidden_addresses_are_refused() {
        assert!(read("0000 T _text\n0000 t probe\n").err().unwrap().to_string().contains("as root"));
    }
}
