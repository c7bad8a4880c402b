//! The member `debug_info`, as each format spells it.

use tracemill_symbols::babeltrace::Description;

use super::cell::double_quotes;
use super::options::{PrintFormat, PrintOptions};
use super::out::Out;
use super::text::Style;
use crate::analysis::symbols::debug_info::MEMBER;

/// All that follows the common context's last member.
pub fn spell(description: &Description, options: &PrintOptions, style: &Style) -> Vec<u8> {
    let texts = [("bin", &description.bin), ("func", &description.func), ("src", &description.src)];
    let mut out = Out::default();
    if options.format == PrintFormat::Text {
        let name = |name| style.member_label(name, options.context_names);
        out.display(format_args!(", {}{{", name(MEMBER)));
        for ((member, text), separator) in texts.into_iter().zip([" ", ", ", ", "]) {
            out.display(format_args!("{separator}{}", name(member)));
            style.write_text(&mut out, text);
        }
        out.bytes(b" }");
    } else {
        out.display(format_args!("\"{MEMBER}\":"));
        for ((member, text), separator) in texts.into_iter().zip(["{", ",", ","]) {
            out.display(format_args!("{separator}\"{member}\":"));
            out.json_string(text.as_bytes());
        }
        out.bytes(b"}");
    }
    if options.format == PrintFormat::Csv {
        double_quotes(&mut out, 0);
    }
    out.as_bytes().into()
}
