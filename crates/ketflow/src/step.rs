//! The one path of a batch. It alone numbers rows, skips them, keeps their labels and places errors.

use std::ops::Range;

use crate::device::{Engine, Input, Place};
use crate::scaling::Scaling;
use crate::states::positions_without;
use crate::{
    Array, DType, Dataset, Error, Invalid, Labels, Plan, Result, RowInfo, RowNumbers, States,
    Tensor, interrupt, memory, threads,
};

/// Rows that are at hand.
#[derive(Clone)]
pub struct Batch<'a> {
    pub rows: Input<'a>,
    pub labels: Option<&'a Labels>,
}

impl Batch<'_> {
    /// Gives `take` the batch, after any scaling.
    pub(crate) fn scaled<T>(
        self,
        scaling: Option<&Scaling>,
        take: impl FnOnce(Batch) -> Result<T>,
    ) -> Result<T> {
        let Some(scaling) = scaling else { return take(self) };
        let scaled = scaling.apply(&self.rows)?;
        take(Batch { rows: scaled.as_rows(), labels: self.labels })
    }
}

pub type Take<'a> = &'a mut dyn FnMut(Batch) -> Result<()>;

/// Rows in parts, which threads read side by side.
pub trait Batches: Sync {
    /// The number of each row in the data.
    fn numbers(&self) -> RowNumbers;

    /// An empty list of the labels' type, if there are labels.
    fn empty_labels(&self) -> Option<Labels>;

    /// The positions of each part's rows, in order.
    fn parts(&self) -> Vec<Range<usize>>;

    /// Gives `take` the batches of one part, in order.
    fn read(&self, part: Range<usize>, take: Take) -> Result<()>;
}

/// Some rows of a batch whose first has the number `first`.
pub struct Run<'a> {
    pub first: usize,
    pub batch: &'a Batch<'a>,
    pub rows: Range<usize>,
}

impl Batches for Run<'_> {
    fn numbers(&self) -> RowNumbers {
        RowNumbers::Run(self.first + self.rows.start..self.first + self.rows.end)
    }

    fn empty_labels(&self) -> Option<Labels> {
        self.batch.labels.map(|labels| labels.slice(0..0))
    }

    fn parts(&self) -> Vec<Range<usize>> {
        Vec::from_iter(Some(0..self.rows.len()))
    }

    fn read(&self, _: Range<usize>, take: Take) -> Result<()> {
        let labels = self.batch.labels.map(|labels| labels.slice(self.rows.clone()));
        take(Batch { rows: self.batch.rows.slice(self.rows.clone()), labels: labels.as_ref() })
    }
}

/// What errors say of where a row is.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Unnamed,
    Named(&'a str),
    /// The file and line of this data set's row.
    Rows(&'a Dataset),
}

pub struct BatchStep<'a> {
    pub plan: &'a Plan,
    /// None if the call cannot skip rows.
    pub invalid: Option<Invalid>,
    pub origin: Origin<'a>,
}

/// What is left after all batches.
pub struct Walked<T> {
    /// What the work made of each.
    pub results: Vec<T>,
    /// The positions of the skipped rows, rising.
    pub skipped: Vec<usize>,
    /// The other rows, without norms.
    pub rows: RowInfo,
}

/// What some batches have left, in their order.
struct Done<T> {
    results: Vec<T>,
    skipped: Vec<usize>,
    labels: Vec<Labels>,
}

impl<T> Done<T> {
    fn new() -> Self {
        Self { results: Vec::new(), skipped: Vec::new(), labels: Vec::new() }
    }

    fn joined(parts: Vec<Self>) -> Self {
        let mut all = Self::new();
        for part in parts {
            all.results.extend(part.results);
            all.skipped.extend(part.skipped);
            all.labels.extend(part.labels);
        }
        all
    }
}

