//! Preparing blocks of rows on one GPU, and comparing two.

use std::ops::Range;

use ketflow_encode::gram::{Overlap, Vectors};
use ketflow_encode::{Backend, Input, Invalid, Measurement, Plan, Precision, Start};
use ketflow_runtime::{Result, steps};
use ketflow_tensor::DType;

use super::Work;
use crate::arguments::Argument;
use crate::blas::InnerProducts;
use crate::compiler::Module;
use crate::driver::THREADS;
use crate::queue::Queue;
use crate::{Cuda, CudaTensor};

/// Bloch vectors are stored for so many rows side by side, as `Qubit` in `gram.cu`.
const GROUP: usize = 8;

/// The form in which rows are compared.
pub enum Form {
    /// Bloch vectors, which this plan and measurement give in float64.
    Qubits(Plan, Measurement),
    /// Bloch vectors, which the rows are.
    Gaussians { gamma: f64, qubits: usize },
    /// The index of a one-hot plan, in words of 64 bits.
    Indices(Plan),
    /// With the bytes of one state.
    States(Vectors, usize),
}

impl Form {
    pub fn of(plan: &Plan, overlap: Overlap) -> Result<Self> {
        Ok(match overlap {
            Overlap::Qubits(_) => {
                let means = Measurement::bloch(plan.qubits);
                Self::Qubits(Plan { precision: Precision::Complex128, ..plan.clone() }, means)
            }
            Overlap::Indices => Self::Indices(plan.clone()),
            Overlap::Vectors(vectors) => {
                let bytes = vectors.plan.state_bytes()?;
                Self::States(vectors, bytes)
            }
        })
    }

    /// The workspace that preparing and holding `count` rows of this type takes.
    pub fn block_bytes(&self, dtype: DType, count: usize) -> u128 {
        let row_bytes = match *self {
            Self::Qubits(Plan { qubits, .. }, _) | Self::Gaussians { qubits, .. } => {
                let rows = count + count.next_multiple_of(GROUP);
                return rows as u128 * (3 * qubits * size_of::<f64>()) as u128;
            }
            Self::Indices(Plan { width, .. }) => width * dtype.size() + 8 * width.div_ceil(64),
            Self::States(_, bytes) => bytes,
        };
        count as u128 * row_bytes as u128
    }
}

/// A block is a tensor whose axis 0 counts its rows.
pub struct Method<'a> {
    backend: &'a Cuda,
    pub queue: Queue,
    form: &'a Form,
    precision: Precision,
}

impl<'a> Method<'a> {
    pub fn new(backend: &'a Cuda, work: &'a Work) -> Result<Self> {
        Ok(Self { backend, queue: backend.queue()?, form: &work.form, precision: work.precision })
    }

    fn launch(&self, kernel: &str, items: usize, arguments: &[&dyn Argument]) -> Result<()> {
        let module = (Module::Gram, self.precision);
        self.queue.launch(module, kernel, items.div_ceil(THREADS), arguments)
    }

    /// The block of some rows of a side, and the first of them that has no state.
    pub fn prepare(
        &self,
        side: &Input<CudaTensor>,
        run: Range<usize>,
    ) -> Result<(CudaTensor, Option<usize>)> {
        let count = run.len();
        let here;
        let rows = match side {
            Input::Host(rows) => Input::Host(rows.slice(run)),
            Input::Device(rows) => {
                here = rows.rows(run).copied_to(&self.queue)?;
                Input::Device(&here)
            }
        };
        let (block, invalid) = match self.form {
            Form::Qubits(plan, means) => {
                let vectors = self.queue.allocate(DType::F64, &[count, 3 * plan.qubits])?;
                let invalid = self.backend.measure(plan, rows, Invalid::Error, means, &vectors)?;
                (self.grouped(&vectors, plan.qubits)?, invalid)
            }
            &Form::Gaussians { qubits, .. } => {
                (self.grouped(&self.readable(rows, 3 * qubits)?, qubits)?, Vec::new())
            }
            Form::Indices(plan) => self.indices(plan, &self.readable(rows, plan.width)?)?,
            Form::States(Vectors { plan, .. }, _) => {
                let states =
                    self.queue.allocate(plan.precision.dtype(), &[count, 1 << plan.qubits])?;
                let mut norms = vec![0.0; plan.norm_count(count)];
                let invalid =
                    self.backend.encode(plan, rows, Invalid::Error, &states, &mut norms)?;
                (states, invalid)
            }
        };
        Ok((block, invalid.first().copied()))
    }

