//! One call: rows go in batch by batch, and the states stay on the GPU.

use std::collections::VecDeque;

use ketflow_encode::{Invalid, Plan, Precision};
use ketflow_runtime::{Error, Result, steps};
use ketflow_tensor::{Csr, DType, Indices, Tensor, TensorView};

use crate::card::{Card, Memory, STAGING_BYTES};
use crate::driver::{Current, Event};
use crate::plan::{self, Launch, Params};
use crate::tensor::{CudaTensor, PACK_BYTES};

/// How many batches may be on their way at once: one being encoded, and one being copied.
const IN_FLIGHT: usize = 2;
/// Sparse rows are made dense, and kept states are moved, about this much at a time.
const STEP_BYTES: usize = 64 << 20;

/// Makes the states of a known number of rows.
///
/// Errors about a row count it from the start of the job.
pub struct Job<'a> {
    card: &'static Card,
    gpu: Current<'static>,
    plan: &'a Plan,
    precision: Precision,
    invalid: Invalid,
    states: CudaTensor,
    table: Option<Memory>,
    /// The first invalid row's number, then each row's norm if it has one, then its flag.
    notes: Memory,
    /// The rows that have been pushed.
    done: usize,
    /// The batches that have not been checked, each with its first row's number and its end.
    pending: VecDeque<(usize, CudaTensor, Event)>,
    any_invalid: bool,
}

/// What a job leaves.
pub struct Finished {
    /// A state for each row. The places of skipped rows hold none.
    pub states: CudaTensor,
    /// The invalid rows, rising.
    pub skipped: Vec<usize>,
    /// Each row's norm, if the plan has them.
    pub norms: Option<Tensor>,
}

impl<'a> Job<'a> {
    /// The states go to `out`, or to new memory on GPU `ordinal`.
    pub fn new(
        ordinal: usize,
        plan: &'a Plan,
        precision: Precision,
        invalid: Invalid,
        rows: usize,
        out: Option<CudaTensor>,
    ) -> Result<Self> {
        let card = Card::get(ordinal)?;
        let (gpu, bytes) =
            (card.context.enter()?, rows as u128 * plan.state_bytes(precision)? as u128);
        let (dtype, shape) = (precision.dtype(), [rows, 1 << plan.qubits]);
        let states = match out {
            Some(out) => check_out(&out, ordinal, dtype, shape)
                .and_then(|()| out.await_others(&gpu))
                .map(|()| out)?,
            None => CudaTensor::row_major(
                card,
                card.allocate(&gpu, bytes, card.compute)?,
                dtype,
                &shape,
            ),
        };
        let table = Some(plan::table(plan))
            .filter(|table| !table.is_empty())
            .map(|table| card.upload_bytes(&gpu, &table))
            .transpose()?;
        let norms = if plan.has_norms() { 8 * rows } else { 0 };
        let notes = card.allocate(&gpu, (8 + norms + rows) as u128, card.compute)?;
        gpu.set(notes.address, 0xFF, 8, card.compute)?;
        let job = Self {
            card,
            gpu,
            plan,
            precision,
            invalid,
            states,
            table,
            notes,
            done: 0,
            pending: VecDeque::new(),
            any_invalid: false,
        };
        if invalid == Invalid::Skip && rows > 0 {
            job.gpu.set(job.flags(), 0, rows, card.compute)?;
        }
        Ok(job)
    }

    fn rows(&self) -> usize {
        self.states.shape()[0]
    }

    fn norms(&self) -> u64 {
        self.notes.address + 8
    }

    fn flags(&self) -> u64 {
        self.norms() + if self.plan.has_norms() { 8 * self.rows() as u64 } else { 0 }
    }

    /// The next rows, from main memory. They go up in their own type.
    pub fn push_host(&mut self, rows: &TensorView) -> Result<()> {
        let (count, dtype) = (rows.shape()[0], rows.dtype());
        let step = (STAGING_BYTES / (self.plan.width * dtype.size())).max(1);
        steps(0..count, step).try_for_each(|run| {
            let batch = rows.slice(0, run);
            let memory = self.card.upload(&self.gpu, batch.len() * dtype.size(), |at, out| {
                batch.gather(at / dtype.size(), out)
            })?;
            self.encode(CudaTensor::row_major(
                self.card,
                memory,
                dtype,
                &[batch.shape()[0], self.plan.width],
            ))
        })
    }

