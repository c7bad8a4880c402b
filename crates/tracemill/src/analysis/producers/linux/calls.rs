//! What system calls work on, and how they open and close descriptors.

use tracemill_core::{EventClass, Locator};

use super::call_names::call_name;
use super::spans::{CallHalf, CallName, call_half};
use crate::analysis::activity::{Call, Calling, DumpedOwner, Effect, Entry};
use crate::analysis::meaning::{Class, integer, payload, short_name};
use crate::analysis::names::Names;
use crate::engine::field::Access;

/// The names that LTTng and perf give a call's descriptor. Beside a path, `dfd` is the folder that it starts from.
const DESCRIPTORS: [&str; 7] = ["fd", "fildes", "oldfd", "epfd", "out_fd", "fd_in", "dfd"];
/// Where arguments have no names, these calls are known to have a descriptor first.
const TAKE_DESCRIPTORS: &str = "accept accept4 close close_range connect dup dup2 dup3 epoll_pwait epoll_pwait2 epoll_wait \
    fallocate fcntl fcntl64 fdatasync flock fstat fsync ftruncate getdents64 io_uring_enter ioctl lseek pread64 preadv \
    preadv2 pwrite64 pwritev pwritev2 read readv recvfrom recvmmsg recvmsg sendfile sendmmsg sendmsg sendto splice \
    sync_file_range syncfs write writev";

pub fn call_activity(about: &mut Class<'_>) -> Option<Calling> {
    let class = about.class;
    let field = |name: &str| integer(class, &[name]);
    match short_name(&class.name) {
        "sched_process_fork" => Some(Calling::Fork { child: integer(class, &["child_tid", "child_pid"])? }),
        "lttng_statedump_process_state" => {
            Some(Calling::HasTable { tid: field("tid")?, table: field("file_table_address")? })
        }
        "lttng_statedump_file_descriptor" => Some(Calling::IsOpen {
            owner: field("file_table_address").map(DumpedOwner::Table).or(field("pid").map(DumpedOwner::Process))?,
            descriptor: field("fd")?,
            path: payload(class, "filename")?,
            flags: field("flags"),
        }),
        _ => Some(match call_half(about)? {
            CallHalf { opens: false, .. } => {
                let pair = payload(class, "fildes").or_else(|| payload(class, "socket"));
                Calling::Exit { result: field("ret"), pair }
            }
            // These return at once, and have no exit.
            CallHalf { name: CallName::Given("rt_sigreturn" | "sigreturn"), .. } => {
                Calling::Exit { result: None, pair: None }
            }
            CallHalf { name: CallName::Given(name), .. } if name != "unknown" => {
                Calling::Entry(Entry::Named(Box::new(named_call(name, class, about.names))))
            }
            _ => Calling::Entry(numbered_entry(class)?),
        }),
    }
}

fn named_call(name: &str, class: &EventClass, names: &mut Names) -> Call {
    let argument = |names: &[&str]| Some(Access::Field { locator: integer(class, names)?, rest: Vec::new() });
    // perf has only a path's address.
    let path =
        ["filename", "pathname"].into_iter().find_map(|name| payload(class, name).filter(|path| !path.is_integer()));
    let is_folder_alone = path.is_none() && integer(class, &["dfd"]).is_some();
    Call {
        name: names.label(name),
        descriptor: argument(&DESCRIPTORS).filter(|_| !is_folder_alone),
        path,
        flags: integer(class, &["flags", "type"]),
        effect: effect(name, argument(&["cmd", "max_fd"]), names),
    }
}

/// LTTng has such an entry for calls that are newer than it, and does not say which machine it is from.
fn numbered_entry(class: &EventClass) -> Option<Entry> {
    let machine = class.trace.env_text("machine").unwrap_or_default().to_owned();
    let arguments: Option<Locator> = payload(class, "args");
    let describe = move |number: u64, names: &mut Names| {
        let argument = |index: u8| Some(Access::Field { locator: arguments.clone()?, rest: vec![index.to_string()] });
        let Some(name) = call_name(&machine, number) else {
            let name = names.label(&format!("system call {}", number as i64));
            return Call { name, descriptor: None, path: None, flags: None, effect: Effect::None };
        };
        let descriptor = argument(0).filter(|_| TAKE_DESCRIPTORS.split_whitespace().any(|known| known == name));
        Call { name: names.label(name), descriptor, path: None, flags: None, effect: effect(name, argument(1), names) }
    };
    Some(Entry::Numbered { number: integer(class, &["id"])?, describe: Box::new(describe) })
}

fn effect(call: &str, second_argument: Option<Access>, names: &mut Names) -> Effect {
    let made = match call {
        "open" | "openat" | "openat2" | "creat" => return Effect::Opens,
        "dup" | "dup2" | "dup3" => return Effect::Duplicates { command: None },
        "fcntl" | "fcntl64" if second_argument.is_some() => return Effect::Duplicates { command: second_argument },
        "close" => return Effect::Closes { last: None },
        "close_range" => return Effect::Closes { last: second_argument },
        "pipe" | "pipe2" => return Effect::MakesPair(names.label("pipe")),
        "socketpair" => return Effect::MakesPair(names.label("socket")),
        "socket" | "accept" | "accept4" => "socket",
        "epoll_create" | "epoll_create1" => "[eventpoll]",
        "eventfd" | "eventfd2" => "[eventfd]",
        "timerfd_create" => "[timerfd]",
        "signalfd" | "signalfd4" => "[signalfd]",
        "inotify_init" | "inotify_init1" => "[inotify]",
        "memfd_create" => "[memfd]",
        "pidfd_open" => "[pidfd]",
        "io_uring_setup" => "[io_uring]",
        _ => return Effect::None,
    };
    Effect::Makes(names.label(made))
}
