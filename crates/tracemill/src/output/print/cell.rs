//! Text as a cell of CSV that no spreadsheet takes for a formula.

use tracemill_core::text::printable;

use super::out::{Out, Pen, Put};

/// Text from a trace as a cell.
pub fn cell(text: &str) -> String {
    let mut out = Out::default();
    out.bytes(printable(text).as_bytes());
    make_cell(&mut out, 0);
    String::from_utf8_lossy(out.as_bytes()).into_owned()
}

/// Makes the text from `start` on a cell. One that a spreadsheet would take for a formula gets an apostrophe first.
pub fn make_cell(out: &mut Out, start: usize) {
    let text = &out.as_bytes()[start..];
    let is_formula = text.trim_ascii_start().first().is_some_and(|first| b"=+-@".contains(first));
    if !is_formula && memchr::memchr3(b'"', b',', b';', text).is_none() {
        return;
    }
    let text = text.to_vec();
    out.truncate(start);
    out.put(b"\"'", 1 + usize::from(is_formula));
    write_doubled(out, &text);
    out.byte(b'"');
}

/// Doubles the quotation marks of the text from `start` on.
pub fn double_quotes(out: &mut Out, start: usize) {
    let text = &out.as_bytes()[start..];
    if text.contains(&b'"') {
        let text = text.to_vec();
        out.truncate(start);
        write_doubled(out, &text);
    }
}

fn write_doubled(out: &mut Out, text: &[u8]) {
    for piece in text.chunks(Pen::ROOM / 4) {
        out.with_pen(|pen| piece.iter().for_each(|&byte| pen.put(&[byte, byte], 1 + usize::from(byte == b'"'))));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_starts_a_formula() {
        assert_eq!(super::cell("plain"), "plain");
        assert_eq!(super::cell("=cmd(\"x\")"), r#""'=cmd(""x"")""#);
        assert_eq!(super::cell(&"\"".repeat(5000)), "\"".repeat(10_002));
        assert_eq!(super::cell("\t@a"), "\\x09@a");
    }
}
