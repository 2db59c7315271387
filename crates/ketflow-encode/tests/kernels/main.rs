//! Lowering and the CPU's kernels against a slow twin, at every SIMD level.

mod circuits;
mod harness;
mod named;
mod random_circuit;
mod twin;
