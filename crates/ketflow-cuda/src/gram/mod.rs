//! Gram matrices, on one GPU or on several. Rows are read where they are, and states stay.

mod delivery;
mod method;

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use ketflow_encode::gram::{Blocks, Entries, Gram, Mirror, Overlap, Region};
use ketflow_encode::{Input, Precision};
use ketflow_runtime::{Error, Result, interrupt, steps};

pub use self::delivery::Destination;
use self::method::{Form, Method};
use crate::backend::{count_of, dtype_of};
use crate::queue::Queue;
use crate::{Cuda, CudaTensor};

/// With nothing to bring down, blocks may be larger, and cuBLAS is called less often.
const MOST_ROWS_ON_DEVICE: usize = 4096;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// What the GPUs' threads share.
struct Work<'a> {
    sides: [&'a Input<'a, CudaTensor>; 2],
    symmetric: bool,
    entries: Entries<'a>,
    form: Form,
    precision: Precision,
    /// The rows in a block of each side.
    steps: [usize; 2],
}

/// Gives the error for a row of side 0 or 1.
type Rejection<'a> = &'a dyn Fn(usize, usize) -> Error;

impl Cuda {
    /// Fills a Gram matrix, whose rows are in main memory or on any GPU. The GPUs take its blocks in turn.
    ///
    /// # Panics
    /// Without a GPU, or if the destination has another shape or type than the matrix.
    pub fn gram_on(gpus: &[&Self], gram: Gram<Input<CudaTensor>, Destination>) -> Result<()> {
        let Gram { x, y, entries, memory, output: mut destination } = gram;
        let sides = [&x, y.as_ref().unwrap_or(&x)];
        let mut work = Work::new(sides.map(|side| &side.rows), y.is_none(), entries)?;
        destination.prepare(&work)?;
        let most_rows = match destination {
            Destination::Host(_) => Blocks::MOST_ROWS,
            Destination::Device(..) => MOST_ROWS_ON_DEVICE,
        };
        work.steps = work.rows_per_block(gpus, most_rows, memory)?;
        let _stage = tracing::debug_span!("compare").entered();
        let rejection = |side: usize, row| (sides[side].error)(row);
        let method = Method::new(gpus[0], &work)?;
        if gpus.len() == 1 && destination.is_reached_from(&method.queue) {
            // A bad row should not turn up hours in. The first block of x meets all rows of y anyway.
            if !work.symmetric && (0..2).all(|side| work.counts()[side] > work.steps[side]) {
                work.check(&method, 0, &rejection)?;
            }
            work.compare(&method, work.regions(), &rejection, |region, entries| {
                destination.take(&method.queue, &region, &entries)
            })?;
            return method.queue.finish_interruptibly();
        }
        // So that the row which is named does not depend on which GPU is quicker.
        for side in 0..if work.symmetric { 1 } else { 2 } {
            work.check(&method, side, &rejection)?;
        }
        drop(method);
        work.share(gpus, &mut destination)
    }
}

impl<'a> Work<'a> {
    fn new(
        sides: [&'a Input<'a, CudaTensor>; 2],
        symmetric: bool,
        entries: Entries<'a>,
    ) -> Result<Self> {
        let (form, precision) = match entries {
            Entries::Projected { gamma, qubits, precision } => {
                (Form::Gaussians { gamma, qubits }, precision)
            }
            Entries::Fidelities(plan) => {
                let overlap = Overlap::of_types(plan, sides.map(dtype_of), false);
                (Form::of(plan, overlap)?, plan.precision)
            }
        };
        Ok(Self { sides, symmetric, entries, form, precision, steps: [1, 1] })
    }

    fn counts(&self) -> [usize; 2] {
        self.sides.map(count_of)
    }

