//! UUIDs as metadata spells them.

pub fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    uuid::Uuid::try_parse(text).ok().filter(|_| text.len() == 36).map(uuid::Uuid::into_bytes)
}

pub fn uuid_text(bytes: [u8; 16]) -> String {
    uuid::Uuid::from_bytes(bytes).to_string()
}
