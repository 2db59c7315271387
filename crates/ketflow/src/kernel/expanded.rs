//! Gram matrices of sparse rows that an offset makes dense, which is done a block at a time.

use std::ops::Range;

use ketflow_encode::gram::{Compare, Entries, Mirror, Output, Region};
use ketflow_runtime::steps;

use super::Kernel;
use crate::Result;
use crate::device::Engines;
use crate::device::gram::{Destination, Gram, Side};
use crate::source::Source;

const BLOCK_VALUES: usize = 4 << 20;

impl Kernel<'_> {
    pub(super) fn fill_expanded(&self, engines: &Engines, output: &mut dyn Output) -> Result<()> {
        let fill = |x: &Side, y: Option<Side>, output: &mut Shifted| {
            let entries = Entries::Fidelities(&self.plan);
            let output = Destination::Host(output);
            engines.gram(Gram { x: x.clone(), y, entries, memory: self.memory, output })
        };
        self.for_each_block("x", &self.x, 0, |rows, x| {
            let Some(y) = &self.y else {
                let output = &mut Shifted::new(output, rows.start, rows.start, false);
                fill(&x, None, output)?;
                return self.for_each_block("x", &self.x, rows.end, |columns, y| {
                    let output = &mut Shifted::new(output.output, rows.start, columns.start, true);
                    fill(&x, Some(y), output)
                });
            };
            self.for_each_block("y", y, 0, |columns, y| {
                let output = &mut Shifted::new(output, rows.start, columns.start, false);
                fill(&x, Some(y), output)
            })
        })
    }

    /// Gives `take` the blocks from row `first` on. A side that does not expand is one block.
    fn for_each_block(
        &self,
        name: &str,
        source: &Source,
        first: usize,
        mut take: impl FnMut(Range<usize>, Side) -> Result<()>,
    ) -> Result<()> {
        let step = self.step(&self.plan, name, source);
        let count = source.shape.count;
        let block = if source.expands() { BLOCK_VALUES / source.shape.width } else { count };
        for run in steps(first..count, block.max(1)) {
            source.with_run(run.clone(), |batch| {
                let error = |row| step.error(run.start + row, &batch.rows, row);
                take(run.clone(), Side { rows: batch.rows.clone(), error: &error })
            })?;
        }
        Ok(())
    }
}

/// A block of a larger matrix.
struct Shifted<'a> {
    output: &'a mut dyn Output,
    row: usize,
    column: usize,
    /// Whether it lies above the diagonal of a symmetric matrix.
    is_mirrored: bool,
}

impl<'a> Shifted<'a> {
    fn new(output: &'a mut dyn Output, row: usize, column: usize, is_mirrored: bool) -> Self {
        Self { output, row, column, is_mirrored }
    }
}

impl Output for Shifted<'_> {
    fn fill(&mut self, region: Region, compare: &Compare) -> Result<()> {
        let Region { rows, columns, mirror } = region;
        let shifted = Region {
            rows: self.row + rows.start..self.row + rows.end,
            columns: self.column + columns.start..self.column + columns.end,
            mirror: if self.is_mirrored { Mirror::Below } else { mirror },
        };
        self.output.fill(shifted, compare)
    }
}
