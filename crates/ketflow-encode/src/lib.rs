//! Eleven quantum encodings, lowered to four recipes, and the CPU device that runs them.
//!
//! An [`Encoding`] checks the shape of the rows and becomes a [`Plan`]: plain data that names a
//! [`Recipe`]. A device knows only recipes.
//!
//! ```
//! use ketflow_encode::{Encoding, Invalid, Precision, cpu};
//! use ketflow_tensor::{Complex64, DType, Tensor, TensorView};
//!
//! let rows = TensorView::from_slice(&[3.0, 4.0], &[1, 2])?;
//! let plan = "amplitude".parse::<Encoding>()?.plan(2, DType::F64, None, None)?;
//! let (mut states, mut norms) = (Tensor::for_overwrite(DType::C128, &[1, 2])?, [0.0]);
//! cpu::encode(&plan, &rows, Precision::Complex128, Invalid::Error, states.bytes_mut(), &mut norms)?;
//! assert_eq!(states.values(), Some(&[Complex64::new(0.6, 0.0), Complex64::new(0.8, 0.0)][..]));
//! assert_eq!(norms, [5.0]);
//! # Ok::<(), ketflow_runtime::Error>(())
//! ```

mod angles;
pub mod cpu;
mod encoding;
mod fault;
mod gradient;
pub mod gram;
mod lower;
mod options;
mod recipe;
mod spec;

pub use angles::{Angles, Parity};
pub use encoding::{Encoding, Pairs, Rotation};
pub use fault::exact_limit;
pub use gradient::gradient;
pub use options::{Invalid, Order, Precision};
pub use recipe::{Layers, Phase, Plan, Qubit, Recipe};
