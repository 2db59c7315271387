use ketflow_encode::cpu;
use ketflow_runtime::steps;

use crate::rows::Rows;
use crate::states::{Outcome, floats, norms};
use crate::{
    Batch, Data, Device, Encoding, Error, Labels, Options, Plan, Result, RowInfo, States, Tensor,
    TensorView, threads,
};

/// The states that [`Encoder::stream`] holds at a time, unless one alone is larger.
const STREAM_BYTES: usize = 8 << 20;

/// Data and an encoding that have been checked against each other.
///
/// ```
/// use ketflow::{Encoder, Encoding, Options, TensorView};
///
/// let rows = TensorView::from_slice(&[0.5f32; 3000], &[300, 10])?;
/// let encoder = Encoder::new(rows, &Encoding::Angle, &Options::default())?;
/// assert_eq!((encoder.rows(), encoder.plan().qubits), (300, 10));
///
/// let mut seen = 0;
/// encoder.stream(|states| Ok(seen += states.rows.numbers.len()))?;
/// assert_eq!(seen, 300);
/// # Ok::<(), ketflow::Error>(())
/// ```
pub struct Encoder<'a> {
    pub(crate) source: Rows<'a>,
    options: Options,
    plan: Plan,
    state_bytes: usize,
}

impl<'a> Encoder<'a> {
    /// Checks everything that does not depend on the values, and sorts sparse data into rows.
    pub fn new(data: impl Into<Data<'a>>, encoding: &Encoding, options: &Options) -> Result<Self> {
        let mut source = Rows::new(data.into(), encoding, options.layout.as_ref())?;
        let plan = encoding.plan(source.width, source.dtype, options.qubits, options.order)?;
        let state_bytes = plan.state_bytes(options.dtype)?;
        source.compress()?;
        Ok(Self { source, options: options.clone(), plan, state_bytes })
    }

    /// The number of rows, before any are skipped.
    pub fn rows(&self) -> usize {
        self.source.count
    }

    /// The qubits, order and recipe.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The options in force.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The bytes that all the states take.
    pub fn bytes(&self) -> u128 {
        self.source.count as u128 * self.state_bytes as u128
    }

    /// The shape of all the states.
    pub fn shape(&self) -> [usize; 2] {
        [self.source.count, 1 << self.plan.qubits]
    }

    /// Makes all the states, in main memory whichever device works them out. Fails before allocating them if they cannot fit.
    pub fn run(&self) -> Result<States> {
        let way_out = "use fewer rows or qubits, or complex64, or sparse states, or stream to a file with `ketflow encode`";
        States::make(
            &self.plan,
            self.options.dtype,
            0..self.source.count,
            way_out,
            |states, norms| self.encode_all(states, norms),
        )
    }

    /// Writes all the states to `out`, which must have their size and be aligned for their type.
    ///
    /// If rows are skipped, the others move to the front and the rest of `out` is zeroed.
    /// After an error `out` holds some states and some rubbish.
    pub fn run_into(&self, out: &mut [u8]) -> Result<RowInfo> {
        let (needed, alignment) = (self.bytes(), self.options.dtype.dtype().real().size());
        if out.len() as u128 != needed {
            return Err(Error::Argument(format!(
                "out has {} bytes, and the states need {needed}",
                out.len()
            )));
        }
        if out.as_ptr().align_offset(alignment) != 0 {
            return Err(Error::Argument(format!("out is not aligned to {alignment} bytes")));
        }
        let mut norms = norms(&self.plan, self.source.count)?;
        let Outcome { skipped, labels } = self.encode_all(out, floats(&mut norms))?;
        let end = Tensor::close_gaps(out, self.state_bytes, &skipped);
        cpu::fill(&mut out[end..])?;
        Ok(RowInfo::new(0..self.source.count, &skipped, labels, norms))
    }

    /// Gives `take` the states in order, a few megabytes at a time.
    pub fn stream(&self, mut take: impl FnMut(States) -> Result<()>) -> Result<()> {
        let step = (STREAM_BYTES / self.state_bytes).max(1);
        let encode = |first: usize, rows: TensorView, labels: Option<Labels>| {
            steps(0..rows.shape()[0], step).try_for_each(|run| {
                let labels = labels.as_ref().map(|labels| labels.slice(run.clone()));
                take(self.states_of(first + run.start, &rows.slice(0, run), labels)?)
            })
        };
        self.source.for_each_batch(encode)
    }

