//! Gram matrices.

mod estimates;
mod expanded;
mod features;
mod file;
mod projected;

use ketflow_encode::Purpose;
use ketflow_encode::gram::{Entries, InMemory, Matrix, Output, Progress};

use self::estimates::Estimates;
pub use self::file::Extremes;
pub use self::projected::projected_kernel;
use crate::data::RowShape;
use crate::device::Engines;
use crate::device::gram::{Destination, Gram, Side};
use crate::source::Source;
use crate::step::{BatchStep, Origin};
use crate::{
    DType, Data, Encoding, Error, Invalid, Options, Order, Out, Plan, Result, Shots, Tensor, memory,
};

/// What the entries of a Gram matrix are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum KernelKind {
    /// `|<ψ(x)|ψ(y)>|²`.
    #[default]
    Fidelity,
    /// Each fidelity as the share of some shots that return to |0...0>.
    Estimated(Shots),
    /// `exp(-gamma Σ ‖ρ_k(x) - ρ_k(y)‖²)`, in the Frobenius norm of each qubit's reduced state.
    Projected {
        /// Finite, and not negative.
        gamma: f64,
    },
}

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
/// let gram = kernel.with_memory(Some(1 << 20)).run()?;
/// assert!(gram.values::<f64>().unwrap().iter().all(|entry| (entry - 1.0).abs() < 1e-11));
/// # Ok::<(), ketflow::Error>(())
/// ```
pub struct Kernel<'a> {
    x: Source<'a>,
    y: Option<Source<'a>>,
    encoding: Encoding,
    kind: KernelKind,
    plan: Plan,
    options: Options,
    memory: Option<usize>,
    progress: &'a Progress<'a>,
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
        let side = |data: Data<'a>| -> Result<Source<'a>> {
            let shape = RowShape::of(&data, encoding, options)?;
            Source::new(data, shape)
        };
        let x = side(x.into())?;
        let y = y.map(side).transpose()?;
        let plan = x.shape.plan(encoding, options, Purpose::Overlaps)?;
        if let Some(y) = &y {
            features::check(&x, y)?;
            let y_plan = y.shape.plan(encoding, options, Purpose::Overlaps)?;
            features::check_types([&x, y], [&plan, &y_plan])?;
        }
        Ok(Self {
            x,
            y,
            encoding: encoding.clone(),
            kind: KernelKind::default(),
            plan,
            options: options.clone(),
            memory: None,
            progress: &|_| Ok(()),
        })
    }

    /// Chooses other entries than exact fidelities.
    pub fn with_kind(self, kind: KernelKind) -> Result<Self> {
        if let KernelKind::Projected { gamma } = kind {
            projected::check_gamma(gamma)?;
        }
        Ok(Self { kind, ..self })
    }

    /// Tells `progress`, on any thread, of more entries that are done. It may end the job.
    pub fn with_progress(self, progress: &'a Progress<'a>) -> Self {
        Self { progress, ..self }
    }

    /// Limits the bytes of workspace, on the device in use. The rows and the result are extra.
    ///
    /// None leaves the choice to ketflow, which takes at most half of what is free.
    pub fn with_memory(self, bytes: Option<usize>) -> Self {
        Self { memory: bytes, ..self }
    }

    /// The numbers of rows in `x` and in `y`.
    pub fn shape(&self) -> [usize; 2] {
        [&self.x, self.y.as_ref().unwrap_or(&self.x)].map(|side| side.shape.count)
    }

    /// float64 for complex128 states, and float32 for complex64.
    pub fn dtype(&self) -> DType {
        self.options.dtype.dtype().real()
    }

    /// The qubits, order and stages of the states.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The bytes that the matrix takes.
    pub fn bytes(&self) -> u128 {
        self.shape().iter().fold(self.dtype().size() as u128, |bytes, &size| bytes * size as u128)
    }

    /// Makes the matrix.
    pub fn run(&self) -> Result<Tensor> {
        let way_out = "pass a memory-mapped array as `out`, or write a file with `ketflow kernel`";
        memory::require(self.bytes(), way_out)?;
        let mut matrix = Tensor::for_overwrite(self.dtype(), &self.shape())?;
        self.fill_host(&mut InMemory { out: matrix.bytes_mut(), matrix: self.matrix() })?;
        Ok(matrix)
    }

    /// Writes the matrix to `out`, which is in main memory or on a GPU.
    pub fn run_into<'o>(&self, out: impl Into<Out<'o>>) -> Result<()> {
        let out = out.into().checked("the matrix is", self.dtype(), self.shape())?;
        if out.is_host() {
            return self.fill_host(&mut InMemory { out: out.into_bytes()?, matrix: self.matrix() });
        }
        // These are put together in main memory.
        if matches!(self.kind, KernelKind::Estimated(_)) || self.expands() {
            return out.copy_from(self.run()?.bytes());
        }
        self.fill_exactly(Destination::Device(out, self.progress))
    }

    fn expands(&self) -> bool {
        self.y.iter().chain([&self.x]).any(Source::expands)
    }

    fn matrix(&self) -> Matrix<'a> {
        Matrix { shape: self.shape(), precision: self.options.dtype, progress: self.progress }
    }

    fn fill_host(&self, output: &mut dyn Output) -> Result<()> {
        match self.kind {
            KernelKind::Estimated(shots) => {
                self.fill_exactly(Destination::Host(&mut Estimates { output, shots }))
            }
            _ => self.fill_exactly(Destination::Host(output)),
        }
    }

    fn fill_exactly(&self, destination: Destination) -> Result<()> {
        let engines = Engines::new(&self.options)?;
        if let KernelKind::Projected { gamma } = self.kind {
            let x = self.bloch_vectors(&engines, "x", &self.x)?;
            let y = self.y.as_ref().map(|y| self.bloch_vectors(&engines, "y", y)).transpose()?;
            let y = y.as_ref().map(Tensor::view);
            let gram =
                projected::gram(x.view(), y, gamma, self.options.dtype, destination.reborrow());
            return engines.gram(Gram { memory: self.memory, ..gram });
        }
        let destination = match destination {
            Destination::Host(output) if self.expands() => {
                return self.fill_expanded(&engines, output);
            }
            other => other,
        };
        let run = |x: Side, y: Option<Side>| {
            let entries = Entries::Fidelities(&self.plan);
            engines.gram(Gram {
                x,
                y,
                entries,
                memory: self.memory,
                output: destination.reborrow(),
            })
        };
        self.with_side("x", &self.x, |x| match &self.y {
            Some(y) => self.with_side("y", y, |y| run(x, Some(y))),
            None => run(x, None),
        })
    }

    fn bloch_vectors(&self, engines: &Engines, name: &str, source: &Source) -> Result<Tensor> {
        let mut plan = source.shape.plan(&self.encoding, &self.options, Purpose::Measurement)?;
        // A sum over all qubits is the same in either order.
        plan.order.get_or_insert(Order::Little);
        projected::bloch_vectors(engines, &self.step(&plan, name, source), source)
    }

    fn step<'s>(&self, plan: &'s Plan, name: &'s str, source: &Source<'s>) -> BatchStep<'s> {
        let origin = match source.dataset {
            Some(dataset) if dataset.files() > 0 => source.origin(),
            _ if self.y.is_some() => Origin::Named(name),
            _ => Origin::Unnamed,
        };
        BatchStep { plan, invalid: None, origin }
    }

    fn with_side(
        &self,
        name: &str,
        source: &Source,
        take: impl FnOnce(Side) -> Result<()>,
    ) -> Result<()> {
        let step = self.step(&self.plan, name, source);
        source.with_all(|batch| {
            let error = |row| step.error(row, &batch.rows, row);
            take(Side { rows: batch.rows.clone(), error: &error })
        })
    }
}