    /// The rows, for the queue's next kernels.
    fn readable(&self, rows: Input<CudaTensor>, width: usize) -> Result<CudaTensor> {
        match rows {
            Input::Host(rows) => CudaTensor::upload(&self.queue, &rows, width),
            Input::Device(rows) => rows.await_others(&self.queue).map(|()| rows.clone()),
        }
    }

    fn grouped(&self, vectors: &CudaTensor, qubits: usize) -> Result<CudaTensor> {
        let count = vectors.shape()[0];
        let padded = count.next_multiple_of(GROUP);
        let block = self.queue.allocate(DType::F64, &[padded, 3 * qubits])?;
        let arguments: [&dyn Argument; 2] = [&vectors.strided_rows()?, &block.address()];
        self.launch("group_vectors", padded * 3 * qubits, &arguments)?;
        Ok(block.rows(0..count))
    }

    fn indices(&self, plan: &Plan, rows: &CudaTensor) -> Result<(CudaTensor, Vec<usize>)> {
        let count = rows.shape()[0];
        let block = self.queue.allocate(DType::U64, &[count, plan.width.div_ceil(64)])?;
        let flags = self.queue.allocate(DType::U8, &[count])?;
        let rows = rows.strided_rows()?;
        let bits = if plan.start == (Start::OneHot { bits: true }) { 1 } else { plan.qubits };
        self.launch(
            "index_words",
            count,
            &[&rows, &rows.exact_limit(), &bits, &block.address(), &flags.address()],
        )?;
        let mut is_invalid = vec![0; count];
        self.queue.download(&mut is_invalid, flags.address())?;
        Ok((block, (0..count).filter(|&row| is_invalid[row] != 0).collect()))
    }

    /// Real states count as twice as many real numbers, every other one of which is zero.
    fn inner_products(
        &self,
        vectors: &Vectors,
        [x, y]: [&CudaTensor; 2],
        triangle: bool,
    ) -> Result<CudaTensor> {
        let precision = self.precision;
        let (dtype, parts) =
            if vectors.real { (precision.dtype().real(), 2) } else { (precision.dtype(), 1) };
        let len = vectors.len * parts;
        let out = self.queue.allocate(dtype, &[x.shape()[0], y.shape()[0]])?;
        // One long sum in float32 would lose most digits of its later terms.
        let piece = if precision == Precision::Complex64 { len.isqrt().max(1024) } else { len };
        for piece in steps(0..len, piece.next_multiple_of(64)) {
            let rows = |side: &CudaTensor| {
                (side.address() + (piece.start * dtype.size()) as u64, side.shape()[0])
            };
            self.queue.multiply(&InnerProducts {
                dtype,
                x: rows(x),
                y: (!triangle).then(|| rows(y)),
                row_stride: x.shape()[1] * parts,
                len: piece.len(),
                out: out.address(),
                adding: piece.start > 0,
            })?;
        }
        Ok(out)
    }

    /// The entries for each row of `x` with each of `y`. Without `y`, those below the diagonal are
    /// rubbish.
    pub fn compare(&self, x: &CudaTensor, y: Option<&CudaTensor>) -> Result<CudaTensor> {
        let is_triangle = y.is_none();
        let y = y.unwrap_or(x);
        let rows = x.shape()[0];
        let columns = y.shape()[0];
        let entries = self.queue.allocate(self.precision.dtype().real(), &[rows, columns])?;
        let out = entries.address();
        let compare = |kernel, items: usize, len: usize, more: &[&dyn Argument]| {
            let common: [&dyn Argument; 6] =
                [&x.address(), &rows, &y.address(), &columns, &len, &out];
            self.launch(kernel, items, &[&common, more].concat())
        };
        let groups = rows.div_ceil(GROUP) * columns;
        match self.form {
            Form::Qubits(plan, _) => compare("qubit_products", groups, plan.qubits, &[])?,
            Form::Gaussians { gamma, qubits } => compare("gaussians", groups, *qubits, &[gamma])?,
            Form::Indices(_) => compare("equal_indices", rows * columns, x.shape()[1], &[])?,
            Form::States(vectors, _) => {
                let sums = self.inner_products(vectors, [x, y], is_triangle)?;
                let count = rows * columns;
                let are_real = u64::from(vectors.real);
                self.launch("squared_moduli", count, &[&sums.address(), &count, &are_real, &out])?;
            }
        }
        Ok(entries)
    }
}
