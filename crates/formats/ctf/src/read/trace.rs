//! Opens trace folders: which files are streams, and which folders and files belong together.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use tracemill_core::text::is_text;
use tracemill_core::{ByteOrder, Error, Found, Input, Note, Opening, Result, Source, Stream, StreamInfo, TraceInfo};

use crate::codec::Failure;
use crate::compile::links::Linked;
use crate::compile::metadata_file;
use crate::compile::schema::Schema;
use crate::decode::cache::DecoderCache;
use crate::metadata::model::{PACKET_MAGIC, Register};
use crate::read::index;
use crate::read::packed;
use crate::read::packet::{HeadParser, Packet};
use crate::read::shares::{Share, first_packets, shares};
use crate::read::stream::DataStream;

/// Files with these extensions are no streams, unless they start with a packet's magic number.
const STRAY_EXTENSIONS: &[&str] = &[
    "7z", "bak", "bz2", "c", "cfg", "conf", "csv", "db", "elf", "gz", "h", "heph", "ht", "html", "idx", "ini", "jpg",
    "json", "jsonl", "log", "md", "orig", "parquet", "pdf", "png", "py", "sh", "svg", "swp", "tar", "tgz", "tmp",
    "tsdl", "txt", "xml", "xray", "xz", "yaml", "yml", "zip", "zst",
];

#[derive(Default)]
pub struct ReadSettings {
    /// The metadata of bare stream files.
    pub metadata: Option<PathBuf>,
    pub key: Option<[u8; 32]>,
}

/// Folders that are parts of one trace, as after a session's rotation, under the metadata that covers them all.
struct Parts<'a> {
    linked: Linked,
    metadata: PathBuf,
    found: Vec<&'a Found>,
}

/// Orders streams as babeltrace2 orders events of equal time: by stream class, then by stream.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StreamKey {
    class_id: u64,
    /// The stream's id, or failing that the place of its file.
    id: u64,
    /// Zero if files with the same ids are parts of one stream, which takes times to join them by.
    apart: u64,
}

/// Opens the folders and files that were claimed.
pub fn open_all(found: &[Found], settings: &ReadSettings, opening: &mut Opening) {
    let mut traces: Vec<Parts<'_>> = Vec::new();
    // The places in `traces` of those with each UUID.
    let mut namesakes: HashMap<_, Vec<usize>> = HashMap::default();
    for found in found {
        let path = settings.metadata.clone().unwrap_or_else(|| found.path.join("metadata"));
        let linked = match metadata_file::read(&path, || order_of_streams(&found.path), &mut opening.notes) {
            Ok(linked) => linked,
            Err(error) => {
                opening.failures.push((path, error));
                continue;
            }
        };
        let (class, given) = (linked.class(), settings.metadata.is_some());
        let namesakes = namesakes.entry(class.uuid).or_default();
        let belongs = |&place: &usize| {
            let other = traces[place].linked.class();
            given || other.includes(class) || class.includes(other)
        };
        match namesakes.iter().copied().find(belongs).map(|place| &mut traces[place]) {
            Some(parts) => {
                parts.found.push(found);
                if !parts.linked.class().includes(class) {
                    (parts.linked, parts.metadata) = (linked, path);
                }
            }
            None => {
                if given || class.uuid.is_some() {
                    namesakes.push(traces.len());
                }
                traces.push(Parts { linked, metadata: path, found: vec![found] });
            }
        }
    }
    for parts in traces {
        let path = parts.found[0].path.clone();
        let opened = open(parts, settings, opening);
        opening.add(&path, opened);
    }
}

fn open(
    Parts { linked, metadata, found }: Parts<'_>,
    settings: &ReadSettings,
    opening: &mut Opening,
) -> Result<Source> {
    let class = linked.class();
    let mut info = TraceInfo {
        path: found[0].path.clone(),
        format: class.dialect.name(),
        version: class.dialect.version().into(),
        metadata: Some(metadata),
        uuid: class.uuid,
        env: class.env.clone(),
        ..TraceInfo::default()
    };
    let relative = found[0].relative.to_string_lossy();
    info.name = [info.env_text("hostname").unwrap_or(""), &relative].join("/").trim_matches('/').into();
    let info = Arc::new(info);
    let schema = Arc::new(Schema::new(linked, &info, &opening.catalog, settings.key));
    for event in schema.linked.class().streams.iter().flat_map(|stream| &stream.events) {
        if let Some(why) = event.unknown() {
            let reason = format!("events of id {} cannot be decoded: {why}", event.id);
            opening.notes.push(Note::warning(&info.path, reason));
        }
    }

    let mut streams: BTreeMap<StreamKey, Vec<(String, Share)>> = BTreeMap::new();
    let mut place = 0;
    for (name, input) in stream_files(&found, &schema, settings, opening)? {
        for share in shares(&schema, &input, opening) {
            let first = share.first.as_ref();
            let id = first.and_then(|packet| packet.stream_id);
            let key = StreamKey {
                class_id: schema.streams.get(first.map_or(0, |packet| packet.stream)).map_or(0, |plan| plan.id),
                id: id.unwrap_or(place),
                apart: if id.is_some() && first.is_some_and(|packet| packet.begin.is_some()) { 0 } else { place + 1 },
            };
            streams.entry(key).or_default().push((format!("{name}{}", share.suffix), share));
            place += 1;
        }
    }
    let firsts = streams.values().flatten().filter_map(|(_, share)| share.first.as_ref());
    check_key(&schema, firsts.filter(|packet| packet.packed), &info.path)?;
    if !opening.growing {
        opening.notes.extend(found.iter().flat_map(|found| index::missing(&found.path)));
    }
    // The folder may be reached by other paths from one round to the next.
    let home = info.metadata.as_ref().filter(|_| opening.growing && info.uuid.is_none());
    let home = home.and_then(|path| path.canonicalize().ok());
    let decoders = Arc::new(DecoderCache::new(&schema));
    let streams = streams.into_iter().map(|(key, mut shares)| {
        shares.sort_by_key(|(_, share)| share.file.begin);
        let (name, earliest) = &shares[0];
        let class = earliest.first.as_ref().map_or(0, |packet| packet.stream);
        let path = earliest.file.input.path();
        let own_name = path.file_name().filter(|_| key.apart != 0);
        let identity = FixedState::default().hash_one((info.uuid, &home, own_name));
        let info = Arc::new(StreamInfo {
            name: name.clone(),
            path: path.to_owned(),
            trace: info.clone(),
            clock: schema.streams.get(class).and_then(|plan| plan.clock.clone()),
            group: key.class_id,
            size: shares.iter().map(|(_, share)| share.file.size()).sum(),
        });
        let files = shares.into_iter().map(|(_, share)| share.file).collect();
        Arc::new(DataStream { info, schema: schema.clone(), decoders: decoders.clone(), class, identity, files })
            as Arc<dyn Stream>
    });
    let classes = schema.streams.iter().flat_map(|plan| plan.classes.iter().copied()).collect();
    Ok(Source { streams: streams.collect(), info, classes: Some(classes) })
}

