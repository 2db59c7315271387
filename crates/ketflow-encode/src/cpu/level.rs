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
    /// Whether the kernels were compiled for the level. `KETFLOW_BUILD_SIMD` names the only one to
    /// compile, which makes a developer's build several times as fast.
    pub(super) const fn is_built(self) -> bool {
        let Some(only) = option_env!("KETFLOW_BUILD_SIMD") else { return true };
        match only.as_bytes() {
            b"" => true,
            b"avx512" => matches!(self, Self::Avx512),
            b"avx2" => matches!(self, Self::Avx2),
            b"neon" => matches!(self, Self::Neon),
            b"portable" => matches!(self, Self::Portable),
            _ => panic!("KETFLOW_BUILD_SIMD must be avx512, avx2, neon or portable"),
        }
    }

    /// Whether this processor has the level.
    pub fn is_available(self) -> bool {
        match self {
            _ if !self.is_built() => false,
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
        let current = SimdLevel::current();
        let found = fearless_simd::Level::new();
        match current {
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx512
                if const { SimdLevel::Avx512.is_built() }
                    && let Some($simd) = found.as_avx512() =>
            {
                $call
            }
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx2
                if const { SimdLevel::Avx2.is_built() }
                    && let Some($simd) = found.as_avx2() =>
            {
                $call
            }
            #[cfg(target_arch = "aarch64")]
            SimdLevel::Neon
                if const { SimdLevel::Neon.is_built() }
                    && let Some($simd) = found.as_neon() =>
            {
                $call
            }
            _ if const { SimdLevel::Portable.is_built() } => {
                let $simd = fearless_simd::Fallback::new();
                $call
            }
            _ => panic!("this processor lacks the level that KETFLOW_BUILD_SIMD named"),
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
