//! One task's state: made, measured, and unwound together with its gradient.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, interrupt, threads};
use ketflow_tensor::Buffer;

use super::blocks::blocks;
use super::lanes::{Lanes, total};
use super::schedule::{CHUNK_BITS, Pass, Readout, Schedule, sum_count};
use super::unitary::Unitary;
use super::written_start::WrittenStart;
use super::{diagonal, product_start, rotation};
use crate::cpu::batch::Batch;
use crate::cpu::chain::Chain;
use crate::cpu::vector::{Planes, Real, load};
use crate::{Stage, Start};

/// Ctrl-C is looked for after about this many vectors have gone through a stage.
const POLL_VECTORS: usize = 1 << 16;

pub struct Simulator<'a, T: Real> {
    pub batch: &'a Batch<'a>,
    pub schedule: &'a Schedule<'a>,
    state: Buffer,
    /// The gradient by the state, in a backward pass.
    gradient: Buffer,
    /// As long as a block.
    scratch: Buffer,
    /// None for a product.
    pub start: Option<WrittenStart>,
    /// What each stage's gradient takes, those of the start first, with a row in each lane.
    sums: Vec<T::Lanes>,
    /// Each observable's mean or, in a backward pass, the gradient by it.
    means: Vec<T::Lanes>,
}

impl<'a, T: Real> Simulator<'a, T> {
    pub fn new(
        batch: &'a Batch<'a>,
        schedule: &'a Schedule<'a>,
        rows: Range<usize>,
        is_backward: bool,
    ) -> Result<Self> {
        let stages = schedule.passes.iter().flat_map(|pass| &*pass.stages);
        let sums = 4 * schedule.product().len() + stages.map(sum_count).sum::<usize>();
        Ok(Self {
            batch,
            schedule,
            state: Buffer::of::<Planes<T>>(schedule.state_len())?,
            gradient: Buffer::of::<Planes<T>>(if is_backward { schedule.state_len() } else { 0 })?,
            scratch: Buffer::of::<Planes<T>>(schedule.block_len())?,
            start: match batch.plan.start {
                Start::Product(_) => None,
                _ => Some(WrittenStart::new::<T>(batch, rows)?),
            },
            sums: vec![Zeroable::zeroed(); if is_backward { sums } else { 0 }],
            means: match &schedule.readout {
                Readout::Means(means) => means.room::<T>(),
                _ => Vec::new(),
            },
        })
    }

    /// Makes the state.
    pub fn run<S: Simd>(&mut self, simd: S, lanes: Lanes<T>) -> Result<()> {
        let state = self.state.as_mut_slice();
        match &self.start {
            Some(start) => start.load(simd, lanes, state),
            None => product_start::write(simd, lanes, self.schedule.product(), state),
        }
        for pass in &self.schedule.passes {
            for_each_block(
                pass,
                lanes,
                [self.state.as_mut_slice()],
                self.scratch.as_mut_slice(),
                |lanes, [state], scratch| apply(simd, lanes, &pass.stages, state, scratch),
            )?;
        }
        Ok(())
    }

    /// Writes the rows' results.
    pub fn measure<S: Simd>(&mut self, simd: S, lanes: Lanes<T>, out: &mut [T]) -> Result<()> {
        let state = self.state.as_slice::<Planes<T>>();
        let scratch = self.scratch.as_mut_slice::<Planes<T>>();
        let means = match &self.schedule.readout {
            Readout::State(indices) => return indices.store(simd, lanes, state, scratch, out),
            Readout::Probabilities(indices) => {
                return indices.probabilities(simd, lanes, state, out);
            }
            Readout::Means(means) => means,
        };
        let len = scratch.len();
        let blocks;
        let shares = if len == state.len() {
            let scratch = &mut scratch.as_flattened_mut()[..len];
            means.of_block(simd, lanes, state, scratch, &mut self.means);
            std::slice::from_ref(&self.means)
        } else {
            blocks = threads::map(0..state.len() / len, |block| {
                let lanes = lanes.in_block(block, len);
                let mut scratch = Buffer::of::<T::Lanes>(len)?;
                let mut share = means.room::<T>();
                means.of_block(simd, lanes, state, scratch.as_mut_slice(), &mut share);
                Ok(share)
            })?;
            &blocks[..]
        };
        for observable in 0..means.observables {
            let mut mean = T::Lanes::zeroed();
            total(lanes, shares.iter().map(|share| &share[observable]), &mut mean);
            let of_rows = &mean.as_ref()[lanes.row.unwrap_or(0)..][..lanes.count];
            for (row, mean) in of_rows.iter().enumerate() {
                out[row * means.observables + observable] = *mean;
            }
        }
        Ok(())
    }