/// The byte order of the magic number that starts `head`, if one does.
pub fn order_of_magic(head: &[u8]) -> Option<ByteOrder> {
    let is_magic = |order: &ByteOrder| head.len() >= 4 && order.read::<4>(head, 0) == u64::from(PACKET_MAGIC);
    [ByteOrder::Little, ByteOrder::Big].into_iter().find(is_magic)
}

/// The byte order of the packets in a stream file, or in a folder's files.
fn order_of_streams(path: &Path) -> Option<ByteOrder> {
    let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files = entries.chain([path.to_owned()]).filter(|file| file.is_file());
    files.find_map(|file| {
        // The first packets may be damaged.
        let head = Input::open(&file).ok()?.bytes(0, 1 << 20).ok()?;
        head.windows(4).find_map(order_of_magic)
    })
}

/// The stream files of a trace's folders, each with a readable name.
fn stream_files(
    found: &[&Found],
    schema: &Arc<Schema>,
    settings: &ReadSettings,
    opening: &mut Opening,
) -> Result<Vec<(String, Arc<Input>)>> {
    let mut files = Vec::new();
    for Found { path: folder, relative } in found {
        if folder.is_file() {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into();
            files.push((name, Input::open(folder).map_err(|error| Error::file(folder, error))?));
            continue;
        }
        let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = entries.map_err(|error: std::io::Error| Error::file(folder, error))?;
        names.sort();
        for name in names.iter().filter(|name| *name != "metadata" && !name.as_encoded_bytes().starts_with(b".")) {
            let path = folder.join(name);
            if path.metadata().is_ok_and(|about| !about.is_file()) || settings.metadata.as_ref() == Some(&path) {
                continue;
            }
            match Input::open(&path).and_then(|input| Ok((is_stray(schema, &input)?, input))) {
                Ok((_, input)) if input.size() == 0 => {}
                Ok((true, _)) => opening.notes.push(Note::quirk(&path, "this is no stream file, and is ignored")),
                Ok((false, input)) => files.push((relative.join(name).to_string_lossy().into(), input)),
                Err(error) => opening.notes.push(Note::unreadable(&path, 0, 0, &error)),
            }
        }
    }
    Ok(files)
}

fn is_stray(schema: &Arc<Schema>, input: &Arc<Input>) -> std::io::Result<bool> {
    let has_magic = schema.header_widths.has(Register::Magic);
    if has_magic && HeadParser::new(schema, input).parse(0).is_ok() {
        return Ok(input.path().as_os_str().as_encoded_bytes().ends_with(b"~"));
    }
    let name = input.path().file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    if ["metadata", "readme", "xray-log."].iter().any(|start| name.starts_with(start)) || name.ends_with(['~', '#']) {
        return Ok(true);
    }
    let head = input.bytes(0, 4096)?;
    let is_prose = is_text(&head) && head.len() >= 8 && head.contains(&b'\n');
    // A capture from a serial port is often called `.log`, and may start with a banner.
    let is_known = STRAY_EXTENSIONS.contains(&extension) && (is_text(&head) || !matches!(extension, "log" | "txt"));
    Ok((is_known || is_prose || head.starts_with(b"\x7fELF"))
        && !(has_magic && first_packets(schema, input).next().is_some() && is_prose))
}

/// Refuses a trace whose encrypted packets cannot be read at all, rather than report each as damage.
fn check_key<'a>(schema: &Arc<Schema>, firsts: impl Iterator<Item = &'a Packet>, path: &Path) -> Result<()> {
    let packets = firsts.take(4).flat_map(|first| first_packets(schema, &first.input).take(4));
    let mut refusal = None;
    for packet in packets.filter(|packet| packet.encrypted) {
        match packed::unpack(schema, &packet) {
            Err(Failure::NoKey) => {
                return Err(Error::file(path, "the trace is encrypted").advise("Give its key with --key-file FILE."));
            }
            Err(Failure::Tag) => {
                refusal = Some(Error::file(path, "the key is wrong: no packet's authentication tag matches"))
            }
            Err(_) => {}
            Ok(_) => return Ok(()),
        }
    }
    refusal.map_or(Ok(()), |error| Err(error.advise("Check the file given with --key-file.")))
}
