//! The CUDA device: the four recipes as kernels that NVRTC compiles on first use.
//!
//! Neither building nor loading this crate needs CUDA. Which kernels run, and on what, is plain
//! data from `plan`; only `driver`, `compiler` and `blas` call into NVIDIA's libraries.

#[allow(unsafe_code)]
mod blas;
mod card;
#[allow(unsafe_code)]
mod compiler;
#[allow(unsafe_code)]
mod driver;
mod gram;
mod job;
mod plan;
mod tensor;

pub use compiler::compile_all;
pub use driver::device_count;
pub use gram::CudaGram;
pub use job::{Finished, Job};
pub use tensor::CudaTensor;