    /// Makes the state of one row, and decodes little else.
    pub fn run_row(&self, row: usize) -> Result<States> {
        let missing = || {
            let count = self.source.count;
            Error::Argument(format!("there is no row {row}: the data has {count}, counted from 0"))
        };
        let Some(dataset) = self.source.streamed() else {
            (row < self.source.count).then_some(()).ok_or_else(missing)?;
            return self.states_of(row, &self.source.all(&mut None)?.slice(0, row..row + 1), None);
        };
        let part = dataset.parts().find(|part| part.contains(&row)).ok_or_else(missing)?;
        for batch in dataset.batches(part) {
            let (first, Batch { values, labels }) = batch?;
            if row < first + values.shape()[0] {
                let own = row - first..row - first + 1;
                let rows = self.source.arranged(values.view())?.slice(0, own.clone());
                return self.states_of(row, &rows, labels.map(|labels| labels.slice(own)));
            }
        }
        Err(missing())
    }

    /// The gradient by each value of the data, in its shape, given that by each amplitude.
    ///
    /// It is worked out on the CPU, and is float64 or, for complex data, complex128. The gradient by
    /// a complex number z is dL/d(re z) + i dL/d(im z), as in torch.
    pub fn gradient(&self, upstream: &TensorView) -> Result<Tensor> {
        if self.source.is_sparse() {
            return Err(Error::Argument("sparse data has no gradient; make it dense".into()));
        }
        let by_row = ketflow_encode::gradient(&self.plan, &self.source.all(&mut None)?, upstream)?;
        self.source.unarranged(by_row)
    }

    /// The states of some rows, from number `first` on.
    fn states_of(&self, first: usize, rows: &TensorView, labels: Option<Labels>) -> Result<States> {
        let (numbers, way_out) = (first..first + rows.shape()[0], "use fewer qubits, or complex64");
        States::make(&self.plan, self.options.dtype, numbers, way_out, |states, norms| {
            Ok(Outcome { skipped: self.encode_rows(first, rows, states, norms)?, labels })
        })
    }

    /// Each thread decodes a part, and encodes each batch while that is in its cache.
    fn encode_all(&self, mut states: &mut [u8], mut norms: &mut [f64]) -> Result<Outcome> {
        let Some(dataset) = self.source.streamed() else {
            let skipped = self.encode_rows(0, &self.source.all(&mut None)?, states, norms)?;
            return Ok(Outcome { skipped, labels: None });
        };
        let tasks = dataset.parts().map(|part| {
            (front(&mut states, part.len() * self.state_bytes), front(&mut norms, part.len()), part)
        });
        let outcomes = threads::map(tasks, |(mut states, mut norms, part)| {
            let outcomes = dataset.batches(part).map(|batch| {
                let (first, batch) = batch?;
                let (rows, count) =
                    (self.source.arranged(batch.values.view())?, batch.values.shape()[0]);
                let states = front(&mut states, count * self.state_bytes);
                let skipped = self.encode_rows(first, &rows, states, front(&mut norms, count))?;
                Ok(Outcome {
                    skipped: skipped.iter().map(|row| first + row).collect(),
                    labels: batch.labels,
                })
            });
            outcomes.collect::<Result<Vec<_>>>()
        })?;
        let mut all = Outcome { skipped: Vec::new(), labels: self.source.no_labels().cloned() };
        for Outcome { skipped, labels } in outcomes.into_iter().flatten() {
            all.skipped.extend(skipped);
            if let (Some(all), Some(more)) = (&mut all.labels, labels) {
                all.append(more);
            }
        }
        Ok(all)
    }

    /// Encodes rows that start at number `first`. The skipped ones are counted from there.
    fn encode_rows(
        &self,
        first: usize,
        rows: &TensorView,
        states: &mut [u8],
        norms: &mut [f64],
    ) -> Result<Vec<usize>> {
        let Options { dtype, invalid, device, .. } = self.options;
        let skipped = match device {
            Device::Cpu => cpu::encode(&self.plan, rows, dtype, invalid, states, norms),
            #[cfg(feature = "cuda")]
            Device::Cuda(ordinal) => self.encode_through_gpu(ordinal, rows, states, norms),
        };
        skipped.map_err(|error| self.source.located(error, first))
    }
}

/// Splits off the first `len` items, or nothing from a list that is not in use.
pub(crate) fn front<'s, T>(items: &mut &'s mut [T], len: usize) -> &'s mut [T] {
    items.split_off_mut(..len).unwrap_or_default()
}
