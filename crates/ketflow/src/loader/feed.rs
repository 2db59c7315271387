//! The raw rows of each step.

use ketflow_io::{Gathered, RowCursor};

use super::Shared;
use super::batch::{Step, Values};
use super::mixer::Mixer;
use super::permutation::permuted;
use crate::{Dataset, Result};

/// Even with random access, data up to this size is quicker to shuffle in memory.
const SMALL_BYTES: u128 = 64 << 20;
/// The share of the shuffling memory that a window takes. The rest is for the lanes' decoders.
const WINDOWS_IN_MEMORY: usize = 8;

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

pub struct Feed<'a> {
    shared: &'a Shared,
    key: u64,
    cursor: RowCursor<'a>,
    mixer: Option<Mixer<'a>>,
}

impl<'a> Feed<'a> {
    pub fn new(shared: &'a Shared, key: u64) -> Self {
        let dataset = &shared.dataset;
        let mixer = match shared.access {
            Access::Mixed(window) => Some(Mixer::new(dataset, &shared.parts, key, window)),
            _ => None,
        };
        Self { shared, key, cursor: RowCursor::new(dataset, &shared.parts), mixer }
    }

    pub fn step(&mut self, step: usize) -> Result<Step<'a>> {
        let Shared { dataset, loading, schedule, held, access, .. } = self.shared;
        let positions = schedule.positions(step);
        let header = dataset.header();
        if let Some(mixer) = &mut self.mixer {
            let (numbers, batch) = mixer.read(positions)?;
            return Ok(Step { shared: self.shared, numbers, values: Values::Read(batch) });
        }
        let number = |at| if loading.shuffle { permuted(self.key, header.rows(), at) } else { at };
        let numbers = positions.clone().map(number).collect();
        let values = match (access, held.get()) {
            (Access::Direct, _) => Values::Unread,
            (_, Some(all)) => Values::Among(all),
            (Access::Held, None) => {
                let all = dataset.read()?;
                Values::Among(held.get_or_init(|| all))
            }
            _ => {
                let mut rows = Gathered::new(header, positions.len())?;
                self.cursor.read(positions, &mut rows)?;
                Values::Read(rows.finish())
            }
        };
        Ok(Step { shared: self.shared, numbers, values })
    }
}
