//! Compiling a loop over places so that it becomes vector code.

/// Evaluates an expression that is compiled once for each usual rank, and [`vectorised`].
///
/// The first name is a variable that holds the rank. The expression is the body of a closure.
macro_rules! with_rank {
    ($rank:ident => $body:expr) => {
        with_rank!(@match $rank, $body, 1, 2, 3, 4)
    };
    (@match $rank:ident, $body:expr, $($usual:literal),+) => {
        match $rank {
            $($usual => $crate::sparse::ranks::vectorised(
                #[inline(always)]
                || {
                    let $rank: usize = $usual;
                    $body
                },
            ),)+
            _ => $body,
        }
    };
}
pub(super) use with_rank;

/// Calls `work`, which must be inlined, with the processor's widest vectors.
///
/// Those that every x86-64 has cannot even compare int64.
#[inline(always)]
pub(super) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        use fearless_simd::{Level, Simd};
        if let Some(simd) = Level::new().as_avx512() {
            return simd.vectorize(work);
        }
        if let Some(simd) = Level::new().as_avx2() {
            return simd.vectorize(work);
        }
    }
    work()
}
