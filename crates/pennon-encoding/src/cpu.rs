//! Chooses at run time between the vector instructions that the build may assume and wider ones.

/// Evaluates an expression with AVX2 where the processor has it.
///
/// The expression is compiled twice, as a closure. Only what is inlined into it gains.
#[doc(hidden)]
#[macro_export]
macro_rules! vectorized {
    ($work:expr) => {
        $crate::with_wide_vectors(
            #[inline(always)]
            || $work,
        )
    };
}

#[doc(hidden)]
#[inline(always)]
pub fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor was just found to have AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}
