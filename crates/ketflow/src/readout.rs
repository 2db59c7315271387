//! Reading states out as they are made.

mod gradient;
mod jacobian;
mod sampling;
mod task;

use ketflow_encode::Purpose;
use ketflow_tensor::Buffer;

pub use self::gradient::Derivatives;
use self::task::Task;
use crate::data::RowShape;
use crate::device::{Engines, Input, Place};
use crate::source::Source;
use crate::step::BatchStep;
use crate::{
    DType, Data, Encoding, Error, Invalid, Measurement, Observable, Options, Order, Out, Plan,
    Result, Rotation, Tensor, memory,
};

/// Data and an encoding whose states are measured as they are made. Only a few are held at a time.
///
/// ```
/// use ketflow::{Encoding, Measurement, Options, Readout, Shots, TensorView};
///
/// let rows = TensorView::from_slice(&[0.0, 0.25], &[1, 2])?;
/// let readout = Readout::new(rows, &Encoding::Angle, &Options::default())?;
/// let z = vec!["Z1".parse()?];
/// assert!((readout.expect(&z)?.values::<f64>().unwrap()[0] - 0.5f64.cos()).abs() < 1e-15);
/// assert_eq!(readout.sample(None, Shots::new(100, 7)?)?.shape(), [1, 100]);
///
/// let z = Measurement::Means(z);
/// let by_row = readout.gradient(&z, &TensorView::from_slice(&[1.0], &[1, 1])?)?.features;
/// assert!((by_row.values::<f64>().unwrap()[1] + 2.0 * 0.5f64.sin()).abs() < 1e-15);
/// # Ok::<(), ketflow::Error>(())
/// ```
pub struct Readout<'a> {
    source: Source<'a>,
    encoding: Encoding,
    options: Options,
    plan: Plan,
    gives_nan: bool,
}

impl<'a> Readout<'a> {
    /// Checks everything that does not depend on the values or the measurement.
    pub fn new(data: impl Into<Data<'a>>, encoding: &Encoding, options: &Options) -> Result<Self> {
        if options.invalid == Invalid::Skip {
            return Err(Error::Argument(
                "a read-out skips no rows, since that would shift them against their labels; remove the invalid ones first".into(),
            ));
        }
        let data = data.into();
        let shape = RowShape::of(&data, encoding, options)?;
        let mut plan = shape.plan(encoding, options, Purpose::Measurement)?;
        plan.order = plan.order.or(options.order);
        let source = Source::new(data, shape)?;
        Ok(Self {
            source,
            encoding: encoding.clone(),
            options: options.clone(),
            plan,
            gives_nan: false,
        })
    }

    /// Whether an invalid row's results are all NaN, where it would otherwise be an error.
    pub fn with_nan_for_invalid(self, gives_nan: bool) -> Self {
        Self { gives_nan, ..self }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.shape().count
    }

    pub(crate) fn shape(&self) -> &RowShape {
        &self.source.shape
    }

    /// That of an encoding, which has quicker stages than that of a measurement.
    pub(crate) fn plan_for_states(&self) -> Result<Plan> {
        self.shape().plan(&self.encoding, &self.options, Purpose::States)
    }

    /// The qubits, order and stages.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The rows' labels. Those in a file take a pass over it.
    pub fn labels(&self) -> Result<Option<crate::Labels>> {
        self.source.all_labels()
    }

    /// Z on each qubit.
    pub fn each_z(&self) -> Vec<Observable> {
        (0..self.plan.qubits).map(|qubit| Observable::pauli(qubit, Rotation::Z)).collect()
    }

    /// The outcomes of some qubits, or of all. The first is the lowest bit if the order is little.
    pub fn probabilities(&self, qubits: Option<Vec<usize>>) -> Measurement {
        let mut qubits = qubits.unwrap_or_else(|| (0..self.plan.qubits).collect());
        if self.plan.order == Some(Order::Big) {
            qubits.reverse();
        }
        Measurement::Probabilities(qubits)
    }

    /// The type of a measurement's results, and their rows and columns. Fails if it does not suit.
    pub fn results(&self, measurement: &Measurement) -> Result<(DType, [usize; 2])> {
        self.task(measurement).map(|task| task.results(self.rows()))
    }

