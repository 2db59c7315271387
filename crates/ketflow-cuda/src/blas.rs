//! Inner products of states by cuBLAS, which is loaded on first use.

use std::ptr;

use cudarc::cublas::sys::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER as LOWER;
use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_C, CUBLAS_OP_N as AS_IS, CUBLAS_OP_T};
use cudarc::cublas::sys::{self, cublasStatus_t as Status};
use ketflow_runtime::{Error, Result};
use ketflow_tensor::DType;

use crate::driver::Handle;
use crate::queue::Queue;

fn check(status: Status) -> Result<()> {
    match status {
        Status::CUBLAS_STATUS_SUCCESS => Ok(()),
        Status::CUBLAS_STATUS_ALLOC_FAILED => {
            Err(Error::Memory("the GPU has no memory left for cuBLAS; free some".into()))
        }
        other => Err(Error::Device(format!(
            "cuBLAS failed: {other:?}; a driver before 580 needs ketflow[cu12], not [cu13]"
        ))),
    }
}

/// A handle, which is never destroyed.
pub struct Blas(Handle<sys::cublasContext>);

/// Σ conj(y) x over the first `len` values of each pair of rows, with a row for each row of x.
pub struct InnerProducts {
    /// A float or complex type of 32 or 64 bits a part.
    pub dtype: DType,
    /// The address and the number of the rows.
    pub x: (u64, usize),
    /// None for x again, in which case only the upper triangle is written.
    pub y: Option<(u64, usize)>,
    /// In values.
    pub row_stride: usize,
    pub len: usize,
    pub out: u64,
    /// Whether to add to what is there.
    pub adding: bool,
}

impl Blas {
    pub fn new(_: &Queue) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: the library is loaded before any call into it, and a context is current.
        unsafe {
            if !sys::is_culib_present() {
                return Err(Error::Device(
                    "cuBLAS, which multiplies states on a GPU, is not installed; run pip install \"ketflow[cu13]\" (or [cu12] for a driver before 580), or put libcublas on the library path".into(),
                ));
            }
            check(sys::cublasCreate_v2(&mut handle))?;
        }
        Ok(Self(Handle(handle)))
    }

    /// cuBLAS counts by columns, so to it each state is a column and the result is yᴴ x.
    pub fn queue(&mut self, queue: &Queue, job: &InnerProducts) -> Result<()> {
        let handle = self.0.0;
        let InnerProducts { x: (x, n), y, row_stride, len, out, .. } = *job;
        let [n, k, ld] = [n, len, row_stride].map(|size| size as i64);
        // SAFETY: the handle and the stream are alive.
        check(unsafe { sys::cublasSetStream_v2(handle, queue.stream.0.cast()) })?;
        macro_rules! call {
            ($real:ty, $op:ident, $general:ident, $triangle:ident) => {{
                #[repr(align(16))]
                struct Scalar([$real; 2]);
                let scalars = [Scalar([1.0, 0.0]), Scalar([u8::from(job.adding).into(), 0.0])];
                let [one, kept] = scalars.each_ref().map(|scalar| scalar.0.as_ptr());
                // SAFETY: the only host memory is the two scalars, which are read before it returns.
                unsafe {
                    match y {
                        Some((y, m)) => sys::$general(
                            handle, $op, AS_IS, m as i64, n, k, one.cast(), y as _, ld, x as _, ld,
                            kept.cast(), out as _, m as i64,
                        ),
                        None => sys::$triangle(
                            handle, LOWER, $op, n, k, one, x as _, ld, kept, out as _, n,
                        ),
                    }
                }
            }};
        }
        check(match job.dtype {
            DType::F32 => call!(f32, CUBLAS_OP_T, cublasSgemm_v2_64, cublasSsyrk_v2_64),
            DType::F64 => call!(f64, CUBLAS_OP_T, cublasDgemm_v2_64, cublasDsyrk_v2_64),
            DType::C64 => call!(f32, CUBLAS_OP_C, cublasCgemm_v2_64, cublasCherk_v2_64),
            _ => call!(f64, CUBLAS_OP_C, cublasZgemm_v2_64, cublasZherk_v2_64),
        })
    }
}
