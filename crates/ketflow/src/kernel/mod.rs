//! Fidelity Gram matrices.

mod blocks;
mod output;
mod side;

use std::path::Path;

use ketflow_encode::cpu::gram::{EntryProducts, IndexEquality, QubitProducts, VectorProducts};
use ketflow_encode::gram::{Overlap, Progress};
use ketflow_io::write::{AtomicFile, ending};

use self::blocks::Blocks;
use self::output::{InFile, InMemory, Matrix, Output};
use self::side::Side;
use crate::{DType, Data, Device, Encoding, Error, Invalid, Options, Plan, Result, Tensor, memory};

/// Two sets of rows and an encoding, for the matrix `K[i, j] = |<ψ(x_i)|ψ(y_j)>|²`.
///
/// Every entry is from 0 to 1. Without `y`, it is `x`: one triangle is worked out, and the matrix is
/// exactly symmetric, with ones on its diagonal.
///
/// ```
/// use ketflow::{Encoding, Kernel, Options, TensorView};
///
/// let rows = TensorView::from_slice(&[0.25; 2000], &[2, 1000])?;
/// let kernel = Kernel::new(rows, None, &Encoding::Angle, &Options::default())?;
/// let gram = kernel.with_memory(Some(1 << 20)).run(|_| Ok(()))?;
/// assert!(gram.values::<f64>().unwrap().iter().all(|entry| (entry - 1.0).abs() < 1e-11));
/// # Ok::<(), ketflow::Error>(())
/// ```
pub struct Kernel<'a> {
    x: Side<'a>,
    y: Option<Side<'a>>,
    plan: Plan,
    options: Options,
    memory: Option<usize>,
}

impl<'a> Kernel<'a> {
    /// Checks everything that does not depend on the values.
    pub fn new(
        x: impl Into<Data<'a>>,
        y: Option<Data<'a>>,
        encoding: &Encoding,
        options: &Options,
    ) -> Result<Self> {
        if options.invalid == Invalid::Skip {
            return Err(Error::Argument(
                "a kernel skips no rows, since that would shift them against their labels; remove the invalid ones first".into(),
            ));
        }
        let x = Side::new(y.is_some().then_some("x"), x.into(), encoding, options)?;
        let y = y.map(|y| Side::new(Some("y"), y, encoding, options)).transpose()?;
        let plan = x.plan(encoding, options)?;
        if let Some(y) = &y {
            x.check_features(y)?;
            y.plan(encoding, options)?;
        }
        Ok(Self { x, y, plan, options: options.clone(), memory: None })
    }

    /// Limits the bytes of working space, on the device in use. The rows and the result are extra.
    ///
    /// None leaves the choice to ketflow, which takes at most half of what is free.
    pub fn with_memory(self, bytes: Option<usize>) -> Self {
        Self { memory: bytes, ..self }
    }

    /// The numbers of rows in `x` and in `y`.
    pub fn shape(&self) -> [usize; 2] {
        [&self.x, self.y.as_ref().unwrap_or(&self.x)].map(Side::count)
    }

    /// float64 for complex128 states, and float32 for complex64.
    pub fn dtype(&self) -> DType {
        self.options.dtype.dtype().real()
    }

    /// The qubits, order and recipe of the states.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The bytes that the matrix takes.
    pub fn bytes(&self) -> u128 {
        self.shape().iter().fold(self.dtype().size() as u128, |bytes, &size| bytes * size as u128)
    }

    /// Makes the matrix. `progress` hears, on any thread, of more entries that are done, and may end the job.
    pub fn run(&self, progress: impl Fn(usize) -> Result<()> + Sync) -> Result<Tensor> {
        let way_out = "pass a memory-mapped array as `out`, or write a file with `ketflow kernel`";
        memory::require(self.bytes(), way_out)?;
        let mut matrix = Tensor::for_overwrite(self.dtype(), &self.shape())?;
        self.run_into(matrix.bytes_mut(), progress).map(|()| matrix)
    }

    /// Writes the matrix to `out`, which must have its size and be aligned for its type.
    pub fn run_into(
        &self,
        out: &mut [u8],
        progress: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let (bytes, size) = (self.bytes(), self.dtype().size());
        if out.len() as u128 != bytes || (bytes > 0 && out.as_ptr().align_offset(size) != 0) {
            return Err(Error::Argument(format!("out must have {bytes} bytes, aligned to {size}")));
        }
        self.fill(&mut InMemory { out, matrix: self.matrix(&progress) })
    }

    /// Writes a `.npy` file, which may be larger than memory. It is replaced only once it is complete.
    pub fn save(
        &self,
        path: impl AsRef<Path>,
        progress: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let path = path.as_ref();
        ending(path, &["npy"])?;
        for dataset in self.y.iter().chain([&self.x]).filter_map(Side::dataset) {
            dataset.refuse_as_output(path)?;
        }
        AtomicFile::write(path, |file| {
            file.require_room(self.bytes())?;
            self.fill(&mut InFile::new(file.file(), self.matrix(&progress))?)
        })
    }

    fn matrix<'p>(&self, progress: &'p Progress) -> Matrix<'p> {
        Matrix { shape: self.shape(), precision: self.options.dtype, progress }
    }

    fn fill(&self, output: &mut dyn Output) -> Result<()> {
        let (mut x_copy, mut y_copy) = (None, None);
        let x = self.x.load(&mut x_copy)?;
        let y = self.y.as_ref().map(|y| y.load(&mut y_copy)).transpose()?;
        let (plan, &Options { dtype: precision, device, .. }) = (&self.plan, &self.options);
        let sides = [&x.rows, &y.as_ref().unwrap_or(&x).rows];
        let overlap = Overlap::of(plan, sides, device == Device::Cpu);
        let blocks = Blocks { x, y, memory: self.memory, output };
        match (device, &overlap) {
            #[cfg(feature = "cuda")]
            (Device::Cuda(ordinal), _) => {
                blocks.run(&ketflow_cuda::CudaGram::new(ordinal, plan, &overlap, precision)?)
            }
            (_, Overlap::Qubits(single)) => blocks.run(&QubitProducts { plan, single }),
            (_, Overlap::Indices) => blocks.run(&IndexEquality(plan)),
            (_, Overlap::Entries) => blocks.run(&EntryProducts(plan)),
            (_, Overlap::Vectors(vectors)) => blocks.run(&VectorProducts::new(vectors, precision)?),
        }
    }
}