    /// Makes the gradient by the state from that by the rows' results.
    pub fn seed<S: Simd>(&mut self, simd: S, lanes: Lanes<T>, upstream: &[T]) -> Result<()> {
        let state = self.state.as_slice::<Planes<T>>();
        let gradient = self.gradient.as_mut_slice::<Planes<T>>();
        match &self.schedule.readout {
            Readout::State(indices) => indices.load(simd, lanes, upstream, gradient),
            Readout::Probabilities(indices) => {
                indices.seed_probabilities(simd, lanes, state, upstream, gradient)
            }
            Readout::Means(means) => {
                let by_lane = &mut self.means[..means.observables];
                for (observable, by_lane) in by_lane.iter_mut().enumerate() {
                    for (lane, value) in by_lane.as_mut().iter_mut().enumerate() {
                        *value =
                            upstream[lane.min(lanes.count - 1) * means.observables + observable];
                    }
                }
                let len = self.schedule.block_len();
                if len == state.len() {
                    means.seed_block(
                        simd,
                        lanes,
                        state,
                        by_lane,
                        gradient,
                        &mut self.scratch.as_mut_slice()[..len],
                    );
                    return Ok(());
                }
                threads::for_each(gradient.chunks_mut(len).enumerate(), |(block, gradient)| {
                    let mut scratch = Buffer::of::<T::Lanes>(len)?;
                    means.seed_block(
                        simd,
                        lanes.in_block(block, len),
                        state,
                        by_lane,
                        gradient,
                        scratch.as_mut_slice(),
                    );
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    /// Undoes every stage on the state and its gradient, and keeps the rows' sums.
    ///
    /// An amplitude start writes its gradient to `features`.
    pub fn unwind<S: Simd>(&mut self, simd: S, lanes: Lanes<T>, features: &mut [T]) -> Result<()> {
        let mut sums = &mut self.sums[..];
        for pass in self.schedule.passes.iter().rev() {
            let states = [self.state.as_mut_slice(), self.gradient.as_mut_slice()];
            let shares = for_each_block(
                pass,
                lanes,
                states,
                self.scratch.as_mut_slice(),
                |lanes, [state, gradient], scratch| {
                    undo(simd, lanes, &pass.stages, [state, gradient, scratch])
                },
            )?;
            let of_pass;
            (sums, of_pass) = sums.split_at_mut(sums.len() - shares[0].len());
            for (number, sum) in of_pass.iter_mut().enumerate() {
                total(lanes, shares.iter().map(|share| &share[number]), sum);
            }
        }
        if let Some(start) = &self.start {
            return start.pull_back(simd, lanes, self.gradient.as_slice(), features);
        }
        let states = [self.state.as_mut_slice(), self.gradient.as_mut_slice()];
        product_start::unwind(
            simd,
            lanes,
            self.schedule.product(),
            states,
            self.schedule.block_len(),
            sums,
        )
    }

    /// Hands on the sums of a vector of rows, once all of them are unwound.
    #[simd]
    pub fn chain<S: Simd>(&self, simd: S, units: &[Planes<T>], chain: &mut Chain<T>) {
        let (of_start, mut sums) = self.sums.split_at(4 * self.schedule.product().len());
        for (factors, sums) in self.schedule.product().iter().zip(of_start.as_chunks().0) {
            chain.add_run(simd, factors, units, sums);
        }
        for stage in self.schedule.passes.iter().flat_map(|pass| &*pass.stages) {
            let of_stage;
            (of_stage, sums) = sums.split_at(sum_count(stage));
            match stage {
                Stage::Gate { factors, .. } => {
                    chain.add_run(simd, factors, units, &of_stage.as_chunks().0[0])
                }
                Stage::Diagonal(terms) => {
                    for (&(_, angle), sum) in terms.iter().zip(of_stage) {
                        chain.add_angle(simd, angle, load::<S, T>(simd, sum));
                    }
                }
                Stage::Unitary { .. } => {}
            }
        }
    }
}

/// Gives `work` each block of some states, in one piece, and a scratch as long.
fn for_each_block<T: Real, R: Send, const N: usize>(
    pass: &Pass,
    lanes: Lanes<T>,
    states: [&mut [Planes<T>]; N],
    scratch: &mut [Planes<T>],
    work: impl Fn(Lanes<T>, [&mut [Planes<T>]; N], &mut [Planes<T>]) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    const CHUNK: usize = 1 << CHUNK_BITS;
    let Some(subspace) = &pass.blocks else { return Ok(vec![work(lanes, states, scratch)?]) };
    let len = CHUNK << subspace.dimension();
    let mut chunks = states.map(|state| state.as_chunks_mut::<CHUNK>().0.iter_mut());
    let chunks = (0..chunks[0].len())
        .map(|_| chunks.each_mut().map(|chunks| chunks.next().expect("the states are as long")));
    threads::map(blocks(subspace, chunks).into_iter().enumerate(), |(number, mut block)| {
        let mut memory = Buffer::of::<Planes<T>>((N + 1) * len)?;
        let (scratch, copies) = memory.as_mut_slice::<Planes<T>>().split_at_mut(len);
        let mut rest = copies.chunks_mut(len);
        let mut copies: [_; N] = std::array::from_fn(|_| rest.next().unwrap_or_default());
        for (at, (_, chunks)) in block.iter().enumerate() {
            copies
                .iter_mut()
                .zip(chunks)
                .for_each(|(copy, chunk)| copy.as_chunks_mut().0[at] = **chunk);
        }
        let result =
            work(lanes.in_block(number, len), copies.each_mut().map(|copy| &mut **copy), scratch)?;
        for (at, (_, chunks)) in block.iter_mut().enumerate() {
            copies.iter().zip(chunks).for_each(|(copy, chunk)| **chunk = copy.as_chunks().0[at]);
        }
        Ok(result)
    })
}

fn poll(stage: usize, len: usize) -> Result<()> {
    if (stage * len).is_multiple_of(POLL_VECTORS) { interrupt::poll() } else { Ok(()) }
}

fn apply<S: Simd, T: Real>(
    simd: S,
    lanes: Lanes<T>,
    stages: &[Stage],
    state: &mut [Planes<T>],
    scratch: &mut [Planes<T>],
) -> Result<()> {
    interrupt::poll()?;
    for (number, stage) in stages.iter().enumerate() {
        poll(number + 1, state.len())?;
        match stage {
            Stage::Gate { axis, factors } => rotation::apply(simd, lanes, *axis, factors, state),
            Stage::Diagonal(terms) => diagonal::apply(simd, lanes, terms, state, scratch),
            Stage::Unitary { matrix, targets, controls } => {
                Unitary { matrix, targets, controls, is_adjoint: false }
                    .apply(simd, lanes, state, scratch)
            }
        }
    }
    Ok(())
}

/// Gives the block's share of the stages' sums.
fn undo<S: Simd, T: Real>(
    simd: S,
    lanes: Lanes<T>,
    stages: &[Stage],
    [state, gradient, scratch]: [&mut [Planes<T>]; 3],
) -> Result<Vec<T::Lanes>> {
    let mut sums = vec![T::Lanes::zeroed(); stages.iter().map(sum_count).sum()];
    let mut end = sums.len();
    for (number, stage) in stages.iter().enumerate().rev() {
        poll(number + 1, state.len())?;
        let of_stage = &mut sums[end - sum_count(stage)..end];
        end -= of_stage.len();
        match stage {
            Stage::Gate { axis, factors } => {
                of_stage
                    .copy_from_slice(&rotation::undo(simd, lanes, *axis, factors, state, gradient));
            }
            Stage::Diagonal(terms) => {
                diagonal::undo(simd, lanes, terms, [state, gradient, scratch], of_stage)
            }
            Stage::Unitary { matrix, targets, controls } => {
                let adjoint = Unitary { matrix, targets, controls, is_adjoint: true };
                adjoint.apply(simd, lanes, state, scratch);
                adjoint.apply(simd, lanes, gradient, scratch);
            }
        }
    }
    Ok(sums)
}
