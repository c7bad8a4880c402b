//! The names of system calls, by their numbers.

/// `machine` is as `uname` gives it.
pub fn call_name(machine: &str, number: u64) -> Option<&'static str> {
    let number = usize::try_from(number).ok()?;
    Some(match machine {
        "x86_64" => syscalls::x86_64::Sysno::new(number)?.name(),
        "aarch64" => syscalls::aarch64::Sysno::new(number)?.name(),
        "riscv64" => syscalls::riscv64::Sysno::new(number)?.name(),
        "i386" | "i586" | "i686" => syscalls::x86::Sysno::new(number)?.name(),
        _ if machine.starts_with("armv") => syscalls::arm::Sysno::new(number)?.name(),
        _ => return None,
    })
}