    fn rows_per_block(
        &self,
        gpus: &[&Cuda],
        most_rows: usize,
        memory: Option<usize>,
    ) -> Result<[usize; 2]> {
        let counts = self.counts();
        let free_bytes = || {
            let mut least = usize::MAX;
            for gpu in gpus {
                least = least.min(gpu.queue()?.context.memory()?.0);
            }
            Ok(least)
        };
        let blocks = Blocks {
            counts,
            symmetric: self.symmetric,
            entries: self.entries,
            most_rows: counts[0].max(counts[1]).div_ceil(gpus.len()).clamp(1, most_rows),
            memory,
            block_bytes: &|side, count| self.form.block_bytes(dtype_of(self.sides[side]), count),
            // An inner product, and its squared modulus.
            pair_bytes: self.precision.dtype().real().size() * 3,
            free_bytes: &free_bytes,
        };
        blocks.rows()
    }

    fn regions(&self) -> impl Iterator<Item = Region> {
        Region::all(self.counts(), self.steps, self.symmetric)
    }

    fn block(
        &self,
        method: &Method,
        side: usize,
        rows: Range<usize>,
        rejection: Rejection,
    ) -> Result<CudaTensor> {
        interrupt::poll()?;
        match method.prepare(self.sides[side], rows.clone())? {
            (_, Some(invalid)) => Err(rejection(side, rows.start + invalid)),
            (block, None) => Ok(block),
        }
    }

    /// Fails for the first row of a side that has no state.
    fn check(&self, method: &Method, side: usize, rejection: Rejection) -> Result<()> {
        let mut blocks = steps(0..self.counts()[side], self.steps[0]);
        blocks.try_for_each(|rows| self.block(method, side, rows, rejection).map(drop))
    }

    /// Gives `take` the entries of each region, which the method's stream may still be writing.
    fn compare(
        &self,
        method: &Method,
        regions: impl Iterator<Item = Region>,
        rejection: Rejection,
        mut take: impl FnMut(Region, CudaTensor) -> Result<()>,
    ) -> Result<()> {
        let mut held: [Option<(Range<usize>, CudaTensor)>; 2] = [None, None];
        let mut block = |side: usize, rows: &Range<usize>| {
            if let Some((held_rows, block)) = &held[side]
                && held_rows == rows
            {
                return Ok(block.clone());
            }
            // There may be room for only one.
            held[side] = None;
            let block = self.block(method, side, rows.clone(), rejection)?;
            held[side] = Some((rows.clone(), block.clone()));
            Ok::<_, Error>(block)
        };
        for region in regions {
            let x = block(0, &region.rows)?;
            let entries = match region.mirror {
                Mirror::Within => method.compare(&x, None)?,
                _ => method.compare(&x, Some(&block(1, &region.columns)?))?,
            };
            take(region, entries)?;
        }
        Ok(())
    }

    /// Each GPU has a thread, however few the CPU may use, since it only waits. This one delivers.
    fn share(&self, gpus: &[&Cuda], destination: &mut Destination) -> Result<()> {
        thread::scope(|scope| {
            let (sender, finished) = mpsc::sync_channel(0);
            for (turn, gpu) in gpus.iter().enumerate() {
                let sender = sender.clone();
                scope.spawn(move || {
                    let regions = self.regions().skip(turn).step_by(gpus.len());
                    let changed = |_, _| Error::Data("the rows changed during the call".into());
                    let outcome = Method::new(gpu, self).and_then(|method| {
                        self.compare(&method, regions, &changed, |region, entries| {
                            method.queue.finish()?;
                            sender.send(Ok((region, entries))).map_err(|_| Error::Interrupted)
                        })
                    });
                    if let Err(error) = outcome {
                        let _ = sender.send(Err(error));
                    }
                });
            }
            drop(sender);
            loop {
                interrupt::poll()?;
                match finished.recv_timeout(POLL_INTERVAL) {
                    Ok(outcome) => {
                        let (region, entries) = outcome?;
                        let gpu = destination.gpu().unwrap_or(entries.gpu());
                        // Its other stream is busy with the next region.
                        let queue = Queue::on(gpu, gpu.copy)?;
                        destination.take(&queue, &region, &entries.copied_to(&queue)?)?;
                        queue.finish()?;
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                }
            }
        })
    }
}
