//! How events open and close spans, in terms that need no knowledge of their format.

/// What an event does to the spans of its thread or CPU.
#[derive(Debug, Clone, PartialEq)]
pub enum Pairing {
    Open(Lane, SpanName),
    /// Closes the innermost open span of that name.
    Close(Lane, SpanName),
    /// Closes whatever is open in the lane, then opens the named span, if any.
    Switch(Lane, Option<SpanName>),
    /// Records, for the event's process, that the integer field `key` stands for `name` in `table`.
    Define {
        table: &'static str,
        key: &'static str,
        name: SpanName,
    },
}

/// A stack of spans. Spans nest within a lane, and lanes are independent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lane {
    /// The thread's call stack.
    Thread,
    /// A further, titled lane of the thread; one for each value of the integer field, if one is named.
    Aside(&'static str, Option<&'static str>),
    /// A titled lane of the CPU.
    Cpu(&'static str),
}

#[derive(Debug, Clone, PartialEq)]
pub enum SpanName {
    Fixed(String),
    /// A prefix, then a field's value.
    Field(&'static str, &'static str),
    /// What the integer field `key` was defined to stand for in `table`; failing that, the table's name and the value.
    Lookup {
        table: &'static str,
        key: &'static str,
    },
}
