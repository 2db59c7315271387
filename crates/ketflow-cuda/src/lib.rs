//! The CUDA backend: each stage as kernels that NVRTC compiles on first use.
//!
//! Neither building nor loading this crate needs CUDA. Only `driver`, `compiler` and `blas` call
//! into NVIDIA's libraries.

mod arguments;
mod backend;
#[allow(unsafe_code)]
mod blas;
#[allow(unsafe_code)]
mod compiler;
#[allow(unsafe_code)]
mod driver;
mod gpu;
mod gram;
mod queue;
mod stages;
mod tensor;

pub use backend::Cuda;
pub use compiler::compile_all;
pub use driver::{Stream, device_count};
pub use tensor::CudaTensor;
