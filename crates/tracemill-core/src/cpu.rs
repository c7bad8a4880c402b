//! What hot loops ask of an x86-64 processor: its vector and bit instructions, where they exist, and prefetching.
#![allow(unsafe_code)]

/// Proof that the processor has AVX2.
#[derive(Clone, Copy)]
pub struct Avx2(());

/// Calls `work`, which is compiled twice: as it is, and for AVX2. Mark it `#[inline(always)]`.
///
/// Setting `TRACEMILL_PORTABLE` in the environment forces the portable form.
#[inline(always)]
pub fn accelerated<T>(work: impl FnOnce(Option<Avx2>) -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
        fn with_avx2<T>(work: impl FnOnce(Option<Avx2>) -> T) -> T {
            work(Some(Avx2(())))
        }
        static HAS_AVX2: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            use std::arch::is_x86_feature_detected as has;
            has!("avx2")
                && has!("bmi1")
                && has!("bmi2")
                && has!("lzcnt")
                && std::env::var_os("TRACEMILL_PORTABLE").is_none()
        });
        if *HAS_AVX2 {
            // SAFETY: every feature that `with_avx2` enables was just detected.
            return unsafe { with_avx2(work) };
        }
    }
    work(None)
}

/// Has the processor load the memory that lies a few cache lines past `place`, whatever that is.
#[inline(always)]
pub fn prefetch_after<T>(place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, which neither faults nor shows what is at the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(place.cast::<i8>().wrapping_add(256));
    }
    let _ = place;
}