    /// The next rows, of which only the entries go up.
    pub fn push_sparse(&mut self, csr: &Csr) -> Result<()> {
        let (card, [count, width], dtype) = (self.card, csr.shape(), csr.values().dtype());
        let step = (STEP_BYTES / (width * dtype.size())).max(1);
        steps(0..count, step).try_for_each(|rows| {
            let (entries, bytes) = (csr.entries(rows.clone()), rows.len() * width * dtype.size());
            let mut places = Indices::all(&csr.columns().slice(0, entries.clone()))?;
            for row in rows.clone() {
                let own = csr.entries(row..row + 1);
                let places = &mut bytemuck::cast_slice_mut::<u8, usize>(places.bytes_mut())
                    [own.start - entries.start..own.end - entries.start];
                places.iter_mut().for_each(|place| *place += (row - rows.start) * width);
            }
            let (places, values) =
                (card.upload_bytes(&self.gpu, places.bytes())?, csr.values().slice(0, entries));
            let sent = card.upload(&self.gpu, values.len() * dtype.size(), |at, out| {
                values.gather(at / dtype.size(), out)
            })?;
            let dense = card.allocate(&self.gpu, bytes as u128, card.compute)?;
            self.gpu.set(dense.address, 0, bytes, card.compute)?;
            let (element_size, count) = (dtype.size() as u64, values.len() as u64);
            let params = Params {
                input: sent.address,
                out: dense.address,
                table: places.address,
                element_size,
                count,
                ..Params::default()
            };
            card.launch(
                &self.gpu,
                &Launch::moving("scatter", values.len(), params),
                Precision::default(),
            )?;
            self.encode(CudaTensor::row_major(card, dense, dtype, &[rows.len(), width]))
        })
    }

    /// The next rows, read where they are.
    pub fn push_device(&mut self, rows: CudaTensor) -> Result<()> {
        let (input, out) = (rows.span(), self.states.span());
        if rows.ordinal() != self.card.ordinal {
            return Err(Error::Device(format!(
                "the data is on cuda:{}, not cuda:{}; move it there first",
                rows.ordinal(),
                self.card.ordinal
            )));
        }
        if input.start < out.end && out.start < input.end {
            return Err(Error::Argument("out overlaps the data".into()));
        }
        rows.await_others(&self.gpu)?;
        self.encode(rows)
    }

    fn encode(&mut self, rows: CudaTensor) -> Result<()> {
        let _stage = tracing::debug_span!("encode").entered();
        let (first, reading) = (self.done, rows.reading()?);
        let out = self
            .states
            .rows(first..first + rows.shape()[0])
            .filter(|_| reading.width == self.plan.width as u64);
        let out = out.ok_or_else(|| Error::Argument("the rows do not fit the job".into()))?;
        self.done += rows.shape()[0];
        let params = Params {
            out: out.address(),
            table: self.table.as_ref().map_or(0, |table| table.address),
            norms: self.norms() + 8 * first as u64,
            invalid: self.flags() + first as u64,
            first_invalid: self.notes.address,
            first_row: first as u64,
            ..reading
        };
        let (launches, scratch) = plan::launches(self.plan, self.precision, params);
        let scratch = (scratch > 0)
            .then(|| self.card.allocate(&self.gpu, scratch as u128, self.card.compute))
            .transpose()?;
        for mut launch in launches {
            launch.params.scratch = scratch.as_ref().map_or(0, |scratch| scratch.address);
            self.card.launch(&self.gpu, &launch, self.precision)?;
        }
        self.pending.push_back((first, rows, self.gpu.mark(self.card.compute)?));
        self.check(IN_FLIGHT)
    }

