//! Choosing the instruction set at run time.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::Level;
use ketflow_runtime::{Error, Result};

ketflow_runtime::choice! {
    /// An instruction set that the kernels are compiled for.
    SimdLevel for "the SIMD level" {
        /// x86-64 from Ice Lake and Zen 4 on.
        Avx512 = "avx512",
        /// x86-64 with AVX2 and FMA.
        Avx2 = "avx2",
        /// 64-bit Arm.
        Neon = "neon",
        /// Any processor.
        Portable = "portable",
    }
}

/// The position in [`SimdLevel::ALL`] of the best level that may be used.
static CEILING: AtomicUsize = AtomicUsize::new(0);

impl SimdLevel {
    /// Whether this processor has the level.
    pub fn is_available(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Level::new().as_avx512().is_some(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Level::new().as_avx2().is_some(),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => Level::new().as_neon().is_some(),
            other => other == Self::Portable,
        }
    }

    /// The level in use: the best available, unless another was [selected](Self::select).
    pub fn current() -> Self {
        let mut allowed = Self::ALL[CEILING.load(Relaxed)..].iter().copied();
        allowed.find(|level| level.is_available()).unwrap_or(Self::Portable)
    }

    /// Uses this level in the whole process, to test or time it.
    pub fn select(self) -> Result<()> {
        if !self.is_available() {
            return Err(Error::Device(format!("this processor has no {self}")));
        }
        CEILING.store(self as usize, Relaxed);
        Ok(())
    }
}

/// Calls a `#[simd]` function with the token of the current level.
macro_rules! dispatch {
    ($simd:ident => $call:expr) => {{
        use $crate::cpu::SimdLevel;
        let (current, found) = (SimdLevel::current(), fearless_simd::Level::new());
        match current {
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx512 if let Some($simd) = found.as_avx512() => $call,
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx2 if let Some($simd) = found.as_avx2() => $call,
            #[cfg(target_arch = "aarch64")]
            SimdLevel::Neon if let Some($simd) = found.as_neon() => $call,
            _ => {
                let $simd = fearless_simd::Fallback::new();
                $call
            }
        }
    }};
}
pub(super) use dispatch;

/// Evaluates an expression with a type that is the real numbers of a precision.
macro_rules! in_precision {
    ($precision:expr, $real:ident => $body:expr) => {
        match $precision {
            $crate::Precision::Complex64 => {
                type $real = f32;
                $body
            }
            $crate::Precision::Complex128 => {
                type $real = f64;
                $body
            }
        }
    };
}
pub(super) use in_precision;
