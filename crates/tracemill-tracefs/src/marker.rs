//! The texts that programs write to `trace_marker` to begin and end spans, as Android's atrace defined them.

/// The name is a part of the text.
#[derive(Debug, PartialEq)]
pub enum Marker<'a> {
    /// `B|PID|NAME`
    Begin(&'a [u8]),
    /// `E`, `E|PID` or `E|PID|NAME`, which ends the thread's innermost span.
    End(&'a [u8]),
    /// `S|PID|NAME|COOKIE`
    Start(&'a [u8], Key),
    /// `F|PID|NAME|COOKIE`, from any thread of the process.
    Finish(&'a [u8], Key),
}

/// What tells apart the spans of one name that are not a thread's.
#[derive(Debug, PartialEq)]
pub struct Key {
    pub pid: u32,
    pub cookie: i64,
}

impl<'a> Marker<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let mut parts = text.trim_ascii_end().splitn(3, |&byte| byte == b'|');
        let letter = parts.next()?;
        let pid = match parts.next().unwrap_or_default() {
            [] => 0,
            digits => str::from_utf8(digits).ok()?.parse().ok()?,
        };
        let rest = parts.next();
        let with_cookie = || {
            let mut parts = rest?.rsplitn(2, |&byte| byte == b'|');
            let cookie = str::from_utf8(parts.next()?).ok()?.parse().ok()?;
            Some((parts.next()?, Key { pid, cookie }))
        };
        match letter {
            b"B" => rest.map(Self::Begin),
            b"E" => Some(Self::End(rest.unwrap_or_default())),
            b"S" => with_cookie().map(|(name, key)| Self::Start(name, key)),
            b"F" => with_cookie().map(|(name, key)| Self::Finish(name, key)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Key;
    use super::Marker::{self, *};

    #[test]
    fn only_atraces_forms_are_markers() {
        for (text, want) in [
            ("B|12|draw|frame\n", Some(Begin(b"draw|frame"))),
            ("E\n", Some(End(b""))),
            ("E|12|draw", Some(End(b"draw"))),
            ("S|12|a|b|-7", Some(Start(b"a|b", Key { pid: 12, cookie: -7 }))),
            ("F|12|a|7", Some(Finish(b"a", Key { pid: 12, cookie: 7 }))),
            ("F|12|a", None),
            ("B|x|draw", None),
            ("End of it", None),
        ] {
            assert_eq!(Marker::parse(text.as_bytes()), want, "{text}");
        }
    }
}