    /// Waits until at most `left` batches are pending. An invalid row is explained from its batch.
    fn check(&mut self, left: usize) -> Result<()> {
        while self.pending.len() > left
            && let Some((first, rows, end)) = self.pending.front()
        {
            self.gpu.wait(end)?;
            let mut found = [0; 8];
            self.gpu.download(&mut found, self.notes.address, self.card.verdicts)?;
            let row = u64::from_ne_bytes(found) as usize;
            self.any_invalid |= row != usize::MAX;
            if self.invalid == Invalid::Error
                && let Some(bad) = row.checked_sub(*first).and_then(|row| {
                    rows.rows(row..row.saturating_add(1)).filter(|bad| bad.shape()[0] == 1)
                })
            {
                return Err(match self.plan.explain(&bad.to_host()?.view(), 0) {
                    Error::Row { cause, place, .. } => Error::Row { row, place, cause },
                    other => other,
                });
            }
            self.pending.pop_front();
        }
        Ok(())
    }

    /// Waits for every state.
    pub fn finish(mut self) -> Result<Finished> {
        let _stage = tracing::debug_span!("encode").entered();
        self.check(0)?;
        if self.done != self.rows() {
            return Err(Error::Argument(format!(
                "the job has {} of its {} rows",
                self.done,
                self.rows()
            )));
        }
        let mut flags = vec![0; if self.any_invalid { self.rows() } else { 0 }];
        let mut norms = self
            .plan
            .has_norms()
            .then(|| Tensor::for_overwrite(DType::F64, &[self.rows()]))
            .transpose()?;
        for (out, from) in [
            (&mut flags[..], self.flags()),
            (norms.as_mut().map_or(&mut [][..], Tensor::bytes_mut), self.norms()),
        ] {
            if !out.is_empty() {
                self.gpu.download(out, from, self.card.compute)?;
            }
        }
        Ok(Finished {
            states: self.states.outlasting_the_call(),
            skipped: (0..flags.len()).filter(|&row| flags[row] != 0).collect(),
            norms,
        })
    }
}

impl Drop for Job<'_> {
    /// After an error, kernels may still be at work on memory that the caller is about to let go.
    fn drop(&mut self) {
        let _ = self.gpu.finish(Some(self.card.compute));
    }
}

impl Finished {
    /// The kept states, moved to the front. The rest of the memory is zeroed.
    pub fn kept(&self) -> Result<CudaTensor> {
        let (states, Some(&first_gap)) = (&self.states, self.skipped.first()) else {
            return Ok(self.states.clone());
        };
        let (card, gpu) = (states.card, states.card.context.enter()?);
        let (row_bytes, mut gaps) =
            (states.shape()[1] * states.dtype().size(), self.skipped.iter().peekable());
        let moving: Vec<_> =
            (first_gap..states.shape()[0]).filter(|row| gaps.next_if_eq(&row).is_none()).collect();
        let mut end = states.address() + (first_gap * row_bytes) as u64;
        // Through a copy, because a state may move onto one that has yet to be read.
        let moved = moving.chunks((STEP_BYTES / row_bytes).max(1)).try_for_each(|rows| {
            let taken = states.queue_take(&gpu, rows)?;
            gpu.copy(end, taken.address(), rows.len() * row_bytes, card.compute)?;
            end += (rows.len() * row_bytes) as u64;
            Ok(())
        });
        let zeroed =
            moved.and_then(|()| gpu.set(end, 0, self.skipped.len() * row_bytes, card.compute));
        gpu.finish(Some(card.compute)).and(zeroed)?;
        Ok(states.rows(0..first_gap + moving.len()).expect("no more rows are kept than there are"))
    }
}

fn check_out(out: &CudaTensor, ordinal: usize, dtype: DType, shape: [usize; 2]) -> Result<()> {
    let fault = if out.dtype() != dtype || out.shape() != shape {
        format!(
            "is {} {:?}, and the states are {dtype} {shape:?}; `dtype` sets their type",
            out.dtype(),
            out.shape()
        )
    } else if out.ordinal() != ordinal {
        format!("is on cuda:{}, and the states are made on cuda:{ordinal}", out.ordinal())
    } else if !out.is_row_major() || !out.address().is_multiple_of(PACK_BYTES as u64) {
        format!("must be C-contiguous, and aligned to {PACK_BYTES} bytes")
    } else {
        return Ok(());
    };
    Err(Error::Argument(format!("out {fault}")))
}
