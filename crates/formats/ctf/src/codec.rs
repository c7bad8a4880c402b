//! Proposal 1.6's schemes. A packet's content is compressed, then encrypted, then checksummed.

/// The most bytes that a packet's content may take, packed or unpacked.
pub const MAX_UNPACKED: u64 = 64 << 20;

/// A compression scheme of proposal 1.6.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// bzip2.
    Bzip2 = 1,
    /// gzip.
    Gzip = 2,
    /// xz.
    Xz = 3,
}

/// A checksum scheme of proposal 1.6.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checksum {
    /// MD5.
    Md5 = 1,
    /// SHA-1.
    Sha1 = 2,
    /// CRC-32.
    Crc32 = 3,
}

impl Compression {
    /// The scheme as `--compress` spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Bzip2 => "bzip2",
            Self::Gzip => "gzip",
            Self::Xz => "xz",
        }
    }
}

impl Checksum {
    /// The scheme as `--checksum` spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Md5 => "md5",
            Self::Sha1 => "sha1",
            Self::Crc32 => "crc32",
        }
    }
}

#[derive(Debug, PartialEq)]
#[cfg_attr(not(feature = "codecs"), allow(dead_code))]
pub enum Failure {
    Cut,
    Scheme(&'static str, u64),
    Checksum,
    NoKey,
    Tag,
    TooLarge,
    Corrupt(String),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cut => f.write_str("the file ends inside a packed packet"),
            Self::Scheme(what, code) => write!(f, "the packet's {what} scheme, {code}, is not supported"),
            Self::Checksum => f.write_str("the packet's checksum does not match its content"),
            Self::NoKey => f.write_str("the packet is encrypted, and no key was given with --key-file"),
            Self::Tag => f.write_str(
                "the packet's authentication tag does not match: the key is wrong, or the packet was altered",
            ),
            Self::TooLarge => write!(f, "the packet unpacks past the limit of {} MiB", MAX_UNPACKED >> 20),
            Self::Corrupt(cause) => write!(f, "the packet does not unpack: {cause}"),
        }
    }
}

pub use self::schemes::*;

#[cfg(feature = "codecs")]
mod schemes {
    use std::io::Read;

    use aes_gcm::aead::{Aead, AeadCore, KeyInit, OsRng};
    use aes_gcm::{Aes256Gcm, Nonce};
    use md5::Digest;

    use super::{Checksum, Compression, Failure, MAX_UNPACKED};

    const NONCE: usize = 12;
    /// Enough for xz's strongest preset.
    const XZ_MEMORY: u64 = 128 << 20;

    pub fn digest(checksum: Checksum, content: &[u8]) -> Result<Vec<u8>, Failure> {
        Ok(match checksum {
            Checksum::Md5 => md5::Md5::digest(content).to_vec(),
            Checksum::Sha1 => sha1::Sha1::digest(content).to_vec(),
            Checksum::Crc32 => crc32fast::hash(content).to_be_bytes().to_vec(),
        })
    }

    pub fn encrypt(key: &[u8; 32], plain: &[u8]) -> Result<Vec<u8>, Failure> {
        let nonce = Aes256Gcm::generate_nonce(OsRng);
        Ok([&nonce[..], &Aes256Gcm::new(key.into()).encrypt(&nonce, plain).map_err(|_| Failure::TooLarge)?].concat())
    }

    pub fn decrypt(key: &[u8; 32], sealed: &[u8]) -> Result<Vec<u8>, Failure> {
        let (nonce, rest) = sealed.split_first_chunk::<NONCE>().ok_or(Failure::Tag)?;
        Aes256Gcm::new(key.into()).decrypt(&Nonce::from(*nonce), rest).map_err(|_| Failure::Tag)
    }

    pub fn compress(compression: Compression, plain: &[u8]) -> Result<Vec<u8>, Failure> {
        match compression {
            Compression::Bzip2 => drain(bzip2::read::BzEncoder::new(plain, Default::default())),
            Compression::Gzip => drain(flate2::read::GzEncoder::new(plain, Default::default())),
            Compression::Xz => drain(liblzma::read::XzEncoder::new(plain, 1)),
        }
    }

    pub fn decompress(compression: Compression, packed: &[u8]) -> Result<Vec<u8>, Failure> {
        match compression {
            _ if packed.is_empty() => Ok(Vec::new()),
            Compression::Bzip2 => drain(bzip2::read::MultiBzDecoder::new(packed)),
            Compression::Gzip => drain(flate2::read::MultiGzDecoder::new(packed)),
            Compression::Xz => {
                let stream = liblzma::stream::Stream::new_stream_decoder(XZ_MEMORY, 0);
                drain(liblzma::read::XzDecoder::new_stream(
                    packed,
                    stream.map_err(|e| Failure::Corrupt(e.to_string()))?,
                ))
            }
        }
    }

    fn drain(reader: impl Read) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        reader.take(MAX_UNPACKED + 1).read_to_end(&mut bytes).map_err(|error| Failure::Corrupt(error.to_string()))?;
        if bytes.len() as u64 > MAX_UNPACKED { Err(Failure::TooLarge) } else { Ok(bytes) }
    }
}

#[cfg(not(feature = "codecs"))]
mod schemes {
    use super::Failure;

    pub fn digest<S>(_: S, _: &[u8]) -> Result<Vec<u8>, Failure> {
        Err(Failure::Corrupt("this build lacks the `codecs` feature".into()))
    }

    pub use {digest as compress, digest as decompress, digest as decrypt, digest as encrypt};
}
