//! Turns tensors and data files into exact quantum state vectors.
//!
//! ```
//! use ketflow::{Complex64, Encoding, Options, TensorView};
//!
//! let rows = TensorView::from_slice(&[120u8, 160, 0, 7], &[2, 2])?;
//! let states = ketflow::encode(rows, &Encoding::default(), &Options::default())?;
//! let amplitudes = states.amplitudes.values::<Complex64>().unwrap();
//! assert_eq!(amplitudes, [0.6, 0.8, 0.0, 1.0].map(Complex64::from));
//! # Ok::<(), ketflow::Error>(())
//! ```
//!
//! A file is opened as a [`Dataset`], and decoded a batch at a time while it is encoded:
//!
//! ```
//! use ketflow::{Dataset, Options, Precision, ReadOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("train.csv");
//! # std::fs::write(&path, "a,b,c,y\n0.1,0.2,0.3,1\n")?;
//! let data = Dataset::open(path, &ReadOptions { label: Some("y".into()), ..Default::default() })?;
//! let options = Options { dtype: Precision::Complex64, ..Default::default() };
//! let states = ketflow::encode(&data, &"qiskit-zz:reps=3".parse()?, &options)?;
//! assert_eq!(states.amplitudes.shape(), [1, 8]);
//! # Ok::<(), ketflow::Error>(())
//! ```
//!
//! An [`Encoder`] can also fill your own memory, stream batches, or write a file.
//! A [`Loader`] gives batches for training, and [`kernel()`] the fidelities of all pairs of rows.
//! A [`Circuit`] is an encoding of your own, and a [`Readout`] gives means, samples and gradients.
//! [`fit()`] finds the `scale` and `offset` that bring each feature into a range.
//! [`qasm`] reads a circuit from OpenQASM, [`Export`] writes one, and [`synthesize`] makes one of each row.
//! [`encode_sparse`] gives states that store only their non-zero amplitudes.
//! With the feature `ndarray`, its views are data too.

mod data;
mod device;
mod encoder;
mod fit;
mod hardware;
mod kernel;
mod loader;
#[cfg(feature = "ndarray")]
mod ndarray;
mod options;
mod readout;
mod save;
mod saved;
mod scaling;
mod shots;
mod source;
mod sparse;
mod states;
mod step;
mod terminal;
mod timings;

pub use data::Data;
pub use device::*;
pub use encoder::Encoder;
pub use fit::{Fitted, fit};
pub use hardware::{Export, Synthesized, Synthesizer};
pub use kernel::{Extremes, Kernel, KernelKind, projected_kernel};
pub use ketflow_encode::angles::{Function, Node, Operator};
pub use ketflow_encode::circuit::{self, Circuit, Expression, Gate, PauliString};
pub use ketflow_encode::{
    DataMap, Encoding, Entanglement, Formula, Invalid, Measurement, Observable, Order, Pairs,
    PauliLabels, PauliMap, Plan, Precision, Purpose, Request, Rotation, Start, Weights, cpu,
};
pub use ketflow_io::write::AtomicFile;
pub use ketflow_io::{
    Batch, Column, Dataset, Entry, FeatureColumns, Files, Format, Frame, Header, Label, Labels,
    Locations, Misplaced, Names, Nulls, ReadOptions, SchemaRef, Separator, Sparse, SparseBatch,
    SparseHeader, Symmetry, Texts, ValueKind,
};
pub use ketflow_qasm as qasm;
pub use ketflow_runtime::{Error, Result, counted, excerpt, interrupt, memory, threads};
pub use ketflow_tensor::{
    Bool, Complex32, Complex64, Csr, DType, Element, Indices, Layout, Lender, Level, LevelFormat,
    LevelIndex, LevelSpec, LevelTensors, Levels, Share, SparseTensor, Strided, Tensor, TensorView,
    bf16, element_count, f16, take_compressed_rows,
};
pub use loader::{Epoch, Loader, LoaderOptions};
pub use options::Options;
pub use readout::{Derivatives, Readout};
pub use saved::{Amplitudes, Description, SavedStates, save_states};
pub use scaling::PerFeature;
pub use shots::Shots;
pub use sparse::{SavedSparse, SparseEncoder, SparseStates, encode_sparse};
pub use states::{RowInfo, RowNumbers, States};
pub use terminal::{escaped, steers_terminal};
pub use timings::timed;

/// The state of every row of `data`.
pub fn encode<'a>(
    data: impl Into<Data<'a>>,
    encoding: &Encoding,
    options: &Options,
) -> Result<States> {
    Encoder::new(data, encoding, options)?.run()
}

/// The fidelity of each row of `x` with each of `y`, or of `x` again. [`Kernel`] offers more.
pub fn kernel<'a>(
    x: impl Into<Data<'a>>,
    y: Option<Data<'a>>,
    encoding: &Encoding,
    options: &Options,
) -> Result<Tensor> {
    Kernel::new(x, y, encoding, options)?.run()
}

/// For each row, a circuit that makes its state with at least this fidelity. [`Synthesizer`] offers more.
pub fn synthesize<'a>(
    data: impl Into<Data<'a>>,
    encoding: &Encoding,
    fidelity: f64,
    options: &Options,
) -> Result<Vec<Synthesized>> {
    Synthesizer::new(data, encoding, fidelity, options)?.run()
}

/// A tensor as a file stores it.
#[derive(Debug)]
pub enum Stored {
    /// With every element.
    Dense(Tensor),
    /// With some entries. Its [`order`](SparseTensor::order) tells whether they came sorted.
    Sparse(SparseTensor),
}

impl Stored {
    /// All of a data set's features.
    pub fn of(dataset: &Dataset) -> Result<Self> {
        Self::with_labels(dataset).map(|(features, _)| features)
    }

    /// All of a data set's features, and its labels if it has any.
    pub fn with_labels(dataset: &Dataset) -> Result<(Self, Option<Labels>)> {
        match dataset.sparse()? {
            Some(all) => Ok((Self::Sparse(all.values.to_tensor()?), all.labels)),
            None => dataset.read().map(|all| (Self::Dense(all.values), all.labels)),
        }
    }
}

/// The tensor in some files, in its stored shape and type. [`Dataset::write`] goes the other way.
pub fn read(locations: impl Into<Locations>, options: &ReadOptions) -> Result<Stored> {
    Stored::of(&Dataset::open(locations, options)?)
}
