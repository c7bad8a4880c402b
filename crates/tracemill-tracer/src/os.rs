//! The calls of the C library that the standard library lacks. All but those that register a hook may be made from a
//! signal handler.
//!
//! Safety argument. Each is a plain call with pointers to locals of the right size, or to functions that last as long
//! as the process: the shared library is linked so that it is never unloaded.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use crate::packet::ThreadName;

/// While it lasts, the thread takes no signal. Threads that it starts meanwhile never do.
pub struct SignalsBlocked {
    before: libc::sigset_t,
    on_this_thread: PhantomData<*const ()>,
}

/// A function that is called when a thread ends, after the destructors of its thread-local values.
pub struct ThreadExitHook(Option<libc::pthread_key_t>);

impl SignalsBlocked {
    /// Blocks them now.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let mut all = MaybeUninit::zeroed();
        let mut before = MaybeUninit::zeroed();
        // SAFETY: see the module. A set of zeros is valid.
        let before = unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
            before.assume_init()
        };
        Self { before, on_this_thread: PhantomData }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: see the module.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, std::ptr::null_mut()) };
    }
}

impl ThreadExitHook {
    pub fn new(hook: extern "C" fn(*mut c_void)) -> Self {
        let mut key = 0;
        // SAFETY: see the module.
        let status = unsafe { libc::pthread_key_create(&mut key, Some(hook)) };
        Self((status == 0).then_some(key))
    }

    /// Has it called for this thread. Unlike a destructor of the standard library's, that allocates nothing.
    pub fn arm(&self) {
        if let Some(key) = self.0 {
            // SAFETY: the key is never deleted, and its value is never looked at.
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn on_exit(hook: extern "C" fn()) {
    // SAFETY: see the module.
    unsafe { libc::atexit(hook) };
}

pub fn on_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: see the module.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Leaves `errno` as it was, for the code that the event interrupts, and lets no cancellation unwind the tracer.
pub fn unnoticed<T>(work: impl FnOnce() -> T) -> T {
    const CANCEL_DISABLE: c_int = if cfg!(target_vendor = "apple") { 0 } else { 1 };
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
    }
    #[cfg(not(any(target_vendor = "apple", target_os = "freebsd")))]
    use libc::__errno_location as errno;
    #[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
    use libc::__error as errno;
    let mut cancel_state = 0;
    // SAFETY: see the module. `errno` is this thread's own.
    let before = unsafe {
        pthread_setcancelstate(CANCEL_DISABLE, &mut cancel_state);
        *errno()
    };
    let result = work();
    // SAFETY: the same.
    unsafe {
        *errno() = before;
        pthread_setcancelstate(cancel_state, &mut cancel_state);
    }
    result
}

/// Writing a file past this length would kill the program.
pub fn longest_file() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: see the module.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur as _
}

/// The kernel's, where it has one.
pub fn thread_id() -> Option<u32> {
    #[cfg(target_os = "linux")]
    return Some(rustix::thread::gettid().as_raw_nonzero().get() as u32);
    #[cfg(not(target_os = "linux"))]
    None
}

pub fn thread_name() -> ThreadName {
    let mut name = ThreadName::default();
    // SAFETY: see the module.
    unsafe { libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len()) };
    name
}

/// Whether the program has more rights than whoever set its environment.
#[cfg(target_os = "linux")]
pub fn is_privileged() -> bool {
    // SAFETY: it takes no pointer.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// The processor's cycle counter, where it is used.
#[inline(always)]
pub fn cycle_counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    #[cfg(target_arch = "x86_64")]
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}
