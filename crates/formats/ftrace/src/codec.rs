//! The compression of version 7. A packed block is its two sizes, packed and unpacked, and then its bytes.

use std::io::{self, Read};

use tracemill_tracefs::invalid;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Codec {
    Zstd,
    Zlib,
}

impl Codec {
    /// `None` for no compression.
    pub fn named(name: &str) -> io::Result<Option<Self>> {
        match name {
            "none" | "" => Ok(None),
            "zstd" => Ok(Some(Self::Zstd)),
            "zlib" => Ok(Some(Self::Zlib)),
            _ => Err(invalid(format_args!("the compression `{name:.40}` is unknown; zstd and zlib are read"))),
        }
    }

    /// The block must give just as many bytes as `plain` has.
    pub fn unpack(self, packed: &[u8], plain: &mut [u8]) -> io::Result<()> {
        thread_local! {
            /// Making one costs more than unpacking a chunk.
            static ZSTD: std::cell::RefCell<zstd::bulk::Decompressor<'static>> = Default::default();
        }
        let is_whole = match self {
            Self::Zstd => ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(packed, plain))? == plain.len(),
            Self::Zlib => {
                let mut zlib = flate2::bufread::ZlibDecoder::new(packed);
                zlib.read_exact(plain)?;
                zlib.read(&mut [0])? == 0
            }
        };
        if is_whole { Ok(()) } else { Err(invalid("it unpacks to another size than it says")) }
    }
}
