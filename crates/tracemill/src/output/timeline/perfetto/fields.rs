//! The numbers of fields, as Perfetto's `.proto` files give them.

pub mod trace {
    pub const PACKET: u32 = 1;
}
pub mod packet {
    pub const FTRACE: u32 = 1;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED: u32 = 12;
    pub const FLAGS: u32 = 13;
    pub const TRACK: u32 = 60;
}
pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;
}
pub mod event {
    pub const ANNOTATION: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_ID: u32 = 10;
    pub const TRACK: u32 = 11;
    pub const NAME: u32 = 23;
    pub const VALUE: u32 = 44;
    pub const FLOW: u32 = 47;
    pub const ENDING_FLOW: u32 = 48;
    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}
pub mod annotation {
    pub const NAME_ID: u32 = 1;
    pub const BOOL: u32 = 2;
    pub const UNSIGNED: u32 = 3;
    pub const SIGNED: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const STRING: u32 = 6;
    pub const MEMBER: u32 = 11;
    pub const ELEMENT: u32 = 12;
    pub const STRING_ID: u32 = 17;
}
pub mod interned {
    pub const EVENT_NAME: u32 = 2;
    pub const ANNOTATION_NAME: u32 = 3;
    pub const ANNOTATION_STRING: u32 = 29;
}
pub mod ftrace {
    pub const CPU: u32 = 1;
    pub const EVENT: u32 = 2;
    pub const TIMESTAMP: u32 = 1;
    pub const PID: u32 = 2;
    pub const SWITCH: u32 = 4;
    pub const FLAGS: u32 = 5;
    pub const WAKING: u32 = 20;
}
pub mod switch {
    pub const PREVIOUS_NAME: u32 = 1;
    pub const PREVIOUS_PID: u32 = 2;
    pub const PREVIOUS_STATE: u32 = 4;
    pub const NEXT_NAME: u32 = 5;
    pub const NEXT_PID: u32 = 6;
}
pub mod waking {
    pub const NAME: u32 = 1;
    pub const PID: u32 = 2;
}
