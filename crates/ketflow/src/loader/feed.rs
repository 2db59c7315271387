//! The raw rows of each step.

use std::collections::VecDeque;
use std::sync::Arc;

use ketflow_io::{Gathered, RowCursor};

use super::Shared;
use super::batch::{RUN_BYTES, Step, Values};
use super::mixer::Mixer;
use super::permutation::Permutation;
use crate::{Dataset, Result};

/// Even with random access, data up to this size is quicker to shuffle in memory.
const SMALL_BYTES: u128 = 64 << 20;
/// The share of the shuffling memory that a window takes. The rest is for the lanes' decoders.
const WINDOWS_IN_MEMORY: usize = 8;

/// The most that is read for the shuffled steps ahead, where short rows share reads that way.
const AHEAD_BYTES: usize = 32 << 20;
/// What a row takes beside its values while it is read ahead: its number twice, and its request.
const AHEAD_ROW_BYTES: usize = 40;

/// How an epoch gets at its rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Each is read when it is needed.
    Direct,
    /// All are decoded once, and kept.
    Held,
    /// They are decoded in order.
    Streamed,
    /// By a [`Mixer`], with windows of this many rows.
    Mixed(usize),
}

impl Access {
    pub fn choose(dataset: &Dataset, shuffle: bool, memory: usize) -> Self {
        let header = dataset.header();
        let bytes = header.rows() as u128 * header.row_bytes() as u128;
        let can_hold = shuffle && bytes <= memory as u128;
        if dataset.has_random_access() {
            if can_hold && bytes <= SMALL_BYTES { Self::Held } else { Self::Direct }
        } else if can_hold {
            Self::Held
        } else if shuffle {
            // Each row has its number beside it.
            Self::Mixed((memory / WINDOWS_IN_MEMORY / (header.row_bytes() + 8)).max(1))
        } else {
            Self::Streamed
        }
    }
}

/// The rows of some steps, one step after another.
pub struct Feed<'a, S> {
    shared: &'a Shared,
    /// None if the rows are in order.
    permutation: Option<Permutation>,
    steps: S,
    cursor: RowCursor<'a>,
    mixer: Option<Mixer<'a>>,
    /// How many rows are read together, if not just those of one step.
    ahead_rows: Option<usize>,
    ahead: VecDeque<Step<'a>>,
}

impl<'a, S: Iterator<Item = usize>> Feed<'a, S> {
    pub fn new(shared: &'a Shared, key: u64, steps: S) -> Self {
        let Shared { dataset, loading, access, parts, .. } = shared;
        let mixer = match *access {
            Access::Mixed(window) => {
                let decoder_bytes = loading.memory - loading.memory / WINDOWS_IN_MEMORY;
                Some(Mixer::new(dataset, parts, key, window, decoder_bytes))
            }
            _ => None,
        };
        let header = dataset.header();
        let bytes = if loading.shuffle { loading.memory.min(AHEAD_BYTES) } else { RUN_BYTES };
        let rows = bytes / header.row_bytes().saturating_add(AHEAD_ROW_BYTES);
        // Rows in order are as close as if all were read.
        let shares_reads = dataset.shares_reads(if loading.shuffle { rows } else { header.rows() });
        let reads_ahead =
            *access == Access::Direct && rows / 2 >= loading.batch_size && shares_reads;
        Self {
            shared,
            permutation: loading.shuffle.then(|| Permutation::new(key, header.rows())),
            steps,
            cursor: RowCursor::new(dataset, parts),
            mixer,
            ahead_rows: reads_ahead.then_some(rows),
            ahead: VecDeque::new(),
        }
    }

    fn numbers(&self, step: usize) -> Vec<usize> {
        let positions = self.shared.schedule.positions(step);
        match &self.permutation {
            Some(permutation) => permutation.items(positions),
            None => positions.collect(),
        }
    }

    fn step(&mut self, step: usize) -> Result<Step<'a>> {
        let Shared { dataset, schedule, held, access, .. } = self.shared;
        let positions = schedule.positions(step);
        if let Some(mixer) = &mut self.mixer {
            let (numbers, batch) = mixer.read(positions)?;
            return Ok(Step {
                shared: self.shared,
                numbers,
                values: Values::Read(batch.into(), 0),
            });
        }
        let values = match (access, held.get()) {
            (Access::Direct, _) => Values::Unread,
            (_, Some(all)) => Values::Among(all),
            (Access::Held, None) => {
                let all = dataset.read()?;
                Values::Among(held.get_or_init(|| all))
            }
            _ => {
                let mut rows = Gathered::new(dataset.header(), positions.len())?;
                self.cursor.read(positions, &mut rows)?;
                Values::Read(rows.finish().into(), 0)
            }
        };
        Ok(Step { shared: self.shared, numbers: self.numbers(step), values })
    }

    /// Reads the next steps, up to `rows` rows. After a fault each is left to read its own.
    fn read_ahead(&mut self, rows: usize) -> Result<()> {
        let shared = self.shared;
        let steps: Vec<_> = self.steps.by_ref().take(rows / shared.loading.batch_size).collect();
        let numbers: Vec<_> = steps.into_iter().map(|step| self.numbers(step)).collect();
        let batch = shared.dataset.take_at_once(&numbers.concat())?.map(Arc::new);
        let mut first = 0;
        for numbers in numbers {
            let values = batch.clone().map_or(Values::Unread, |batch| Values::Read(batch, first));
            first += numbers.len();
            self.ahead.push_back(Step { shared, numbers, values });
        }
        Ok(())
    }
}

impl<'a, S: Iterator<Item = usize>> Iterator for Feed<'a, S> {
    type Item = Result<Step<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let Some(rows) = self.ahead_rows else {
            return self.steps.next().map(|step| self.step(step));
        };
        if self.ahead.is_empty()
            && let Err(error) = self.read_ahead(rows)
        {
            return Some(Err(error));
        }
        self.ahead.pop_front().map(Ok)
    }
}
