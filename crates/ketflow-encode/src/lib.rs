//! Quantum encodings, their lowering to plans, and the CPU backend that runs those.
//!
//! An [`Encoding`] checks the shape of the rows and becomes a [`Plan`]: plain data, with a program
//! for the [`Angles`] of a row and the stages that make its state. A [`Backend`] knows only plans.
//!
//! ```
//! use ketflow_encode::cpu::Cpu;
//! use ketflow_encode::{Backend, Encoding, Input, Invalid, Request, Rows};
//! use ketflow_tensor::{Complex64, DType, TensorView};
//!
//! let rows = Input::Host(Rows::Dense(TensorView::from_slice(&[3.0, 4.0], &[1, 2])?));
//! let plan = "amplitude".parse::<Encoding>()?.plan(&Request::new(2, DType::F64))?;
//! let mut states = Cpu.allocate(DType::C128, &[1, 2])?;
//! let mut norms = [0.0];
//! Cpu.encode(&plan, rows, Invalid::Error, states.bytes_mut(), &mut norms)?;
//! assert_eq!(states.values(), Some(&[0.6, 0.8].map(Complex64::from)[..]));
//! assert_eq!(norms, [5.0]);
//! # Ok::<(), ketflow_runtime::Error>(())
//! ```

pub mod angles;
mod backend;
mod cache;
pub mod circuit;
pub mod cpu;
mod encoding;
mod factor;
mod fault;
mod formula;
pub mod gram;
mod light_cone;
mod lower;
mod measurement;
mod named;
mod options;
pub mod passes;
mod pauli_map;
pub mod paulis;
mod plan;
mod rows;
mod spec;

pub use angles::Angles;
pub use backend::{Backend, Gradients, Input, check_upstream};
pub use encoding::{Encoding, Pairs};
pub use factor::{Factor, Rotation};
pub use fault::exact_limit;
pub use formula::Formula;
pub use light_cone::LightCone;
pub use measurement::{Measurement, Observable};
pub use options::{Invalid, Order, Precision, Purpose, Request, Weights};
pub use pauli_map::{DataMap, Entanglement, PauliLabels, PauliMap};
pub use plan::{Axis, Gates, Layers, Plan, Stage, Start};
pub use rows::Rows;
