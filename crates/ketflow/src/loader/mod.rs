//! Batches of states for training.

mod batch;
mod epoch;
mod feed;
mod group;
mod mixer;
mod permutation;
mod schedule;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ketflow_encode::Purpose;
use ketflow_encode::Rows;
use ketflow_io::{Gathered, RowCursor};

pub use self::epoch::Epoch;
use self::feed::Access;
pub(crate) use self::permutation::mix;
use self::schedule::Schedule;
use crate::data::RowShape;
use crate::source::Source;
use crate::{
    Batch, Dataset, Encoding, Error, Label, Labels, Options, Plan, ReadOptions, Result, Sparse,
};

/// How many rows a fingerprint looks at. Stored checkpoints depend on it.
const SAMPLED_ROWS: usize = 32;

/// How a [`Loader`] orders and shares out the rows.
#[derive(Clone, Debug)]
pub struct LoaderOptions {
    /// The most rows in a batch.
    pub batch_size: usize,
    /// Whether each epoch has an order of its own, which follows from a seed and its number.
    pub shuffle: bool,
    /// Whether to leave out the rows that make no full batch on every rank.
    pub drop_last: bool,
    /// How many batches are made ahead, from 1. Small ones count in groups of 1 MiB.
    pub prefetch: usize,
    /// This process's number, from 0.
    pub rank: usize,
    /// How many processes share the rows.
    pub world_size: usize,
    /// The bytes of raw rows that shuffling may hold.
    pub memory: usize,
}

impl Default for LoaderOptions {
    fn default() -> Self {
        Self {
            batch_size: 64,
            shuffle: false,
            drop_last: false,
            prefetch: 2,
            rank: 0,
            world_size: 1,
            memory: 1 << 30,
        }
    }
}

/// Gives every row once an epoch, in batches that are read and encoded ahead of their use.
///
/// ```
/// use ketflow::{Dataset, Encoding, Loader, LoaderOptions, Options, ReadOptions, Tensor};
///
/// let rows = Dataset::from_tensor(Tensor::from_slice(&[0.5; 300], &[100, 3])?, &ReadOptions::default())?;
/// let loading = LoaderOptions { shuffle: true, ..Default::default() };
/// let loader = Loader::new(rows, &Encoding::Angle, &Options::default(), loading)?;
///
/// let mut seen = Vec::new();
/// for batch in loader.epoch(7, 0, 0..loader.steps())? {
///     seen.extend(batch?.rows.numbers.to_vec());
/// }
/// seen.sort();
/// assert_eq!(seen, (0..100).collect::<Vec<_>>());
/// # Ok::<(), ketflow::Error>(())
/// ```
pub struct Loader(Arc<Shared>);

struct Shared {
    dataset: Dataset,
    parts: Vec<Range<usize>>,
    shape: RowShape,
    plan: Plan,
    options: Options,
    loading: LoaderOptions,
    schedule: Schedule,
    access: Access,
    held: OnceLock<Batch>,
}

impl Loader {
    /// Checks everything that does not depend on the values.
    pub fn new(
        mut dataset: Dataset,
        encoding: &Encoding,
        options: &Options,
        loading: LoaderOptions,
    ) -> Result<Self> {
        // Workers that are forked for each epoch would each verify them again.
        dataset.verify_checksums()?;
        let mut shape = RowShape::of(&(&dataset).into(), encoding, options)?;
        let plan = shape.plan(encoding, options, Purpose::States)?;
        if !shape.is_as_stored() {
            let unscaled = RowShape { scaling: None, ..shape.clone() };
            dataset = in_memory(Source::new((&dataset).into(), unscaled)?)?;
            shape = RowShape { layout: None, is_one_row: false, ..shape };
        }
        let schedule = Schedule::new(shape.count, &loading)?;
        let access = Access::choose(&dataset, loading.shuffle, loading.memory);
        let parts =
            if dataset.has_random_access() { Vec::new() } else { dataset.parts().collect() };
        let (options, held) = (options.clone(), OnceLock::new());
        let shared =
            Shared { dataset, parts, shape, plan, options, loading, schedule, access, held };
        Ok(Self(Arc::new(shared)))
    }

    /// The batches in an epoch, which are as many for every rank.
    pub fn steps(&self) -> usize {
        self.0.schedule.steps
    }

    /// Starts making those batches of an epoch that have these rising numbers.
    ///
    /// Every rank needs the same `seed`.
    pub fn epoch(
        &self,
        seed: u64,
        epoch: u64,
        steps: impl Iterator<Item = usize> + Send + 'static,
    ) -> Result<Epoch> {
        let end = self.steps();
        Epoch::start(
            self.0.clone(),
            mix(mix(0, seed), epoch),
            steps.take_while(move |step| *step < end),
        )
    }

    /// A hash of the data's shape, of rows sampled from it, and of any blocks that it is shuffled in.
    pub fn fingerprint(&self) -> Result<u64> {
        let Shared { dataset, parts, access, .. } = &*self.0;
        let header = dataset.header();
        let numbers = |hash, numbers: &mut dyn Iterator<Item = usize>| {
            numbers.fold(hash, |hash, number| mix(hash, number as u64))
        };
        let bytes = |hash, bytes: &[u8]| {
            numbers(mix(hash, bytes.len() as u64), &mut bytes.iter().map(|&byte| byte.into()))
        };
        let mut hash = numbers(0, &mut header.shape.iter().copied());
        if let Access::Mixed(window) = access {
            hash = numbers(mix(hash, *window as u64), &mut parts.iter().map(|part| part.end));
        }
        let mut cursor = RowCursor::new(dataset, parts);
        for row in (0..header.rows()).step_by(header.rows().div_ceil(SAMPLED_ROWS).max(1)) {
            let sample = if dataset.has_random_access() {
                dataset.take(&[row])
            } else {
                let mut one = Gathered::new(header, 1)?;
                cursor.read(row..row + 1, &mut one).map(|()| one.finish())
            };
            // A checkpoint is wanted most just after a damaged file has ended the epoch.
            if let Err(Error::Format { .. }) = sample {
                continue;
            }
            let Batch { values, labels } = sample?;
            let label = match &labels {
                Some(Labels::Numbers { bytes, .. }) => bytes,
                Some(Labels::Text(texts)) => texts[0].as_bytes(),
                None => &[],
            };
            hash = bytes(bytes(hash, values.bytes()), label);
        }
        Ok(hash)
    }
}

/// Rows that are not those along the stored axis 0, as a data set in which they are.
fn in_memory(source: Source) -> Result<Dataset> {
    let label = source.all_labels()?.map(Label::Values);
    let options = ReadOptions { label, ..ReadOptions::default() };
    let copy = |rows: Rows| match rows {
        Rows::Sparse(csr, _) => Dataset::from_sparse(Sparse::Rows(csr.clone()), &options),
        Rows::Dense(view) => Dataset::from_tensor(view.to_tensor()?, &options),
    };
    source.with_all(|batch| batch.rows.with_host(copy))
}
