//! The words that TSDL keeps for itself.

/// Words that name no field and no type of the user's.
pub(super) const RESERVED: &[&str] = &[
    "align",
    "callsite",
    "clock",
    "enum",
    "env",
    "event",
    "floating_point",
    "integer",
    "stream",
    "string",
    "struct",
    "trace",
    "typealias",
    "typedef",
    "variant",
];

/// Words that name no field, though `typealias` may define them.
const C_TYPES: &[&str] = &[
    "char",
    "const",
    "double",
    "float",
    "int",
    "long",
    "short",
    "signed",
    "unsigned",
    "void",
    "_Bool",
    "_Complex",
    "_Imaginary",
];

pub fn is_keyword(word: &str) -> bool {
    RESERVED.contains(&word) || C_TYPES.contains(&word)
}
