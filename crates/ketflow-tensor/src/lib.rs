//! Tensors whose element type is a run-time tag over bytes.
//!
//! ```
//! use ketflow_tensor::{Layout, Tensor};
//!
//! let image = Tensor::from_slice(&[1u8, 2, 3, 4, 5, 6], &[1, 3, 1, 2])?;
//! let layout: Layout = "NCHW->NHWC".parse()?;
//! let pixels = layout.apply(&image.view())?.to_tensor()?;
//! assert_eq!(pixels.shape(), [1, 1, 2, 3]);
//! assert_eq!(pixels.values::<u8>(), Some(&[1, 3, 5, 2, 4, 6][..]));
//! # Ok::<(), ketflow_runtime::Error>(())
//! ```

mod buffer;
mod dtype;
mod gather;
mod layout;
mod levels;
mod promote;
mod sparse;
mod tensor;
mod transpose;
mod view;

pub use buffer::Buffer;
pub use dtype::{Bool, DType, Element};
pub use half::slice::HalfFloatSliceExt;
pub use half::{bf16, f16};
pub use layout::Layout;
pub use levels::{Level, LevelFormat, LevelIndex, LevelSpec, LevelTensors, Levels, Share};
pub use num_complex::{Complex, Complex32, Complex64};
pub use sparse::{Csr, Indices, SparseTensor, take_compressed_rows};
pub use tensor::{MAX_RANK, Tensor, element_count};
pub use transpose::interleave;
pub use view::{Lender, Strided, TensorView};