impl BatchStep<'_> {
    /// The error for row `number` of the data, which is at `position` in `rows` and has no state.
    pub fn error(&self, number: usize, rows: &Input, position: usize) -> Error {
        let place = match self.origin {
            Origin::Unnamed => None,
            Origin::Named(name) => Some(name.into()),
            Origin::Rows(dataset) => Some(dataset.locate(number)),
        };
        let way_out = match self.invalid {
            Some(_) => "set `invalid` to \"skip\" to leave such rows out",
            None => "correct it or remove it",
        };
        match rows.slice(position..position + 1).with_host(|row| self.plan.explain(&row)) {
            Ok(cause) => Error::Row { row: number, place, cause, way_out },
            Err(error) => error,
        }
    }

    /// Has `work` fill each batch's share of `places` while its rows are in that thread's cache.
    ///
    /// `work` gives its result, and the positions in the batch of the rows that have no state.
    pub fn walk<T: Send, const N: usize>(
        &self,
        batches: &dyn Batches,
        mut places: [Place; N],
        work: impl Fn(&Input, [Place; N]) -> Result<(T, Vec<usize>)> + Sync,
    ) -> Result<Walked<T>> {
        let numbers = batches.numbers();
        let walk_part = |(mut places, part): ([Place; N], Range<usize>)| {
            let mut first = part.start;
            let mut done = Done::new();
            batches.read(part, &mut |Batch { rows, labels }| {
                let (result, rejected) =
                    work(&rows, places.each_mut().map(|place| place.front(rows.count())))?;
                if self.invalid != Some(Invalid::Skip)
                    && let Some(&row) = rejected.first()
                {
                    return Err(self.error(numbers.get(first + row), &rows, row));
                }
                done.results.push(result);
                done.skipped.extend(rejected.iter().map(|row| first + row));
                done.labels.extend(labels.cloned());
                first += rows.count();
                Ok(())
            })?;
            Ok(done)
        };
        let parts = batches.parts();
        let Done { results, skipped, labels: runs } = if let [part] = &parts[..] {
            // Sharing out and joining would cost more than a small batch does.
            interrupt::poll()?;
            walk_part((places, part.clone()))?
        } else {
            let share =
                |part: Range<usize>| (places.each_mut().map(|place| place.front(part.len())), part);
            Done::joined(threads::map(parts.into_iter().map(share), walk_part)?)
        };
        let mut labels = batches.empty_labels();
        if let Some(all) = &mut labels {
            runs.into_iter().for_each(|run| all.append(run));
        }
        Ok(Walked { results, rows: RowInfo::without(&skipped, numbers, labels), skipped })
    }

    /// [`Self::walk`] for work that also finds the norms, if the plan has any.
    pub fn walk_with_norms<T: Send>(
        &self,
        batches: &dyn Batches,
        place: Place,
        work: impl Fn(&Input, Place, &mut [f64]) -> Result<(T, Vec<usize>)> + Sync,
    ) -> Result<Walked<T>> {
        if !self.plan.normalises() {
            return self.walk(batches, [place], |rows, [place]| work(rows, place, &mut []));
        }
        let mut norms = Tensor::for_overwrite(DType::F64, &[batches.numbers().len()])?;
        let mut walked =
            self.walk(batches, [place, Place::of(&mut norms)], |rows, [place, norms]| {
                work(rows, place, bytemuck::cast_slice_mut(norms.into_bytes()?))
            })?;
        norms.remove_rows(&walked.skipped);
        walked.rows.norms = Some(norms);
        Ok(walked)
    }

    /// Writes the states. Those of skipped rows are still among them.
    pub fn encode(
        &self,
        engine: &Engine,
        batches: &dyn Batches,
        states: Place,
    ) -> Result<Walked<()>> {
        let invalid = self.invalid.unwrap_or(Invalid::Error);
        self.walk_with_norms(batches, states, |rows, states, norms| {
            Ok(((), engine.encode(self.plan, rows, invalid, states, norms)?))
        })
    }

    /// Makes the states on the engine's device. `way_out` says what to do if they cannot fit.
    pub fn states(&self, engine: &Engine, batches: &dyn Batches, way_out: &str) -> Result<States> {
        let &Plan { qubits, order, precision, .. } = self.plan;
        let shape = [batches.numbers().len(), 1 << qubits];
        let mut amplitudes = engine.allocate(precision.dtype(), shape, way_out)?;
        let Walked { skipped, rows, .. } = self.encode(engine, batches, amplitudes.place())?;
        // A few states should not hold on to the memory of all, and threads can share a copy.
        if 2 * skipped.len() > rows.numbers.len()
            && let Array::Host(all) = &mut amplitudes
            && memory::require((rows.numbers.len() * self.plan.state_bytes()?) as u128, "").is_ok()
        {
            *all = all.take_rows(&positions_without(&skipped, shape[0]))?;
        } else {
            amplitudes.remove_rows(&skipped)?;
        }
        Ok(States { amplitudes, qubits, order, rows })
    }
}
