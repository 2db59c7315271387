//! Fidelities as a finite number of shots would estimate them.

use ketflow_encode::gram::{Compare, Mirror, Output, Region, Target};
use ketflow_tensor::Buffer;

use crate::{Precision, Result, Shots};

/// Passes each block on to `output`, with a binomial estimate in place of each entry.
pub struct Estimates<'a> {
    pub output: &'a mut dyn Output,
    pub shots: Shots,
}

impl Output for Estimates<'_> {
    fn fill(&mut self, region: Region, compare: &Compare) -> Result<()> {
        let Region { rows, columns, mirror } = region.clone();
        let width = columns.len();
        let mut exact = Buffer::of::<f64>(rows.len() * width)?;
        let exact_rows = exact.chunks_mut(width * size_of::<f64>());
        let target = Target::new(Precision::Complex128, exact_rows, &|_| Ok(()));
        compare(&if mirror == Mirror::Within { target.triangle() } else { target })?;
        let exact = exact.as_slice::<f64>();
        let shots = self.shots;
        let estimate = |row: usize, column: usize| {
            let mut draws = shots.draws(&[rows.start + row, columns.start + column]);
            draws.frequency(exact[row * width + column])
        };
        self.output.fill(region, &|target| {
            target.for_each_tile(0..rows.len(), width, |rows, columns| {
                let mut tile = Vec::with_capacity(rows.len() * columns.len());
                for row in rows.clone() {
                    tile.extend(columns.clone().map(|column| estimate(row, column)));
                }
                target.put(rows, columns.clone(), &tile, columns.len());
                Ok(())
            })
        })
    }
}
