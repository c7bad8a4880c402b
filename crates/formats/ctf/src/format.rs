//! CTF as the registry sees it: how it is told, its settings, and its writers.

use std::path::{Path, PathBuf};

use tracemill_core::{
    Error, Format, Found, Opening, Ownership, Result, Setting, Settings, Sink, Takes, Writing, head_of,
};

use crate::codec::{Checksum, Compression};
use crate::compile::metadata_file;
use crate::metadata::model::Dialect;
use crate::read::trace::{ReadSettings, open_all, order_of_magic};
use crate::write;

const DIALECTS: [Dialect; 4] = [Dialect::Ctf1, Dialect::Ctf2, Dialect::Prop, Dialect::Early];
const TARGETS: [&str; 4] = [DIALECTS[0].name(), DIALECTS[1].name(), DIALECTS[2].name(), DIALECTS[3].name()];
const ONLY_EARLY: &[&str] = &[Dialect::Early.name()];
const INDEX_MAGIC: u32 = 0xC1F1_DCC1;

const METADATA: Setting = Setting {
    name: "metadata",
    value_name: "FILE",
    help: "Read the paths as bare CTF stream files under this metadata",
    takes: Takes::File,
    is_for_reading: true,
    targets: &[],
};
const KEY_FILE: Setting = Setting {
    name: "key-file",
    value_name: "FILE",
    help: "The AES key of CTF 1.6 packets, to read and to write them: 32 raw bytes or 64 hex digits",
    takes: Takes::File,
    is_for_reading: true,
    targets: ONLY_EARLY,
};
const COMPRESS: Setting = Setting {
    name: "compress",
    value_name: "SCHEME",
    help: "Compress the packets",
    takes: Takes::OneOf(&["bzip2", "gzip", "xz"]),
    is_for_reading: false,
    targets: ONLY_EARLY,
};
const CHECKSUM: Setting = Setting {
    name: "checksum",
    help: "Checksum the packets",
    takes: Takes::OneOf(&["md5", "sha1", "crc32"]),
    ..COMPRESS
};

/// The Common Trace Format, in any dialect.
pub struct Ctf;

impl Format for Ctf {
    fn looks_like(&self) -> &'static str {
        "a CTF folder with a `metadata` file"
    }

    fn settings(&self) -> &'static [Setting] {
        &[KEY_FILE, METADATA, COMPRESS, CHECKSUM]
    }

    fn claims_all(&self, settings: &Settings) -> bool {
        settings.path(&METADATA).is_some()
    }

    fn is_sequential(&self) -> bool {
        true
    }

    fn claims_folder(&self, path: &Path, names: &[PathBuf]) -> bool {
        names.iter().any(|name| name == Path::new("metadata")) && path.join("metadata").is_file()
    }

    fn ownership(&self, root: &Path, relative: &Path) -> Ownership {
        let path = root.join(relative);
        let head = || head_of(&path).unwrap_or_default();
        let is_own = if path.is_dir() {
            relative == Path::new("index")
        } else if relative == Path::new("metadata") {
            metadata_file::read(&path, || None, &mut Vec::new()).is_ok()
        } else if relative.starts_with("index") {
            let magics = [INDEX_MAGIC.to_be_bytes(), INDEX_MAGIC.to_le_bytes()];
            relative.extension().is_some_and(|extension| extension == "idx")
                && (head().is_empty() || magics.iter().any(|magic| head().starts_with(magic)))
        } else if order_of_magic(&head()).is_some() || is_unused_stream(&path) {
            true
        } else {
            return Ownership::IfItDecodes;
        };
        if is_own { Ownership::Own } else { Ownership::Foreign }
    }

    fn misses(&self, head: &[u8]) -> Option<&'static str> {
        order_of_magic(head).map(|_| "its `metadata` file")
    }

    fn open(&self, found: &[Found], opening: &mut Opening) {
        let metadata = opening.settings.path(&METADATA).map(Path::to_owned);
        match key(&opening.settings) {
            Ok(key) => open_all(found, &ReadSettings { metadata, key }, opening),
            Err(error) => opening.failures.extend(found.iter().map(|found| (found.path.clone(), error.clone()))),
        }
    }

    fn targets(&self) -> &'static [&'static str] {
        &TARGETS
    }

    fn writer(&self, writing: &Writing<'_>) -> Result<Box<dyn Sink>> {
        let given = writing.settings;
        let compressions = [Compression::Bzip2, Compression::Gzip, Compression::Xz];
        let checksums = [Checksum::Md5, Checksum::Sha1, Checksum::Crc32];
        let settings = write::Settings {
            dialect: DIALECTS.into_iter().find(|dialect| dialect.name() == writing.target).unwrap_or_default(),
            compression: compressions.into_iter().find(|scheme| given.text(&COMPRESS) == Some(scheme.as_str())),
            checksum: checksums.into_iter().find(|scheme| given.text(&CHECKSUM) == Some(scheme.as_str())),
            key: key(given)?,
            ..write::Settings::default()
        };
        Ok(Box::new(write::Writer::new(writing.path, settings, writing.material)))
    }
}

/// LTTng leaves an empty file, such as `channel0_3`, for a CPU that had nothing to say.
fn is_unused_stream(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_numbered = name.rsplit_once('_').is_some_and(|(_, number)| number.parse::<u32>().is_ok());
    is_numbered && file.metadata().is_ok_and(|about| about.len() == 0)
}

fn key(settings: &Settings) -> Result<Option<[u8; 32]>> {
    settings.path(&KEY_FILE).map(read_key).transpose()
}

/// Reads an AES-256 key.
fn read_key(path: &Path) -> Result<[u8; 32]> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| std::io::Read::read_to_end(&mut std::io::Read::take(file, 1024), &mut bytes));
    read.map_err(|error| Error::file(path, error))?;
    let hex = || {
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let digits = text.trim().trim_start_matches("0x").chars().filter(|c| !c.is_whitespace());
        let digits = digits.map(|c| c.to_digit(16)).collect::<Option<Vec<_>>>().filter(|digits| digits.len() == 64)?;
        Some(std::array::from_fn(|index| (digits[2 * index] << 4 | digits[2 * index + 1]) as u8))
    };
    let key = bytes[..].try_into().ok().or_else(hex);
    key.ok_or_else(|| Error::file(path, "this is no key").advise("A key file holds 32 raw bytes, or 64 hex digits."))
}
