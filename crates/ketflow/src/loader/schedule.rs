//! Which positions of an epoch's order make up each step of a rank.

use std::ops::Range;

use super::LoaderOptions;
use crate::{Error, Result};

pub struct Schedule {
    pub steps: usize,
    shard: Range<usize>,
    batch_size: usize,
}

impl Schedule {
    pub fn new(rows: usize, options: &LoaderOptions) -> Result<Self> {
        let &LoaderOptions { batch_size, rank, world_size, drop_last, .. } = options;
        if batch_size == 0 || rank >= world_size {
            return Err(Error::Argument(format!(
                "batch_size is at least 1 and rank is below world_size, but they are {batch_size}, {rank} and {world_size}"
            )));
        }
        let fewest = rows / world_size;
        let most = rows.div_ceil(world_size);
        let start = |rank: usize| rank * fewest + rank.min(rows % world_size);
        let steps = if drop_last { fewest / batch_size } else { most.div_ceil(batch_size) };
        if steps > fewest {
            return Err(Error::Argument(format!(
                "{world_size} ranks cannot share {rows} rows in equally many batches of up to {batch_size}; set drop_last"
            )));
        }
        Ok(Self { steps, shard: start(rank)..start(rank + 1), batch_size })
    }

    /// A rank that would run out a step early keeps a row back, since an empty batch has no loss.
    pub fn positions(&self, step: usize) -> Range<usize> {
        let start = |step: usize| {
            let latest = self.shard.len() - (self.steps - step);
            self.shard.start + step.saturating_mul(self.batch_size).min(latest)
        };
        start(step)..start(step + 1)
    }
}
