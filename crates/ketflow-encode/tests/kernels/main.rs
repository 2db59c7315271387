//! Lowering and the CPU's kernels against a slow twin, at every SIMD level.

mod harness;
mod named;
mod twin;
