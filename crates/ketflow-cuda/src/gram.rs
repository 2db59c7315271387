//! Gram matrices. Only rows, or what the CPU makes of single qubits, go up, and only fidelities
//! come down.

use ketflow_encode::cpu::gram::{IndexEquality, QubitProducts};
use ketflow_encode::gram::{Gram, Method, Overlap, Target, Vectors};
use ketflow_encode::{Backend, Input, Invalid, Plan, Precision, Rows};
use ketflow_runtime::{Result, steps};
use ketflow_tensor::DType;

use crate::arguments::Argument;
use crate::blas::InnerProducts;
use crate::compiler::Module;
use crate::driver::THREADS;
use crate::gpu::STAGING_BYTES;
use crate::queue::Queue;
use crate::{Cuda, CudaTensor};

/// The [`Method`] of a GPU. It makes sparse rows dense.
pub struct CudaGram<'a> {
    backend: &'a Cuda,
    queue: Queue,
    plan: &'a Plan,
    form: Form<'a>,
}

enum Form<'a> {
    Qubits(QubitProducts<'a>),
    Indices(IndexEquality<'a>),
    /// With the bytes of one state.
    States(Vectors, usize),
}

impl<'a> CudaGram<'a> {
    pub fn new(backend: &'a Cuda, plan: &'a Plan, gram: &Gram) -> Result<Self> {
        let form = match Overlap::of(plan, gram) {
            Overlap::Qubits(factors) => Form::Qubits(QubitProducts::new(plan, factors)),
            Overlap::Indices => Form::Indices(IndexEquality(plan)),
            Overlap::Vectors(vectors) => {
                vectors.plan.state_bytes().map(|bytes| Form::States(vectors, bytes))?
            }
        };
        Ok(Self { backend, queue: backend.queue()?, plan, form })
    }

    /// Prepares rows on the CPU, and sends up the `bytes` of that block.
    fn upload<M: Method>(
        &self,
        method: &M,
        rows: &Rows,
        bytes: fn(&M::Block) -> &[u8],
    ) -> Result<(CudaTensor, Option<usize>)> {
        let mut block = M::Block::default();
        let invalid = method.prepare(rows, &mut block)?;
        let memory = self.queue.upload_bytes(bytes(&block))?;
        Ok((CudaTensor::row_major(memory, DType::U8, &[rows.count(), 0]), invalid))
    }

    fn states(&self, plan: &Plan, rows: &Rows) -> Result<(CudaTensor, Option<usize>)> {
        let states =
            self.queue.allocate(plan.precision.dtype(), &[rows.count(), 1 << plan.qubits])?;
        let mut norms = vec![0.0; if plan.normalises() { rows.count() } else { 0 }];
        let rows = Input::Host(rows.clone());
        let invalid = self.backend.encode(plan, rows, Invalid::Error, &states, &mut norms)?;
        Ok((states, invalid.first().copied()))
    }

    /// Real states count as twice as many real numbers, every other one of which is zero.
    fn inner_products(
        &self,
        vectors: &Vectors,
        [x, y]: [&CudaTensor; 2],
        triangle: bool,
    ) -> Result<CudaTensor> {
        let precision = self.plan.precision;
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

    fn bring_down(&self, from: &CudaTensor, target: &Target) -> Result<()> {
        let (rows, columns) = (from.shape()[0], from.shape()[1]);
        let row_bytes = columns * from.dtype().size();
        let band = (STAGING_BYTES / row_bytes / Target::TILE * Target::TILE) * row_bytes;
        let precision = self.plan.precision;
        self.queue.download_in_pieces(from.address(), rows * row_bytes, band, |start, bytes| {
            let band = start / row_bytes..(start + bytes.len()) / row_bytes;
            target.for_each_tile(band.clone(), columns, |rows, tile| {
                let at = (rows.start - band.start) * columns + tile.start;
                match precision {
                    Precision::Complex64 => {
                        target.put::<f32>(rows, tile, &bytemuck::cast_slice(bytes)[at..], columns)
                    }
                    Precision::Complex128 => {
                        target.put::<f64>(rows, tile, &bytemuck::cast_slice(bytes)[at..], columns)
                    }
                }
                Ok(())
            })
        })
    }
}

impl Method for CudaGram<'_> {
    type Block = Option<CudaTensor>;

    fn free_bytes(&self) -> Result<usize> {
        self.queue.context.memory().map(|(free, _)| free)
    }

    fn block_bytes(&self, rows: &Rows, count: usize) -> u128 {
        match &self.form {
            Form::Qubits(on_host) => on_host.block_bytes(rows, count),
            Form::Indices(on_host) => on_host.block_bytes(rows, count),
            Form::States(_, bytes) => count as u128 * *bytes as u128,
        }
    }

    fn pair_bytes(&self) -> usize {
        self.plan.precision.dtype().size() / 2 * 3
    }

    fn prepare(&self, rows: &Rows, block: &mut Self::Block) -> Result<Option<usize>> {
        *block = None;
        let (prepared, invalid) = match &self.form {
            Form::Qubits(on_host) => self.upload(on_host, rows, |vectors| vectors.bytes()),
            Form::Indices(on_host) => {
                self.upload(on_host, rows, |words| bytemuck::cast_slice(words))
            }
            Form::States(vectors, _) => self.states(&vectors.plan, rows),
        }?;
        *block = Some(prepared);
        Ok(invalid)
    }

    fn compare(&self, x: &Self::Block, y: &Self::Block, target: &Target) -> Result<()> {
        let (Some(x), Some(y)) = (x, y) else { return Ok(()) };
        let (rows, columns) = (x.shape()[0], y.shape()[0]);
        let out = self.queue.allocate(self.plan.precision.dtype().real(), &[rows, columns])?;
        let launch = |kernel, arguments: &[&dyn Argument]| {
            let blocks = (rows * columns).div_ceil(THREADS);
            self.queue.launch((Module::Gram, self.plan.precision), kernel, blocks, arguments)
        };
        let compare = |kernel, len: usize| {
            launch(kernel, &[&x.address(), &rows, &y.address(), &columns, &len, &out.address()])
        };
        match &self.form {
            Form::Qubits(_) => compare("qubit_products", self.plan.qubits)?,
            Form::Indices(on_host) => compare("equal_indices", on_host.words())?,
            Form::States(vectors, _) => {
                let sums = self.inner_products(vectors, [x, y], target.is_triangle())?;
                launch(
                    "squared_moduli",
                    &[&sums.address(), &(rows * columns), &u64::from(vectors.real), &out.address()],
                )?;
            }
        }
        self.bring_down(&out, target)
    }
}
