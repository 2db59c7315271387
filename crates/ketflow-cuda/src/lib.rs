//! The CUDA backend: each stage as kernels that NVRTC compiles on first use.
//!
//! Neither building nor loading this crate needs CUDA. Only `driver`, `nvrtc`, `blas` and `nvtx`
//! call into NVIDIA's libraries.

mod arguments;
mod backend;
#[allow(unsafe_code)]
mod blas;
mod cache;
mod compiler;
#[allow(unsafe_code)]
mod driver;
mod enqueue;
mod gpu;
mod gram;
#[allow(unsafe_code)]
mod libraries;
#[allow(unsafe_code)]
mod nvrtc;
#[allow(unsafe_code)]
mod nvtx;
mod program;
mod queue;
mod stages;
mod tables;
mod tensor;

pub use backend::Cuda;
pub use compiler::compile_all;
pub use driver::Stream;
pub use enqueue::{CudaCall, CudaGradients, CudaProgram};
pub use gpu::{empty_cache, usable_gpus};
pub use gram::Destination;
pub use libraries::add_wheel_folder;
pub use nvtx::Profiler;
pub use program::Direction;
pub use tensor::CudaTensor;
