//! Gram matrices. Only rows, or what the CPU device makes of single features, go up, and only
//! fidelities come down.

use std::ops::Range;

use ketflow_encode::cpu::gram::{IndexEquality, QubitProducts};
use ketflow_encode::gram::{Method, Operand, Overlap, Target, Vectors};
use ketflow_encode::{Invalid, Plan, Precision};
use ketflow_runtime::{Result, steps};
use ketflow_tensor::DType;

use crate::blas::InnerProducts;
use crate::card::{Card, Memory, STAGING_BYTES};
use crate::driver::Current;
use crate::plan::{Launch, Module, Params, THREADS};
use crate::{CudaTensor, Job};

/// The [`Method`] of a GPU, for every overlap but that of sparse entries.
pub struct CudaGram<'a> {
    card: &'static Card,
    gpu: Current<'static>,
    precision: Precision,
    form: Form<'a>,
}

enum Form<'a> {
    Qubits(QubitProducts<'a>),
    Indices(IndexEquality<'a>),
    /// With the bytes of one state.
    States(&'a Vectors, usize),
}

impl<'a> CudaGram<'a> {
    /// On GPU `ordinal`.
    ///
    /// # Panics
    /// For [`Overlap::Entries`].
    pub fn new(
        ordinal: usize,
        plan: &'a Plan,
        overlap: &'a Overlap,
        precision: Precision,
    ) -> Result<Self> {
        let card = Card::get(ordinal)?;
        let form = match overlap {
            Overlap::Qubits(single) => Form::Qubits(QubitProducts { plan, single }),
            Overlap::Indices => Form::Indices(IndexEquality(plan)),
            Overlap::Vectors(vectors) => {
                Form::States(vectors, vectors.plan.state_bytes(precision)?)
            }
            Overlap::Entries => panic!("a GPU multiplies dense states"),
        };
        Ok(Self { card, gpu: card.context.enter()?, precision, form })
    }

    fn upload(&self, rows: usize, bytes: &[u8]) -> Result<CudaTensor> {
        let memory = self.card.upload_bytes(&self.gpu, bytes)?;
        Ok(CudaTensor::row_major(self.card, memory, DType::U8, &[rows, bytes.len() / rows]))
    }

    fn states(&self, plan: &Plan, rows: &Operand, range: Range<usize>) -> Result<CudaTensor> {
        let (ordinal, count) = (self.card.ordinal, range.len());
        let mut job = Job::new(ordinal, plan, self.precision, Invalid::Skip, count, None)?;
        rows.for_each_run(range.clone(), |_, rows| job.push_host(rows))?;
        let finished = job.finish()?;
        if let Some(bad) = finished.skipped.first().map(|row| range.start + row) {
            rows.for_each_run(bad..bad + 1, |_, row| Err(plan.explain(row, 0)))?;
        }
        Ok(finished.states)
    }

    fn allocate(&self, entries: usize, dtype: DType) -> Result<Memory> {
        self.card.allocate(&self.gpu, (entries * dtype.size()) as u128, self.card.compute)
    }

    /// Real states count as twice as many real numbers, every other one of which is zero.
    fn inner_products(
        &self,
        vectors: &Vectors,
        [x, y]: [&CudaTensor; 2],
        triangle: bool,
    ) -> Result<Memory> {
        let (complex, parts) = (self.precision.dtype(), 1 + usize::from(vectors.real));
        let (dtype, len) =
            (if vectors.real { complex.real() } else { complex }, vectors.len * parts);
        let out = self.allocate(x.shape()[0] * y.shape()[0], dtype)?;
        // One long sum in float32 would lose most digits of its later terms.
        let piece =
            if self.precision == Precision::Complex64 { len.isqrt().max(1024) } else { len };
        for piece in steps(0..len, piece.next_multiple_of(64)) {
            let rows = |side: &CudaTensor| {
                (side.address() + (piece.start * dtype.size()) as u64, side.shape()[0])
            };
            let products = InnerProducts {
                dtype,
                x: rows(x),
                y: (!triangle).then(|| rows(y)),
                row_stride: x.shape()[1] * parts,
                len: piece.len(),
                out: out.address,
                adding: piece.start > 0,
            };
            self.card.multiply(&self.gpu, &products)?;
        }
        Ok(out)
    }

    fn bring_down(
        &self,
        from: &Memory,
        [rows, columns]: [usize; 2],
        target: &Target,
    ) -> Result<()> {
        let precision = self.precision;
        let row_bytes = columns * precision.dtype().real().size();
        let band = (STAGING_BYTES / row_bytes / Target::TILE * Target::TILE) * row_bytes;
        self.card.download(&self.gpu, from.address, rows * row_bytes, band, |start, bytes| {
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
        self.gpu.memory().map(|(free, _)| free)
    }

    fn block_bytes(&self, rows: &Operand, count: usize) -> u128 {
        match &self.form {
            Form::Qubits(on_host) => on_host.block_bytes(rows, count),
            Form::Indices(on_host) => on_host.block_bytes(rows, count),
            Form::States(_, bytes) => count as u128 * *bytes as u128,
        }
    }

    fn pair_bytes(&self) -> usize {
        self.precision.dtype().size() / 2 * 3
    }

    fn prepare(&self, rows: &Operand, range: Range<usize>, block: &mut Self::Block) -> Result<()> {
        *block = None;
        let count = range.len();
        *block = Some(match &self.form {
            Form::Qubits(on_host) => self.upload(count, on_host.block(rows, range)?.bytes()),
            Form::Indices(on_host) => {
                self.upload(count, bytemuck::cast_slice(&on_host.block(rows, range)?))
            }
            Form::States(vectors, _) => self.states(&vectors.plan, rows, range),
        }?);
        Ok(())
    }

    fn compare(&self, x: &Self::Block, y: &Self::Block, target: &Target) -> Result<()> {
        let (Some(x), Some(y)) = (x, y) else { return Ok(()) };
        let (rows, columns) = (x.shape()[0], y.shape()[0]);
        let out = self.allocate(rows * columns, self.precision.dtype().real())?;
        let mut params = Params {
            input: x.address(),
            table: y.address(),
            rows: rows as u64,
            count: columns as u64,
            out: out.address,
            ..Params::default()
        };
        let sums;
        let kernel = match &self.form {
            Form::Qubits(on_host) => {
                params.width = on_host.plan.width as u64;
                "qubit_products"
            }
            Form::Indices(on_host) => {
                params.width = on_host.words() as u64;
                "equal_indices"
            }
            Form::States(vectors, _) => {
                sums = self.inner_products(vectors, [x, y], target.is_triangle())?;
                (params.input, params.mode) = (sums.address, (!vectors.real).into());
                "squared_moduli"
            }
        };
        let blocks = (rows * columns).div_ceil(THREADS);
        let launch = Launch { module: Module::Gram, kernel: kernel.into(), blocks, params };
        self.card.launch(&self.gpu, &launch, self.precision)?;
        self.bring_down(&out, [rows, columns], target)
    }
}
