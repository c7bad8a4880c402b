//! What the parsers' tests share, and the tests of the text's wrapping.

use std::path::Path;

use tracemill_core::{Note, NoteKind};

use crate::compile::links::Linked;
use crate::compile::metadata_file;
use crate::metadata::model::{EventRecordClass, Field, Root};

/// Parses the content of a metadata file, and gives the notes too.
pub fn read(bytes: impl AsRef<[u8]>) -> Result<(Linked, Vec<Note>), String> {
    let path = Path::new("metadata");
    let mut notes = Vec::new();
    let linked = super::text::unwrap(path, bytes.as_ref(), &mut notes)
        .and_then(|text| metadata_file::parse(path, &text, &mut notes));
    linked.map(|linked| (linked, notes)).map_err(|error| error.to_string())
}

/// Parses metadata that deserves no note.
#[track_caller]
pub fn sound(bytes: impl AsRef<[u8]>) -> Linked {
    let (linked, notes) = read(bytes).unwrap();
    assert_eq!(notes, []);
    linked
}

/// Why metadata is refused.
#[track_caller]
pub fn refusal(bytes: impl AsRef<[u8]>) -> String {
    read(bytes).err().expect("the metadata is refused")
}

pub fn first_event(linked: &Linked) -> &EventRecordClass {
    &linked.class().streams[0].events[0]
}

/// The first event's payload member at `index`.
pub fn member(linked: &Linked, index: usize) -> &Field {
    &first_event(linked).payload.as_ref().unwrap().parts()[index].field
}

/// The first event's payload as `info` shows it.
pub fn payload(linked: &Linked) -> String {
    let members = linked.lower_root(&first_event(linked).payload, Root::Payload).unwrap_or_default();
    members.iter().map(|member| format!("{}: {}", member.name, member.ty)).collect::<Vec<_>>().join(", ")
}

const TRACE: &str = "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; }; event { name = \"größe\"; };";

#[test]
fn a_stray_byte_in_a_comment_changes_nothing() {
    let linked = sound([TRACE.as_bytes(), b"/* \xA9 ACME */"].concat());
    assert_eq!(first_event(&linked).name.as_deref(), Some("größe"));
}

#[test]
fn a_stray_byte_in_a_name_is_pointed_out() {
    let (linked, notes) = read([TRACE.as_bytes(), b"\nevent { id = 1; name = \"caf\xE9\"; };"].concat()).unwrap();
    assert_eq!(linked.class().streams[0].events[1].name.as_deref(), Some("caf\u{FFFD}"));
    assert_eq!(notes[0].kind, NoteKind::Warning);
    assert!(notes[0].reason.starts_with("line 2, column 24: a byte that is not UTF-8"));
}

#[cfg(feature = "codecs")]
#[test]
fn a_byte_order_mark_is_followed() {
    let marked = format!("\u{FEFF}{TRACE}");
    let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [little, big, marked.into_bytes()] {
        let (linked, notes) = read(bytes).unwrap();
        assert_eq!(first_event(&linked).name.as_deref(), Some("größe"));
        assert_eq!(notes.iter().map(|note| note.kind).collect::<Vec<_>>(), [NoteKind::Quirk]);
    }
}

#[test]
fn packets_may_split_a_character() {
    let packet = |text: &[u8]| {
        let content_bits = 8 * (37 + text.len() as u32);
        let sizes = [content_bits.to_be_bytes(), (content_bits + 24).to_be_bytes()].concat();
        [&0x75D1_1D57_u32.to_be_bytes()[..], &[0; 20], &sizes, &[0, 0, 0, 1, 8], text, &[0; 3]].concat()
    };
    let text = TRACE.replace("le;", "be;");
    let (first, second) = text.as_bytes().split_at(text.find('ö').unwrap() + 1);
    assert_eq!(first_event(&sound([packet(first), packet(second)].concat())).name.as_deref(), Some("größe"));
}