    /// Fails if the measurement does not suit.
    pub(crate) fn task<'t>(&'t self, measurement: &'t Measurement) -> Result<Task<'t>> {
        if self.plan.order.is_none() && *measurement != Measurement::State {
            return Err(crate::options::needs_order(&self.encoding));
        }
        Task::new(&self.plan, measurement)
    }

    /// The results of each row.
    pub fn run(&self, measurement: &Measurement) -> Result<Tensor> {
        let task = self.task(measurement)?;
        let (dtype, shape) = task.results(self.rows());
        let mut results = allocate(dtype, &shape)?;
        self.fill(&task, Place::of(&mut results)).map(|()| results)
    }

    /// Writes the results to `out`, which is in main memory.
    pub fn run_into<'o>(&self, measurement: &Measurement, out: impl Into<Out<'o>>) -> Result<()> {
        let task = self.task(measurement)?;
        let (dtype, shape) = task.results(self.rows());
        self.fill(&task, out.into().checked("the results are", dtype, shape)?)
    }

    /// The mean of each observable: rows x observables.
    pub fn expect(&self, observables: &[Observable]) -> Result<Tensor> {
        self.run(&Measurement::Means(observables.into()))
    }

    /// The means of X, Y and Z: rows x qubits x 3.
    pub fn bloch(&self) -> Result<Tensor> {
        self.run(&Measurement::bloch(self.plan.qubits))?.reshape(&[
            self.rows(),
            self.plan.qubits,
            3,
        ])
    }

    /// Writes [`Self::bloch`] to `out`, which is in main memory.
    pub fn bloch_into<'o>(&self, out: impl Into<Out<'o>>) -> Result<()> {
        let measurement = Measurement::bloch(self.plan.qubits);
        let task = self.task(&measurement)?;
        let shape = [self.rows(), self.plan.qubits, 3];
        self.fill(&task, out.into().checked("the results are", self.real_type(), shape)?)
    }

    fn step(&self) -> BatchStep<'_> {
        BatchStep { plan: &self.plan, invalid: None, origin: self.source.origin() }
    }

    fn fill(&self, Task { plan, measurement }: &Task, out: Place) -> Result<()> {
        let engine = Engines::new(&self.options)?;
        let invalid = if self.gives_nan { Invalid::Skip } else { Invalid::Error };
        let has_finite_weights = self.plan.weights.iter().all(|weight| weight.is_finite());
        let of_states = match **measurement {
            // Encoding refuses such weights outright.
            Measurement::State if has_finite_weights || !self.gives_nan => {
                Some(self.plan_for_states()?)
            }
            _ => None,
        };
        let measure = |rows: &Input, [mut out]: [Place; 1]| {
            let rejected = match &of_states {
                Some(plan) => {
                    let mut norms = Buffer::of::<f64>(plan.norm_count(rows.count()))?;
                    engine.encode(plan, rows, invalid, out.reborrow(), norms.as_mut_slice())?
                }
                None => engine.measure(
                    plan,
                    rows,
                    invalid,
                    measurement,
                    out.reborrow().into_bytes()?,
                )?,
            };
            if !self.gives_nan {
                return Ok(((), rejected));
            }
            self.fill_with_nan(out.into_bytes()?, rows.count(), &rejected);
            Ok(((), Vec::new()))
        };
        self.step().walk(&self.source, [out], measure).map(drop)
    }

    /// Makes some of `count` rows of results NaN.
    fn fill_with_nan(&self, results: &mut [u8], count: usize, rows: &[usize]) {
        for row in rows {
            let row_bytes = results.len() / count;
            let bytes = &mut results[row * row_bytes..][..row_bytes];
            match self.real_type() {
                DType::F32 => bytemuck::cast_slice_mut(bytes).fill(f32::NAN),
                _ => bytemuck::cast_slice_mut(bytes).fill(f64::NAN),
            }
        }
    }

    fn real_type(&self) -> DType {
        self.plan.precision.dtype().real()
    }
}

pub(crate) fn allocate(dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let bytes =
        shape.iter().fold(dtype.size() as u128, |bytes, &size| bytes.saturating_mul(size as u128));
    memory::require(bytes, "use fewer rows, or measure less")?;
    Tensor::for_overwrite(dtype, shape)
}
