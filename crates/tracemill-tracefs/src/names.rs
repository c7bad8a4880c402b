//! The functions and constant texts at the kernel's addresses. Each list is parsed when it is first needed.

use std::sync::OnceLock;

use foldhash::HashMap;
use tracemill_symbols::Kallsyms;

#[derive(Default)]
pub struct KernelNames {
    /// Copies of `/proc/kallsyms` and of tracefs's `printk_formats`.
    pub kallsyms: Vec<u8>,
    pub printk_formats: Vec<u8>,
    functions: OnceLock<Option<Kallsyms>>,
    texts: OnceLock<HashMap<u64, String>>,
}

impl KernelNames {
    pub fn function(&self, address: u64) -> Option<&str> {
        self.functions.get_or_init(|| Kallsyms::parse(&self.kallsyms).ok()).as_ref()?.symbol(address)
    }

    pub fn text(&self, address: u64) -> Option<&str> {
        let parse = || String::from_utf8_lossy(&self.printk_formats).lines().filter_map(text_at).collect();
        self.texts.get_or_init(parse).get(&address).map(String::as_str)
    }
}

/// A line is `0xADDRESS : "TEXT"`.
fn text_at(line: &str) -> Option<(u64, String)> {
    let (address, quoted) = line.split_once(" : ")?;
    let text = quoted.strip_prefix('"')?.strip_suffix('"')?;
    Some((u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?, text.into()))
}
