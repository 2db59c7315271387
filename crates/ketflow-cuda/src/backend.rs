//! A GPU as a [`Backend`].

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

use bytemuck::Zeroable;
use ketflow_encode::gram::Gram;
use ketflow_encode::{Backend, Gradients, Input, Invalid, Measurement, Plan, Rows};
use ketflow_runtime::{Error, Result, steps};
use ketflow_tensor::{DType, TensorView};

use crate::arguments::{Floats, StridedRows};
use crate::gpu::{Gpu, STAGING_BYTES, lock};
use crate::gram::Destination;
use crate::program::{Direction, Launcher, Program, RowGradients, Turn};
use crate::queue::Queue;
use crate::tensor::{MOVE_BYTES, PACK_BYTES};
use crate::{CudaTensor, Stream};

/// How many pieces of a batch may be on their way at once: one being encoded, and one being copied.
const IN_FLIGHT: usize = 2;

/// One GPU. Every call's work is complete when it returns.
pub struct Cuda {
    gpu: &'static Gpu,
    stream: Stream,
    /// One batch at a time has it.
    workspace: Option<Mutex<CudaTensor>>,
    /// Held by a batch that needs much memory, so that threads do not multiply that.
    large_batch: Mutex<()>,
}

impl Cuda {
    /// GPU number `ordinal`. Kernels run on `stream` and work in `workspace`, where those are given.
    ///
    /// What does not fit the workspace comes from ketflow's pool.
    pub fn new(
        ordinal: usize,
        stream: Option<Stream>,
        workspace: Option<CudaTensor>,
    ) -> Result<Self> {
        let gpu = Gpu::get(ordinal)?;
        if let Some(workspace) = &workspace {
            check_writable("the workspace", workspace, ordinal, PACK_BYTES)?;
        }
        Ok(Self {
            gpu,
            stream: stream.unwrap_or(gpu.compute),
            workspace: workspace.map(Mutex::new),
            large_batch: Mutex::default(),
        })
    }

    pub(crate) fn queue(&self) -> Result<Queue> {
        Queue::on(self.gpu, self.stream)
    }

    /// Runs a forward program into `out`.
    fn forward(
        &self,
        program: &Program,
        rows: &Input<CudaTensor>,
        out: &CudaTensor,
        norms: &mut [f64],
    ) -> Result<Vec<usize>> {
        let Program { result_type, result_width, .. } = *program;
        assert!(out.shape() == [count_of(rows), result_width] && out.dtype() == result_type);
        check_results(out, self.gpu.ordinal)?;
        let row_bytes = (program.plan.width * dtype_of(rows).size()).max(1);
        let step = match rows {
            Input::Device(rows) => {
                check_apart(rows, out)?;
                usize::MAX
            }
            Input::Host(Rows::Dense(_)) => STAGING_BYTES / row_bytes,
            Input::Host(_) => MOVE_BYTES / row_bytes,
        };
        self.in_turns(program, rows, step, norms, |queue, launcher, turn, run| {
            if run.start == 0 {
                out.await_others(queue)?;
            }
            launcher.forward(turn, out.rows(run).address())
        })
    }

    /// Has `work` launch the program on up to `step` rows at a time, and waits for it all.
    ///
    /// Gives the invalid rows, and fills `norms` unless that is empty.
    fn in_turns(
        &self,
        program: &Program,
        rows: &Input<CudaTensor>,
        step: usize,
        norms: &mut [f64],
        mut work: impl FnMut(&Queue, &Launcher, &Turn, Range<usize>) -> Result<()>,
    ) -> Result<Vec<usize>> {
        let plan = &program.plan;
        let count = count_of(rows);
        let step = step.min(program.turn_rows()).min(count).max(1);
        let workspace_bytes = program.workspace_bytes(step.min(count));
        let _alone = (workspace_bytes > MOVE_BYTES).then(|| lock(&self.large_batch));
        let workspace = self.workspace.as_ref().map(lock);
        let queue = self.queue()?.working_in(workspace.as_deref())?;
        if let Input::Device(rows) = rows {
            self.check_input(rows)?;
            rows.await_others(&queue)?;
        }
        let tables = queue.upload_table(program.tables.bytes())?;
        let weights = queue.upload_table(bytemuck::cast_slice(&plan.weights))?;
        let weights = StridedRows::new(weights, DType::F64, &[1, plan.weights.len()], &[0, 8])?;
        let scratch = queue.scratch(workspace_bytes)?;
        let launcher = Launcher::new(program, &queue, tables, weights, scratch, step.min(count))?;
        let status = queue.scratch(8 + count)?;
        let device_norms = queue.scratch(8 * plan.norm_count(count))?;
        queue.zero(status, 8 + count)?;

        let mut in_flight = VecDeque::new();
        for run in steps(0..count, step) {
            let piece = match rows {
                Input::Device(rows) => rows.rows(run.clone()),
                Input::Host(rows) => {
                    CudaTensor::upload(&queue, &rows.slice(run.clone()), plan.width)?
                }
            };
            let turn = Turn {
                rows: piece.strided_rows()?,
                norms: device_norms + 8 * run.start as u64,
                invalid: status + 8 + run.start as u64,
                any_invalid: status,
            };
            work(&queue, &launcher, &turn, run)?;
            in_flight.push_back(queue.mark()?);
            if in_flight.len() > IN_FLIGHT
                && let Some(oldest) = in_flight.pop_front()
            {
                queue.context.wait(&oldest)?;
            }
        }
        queue.finish_interruptibly()?;
        let mut any_invalid = [0; 8];
        queue.download(&mut any_invalid, status)?;
        let mut flags = vec![0; if any_invalid == [0; 8] { 0 } else { count }];
        queue.download(&mut flags, status + 8)?;
        queue.download(bytemuck::cast_slice_mut(norms), device_norms)?;
        Ok((0..flags.len()).filter(|&row| flags[row] != 0).collect())
    }

    fn check_input(&self, rows: &CudaTensor) -> Result<()> {
        if rows.ordinal() == self.gpu.ordinal {
            return Ok(());
        }
        Err(Error::Device(format!(
            "the data is on cuda:{}, not cuda:{}; move it there first",
            rows.ordinal(),
            self.gpu.ordinal
        )))
    }
}

pub fn count_of(rows: &Input<CudaTensor>) -> usize {
    match rows {
        Input::Host(rows) => rows.count(),
        Input::Device(rows) => rows.shape()[0],
    }
}

pub fn dtype_of(rows: &Input<CudaTensor>) -> DType {
    match rows {
        Input::Host(rows) => rows.dtype(),
        Input::Device(rows) => rows.dtype(),
    }
}

pub fn check_apart(rows: &CudaTensor, out: &CudaTensor) -> Result<()> {
    let input = rows.span();
    let out = out.span();
    if input.start < out.end && out.start < input.end {
        return Err(Error::Argument("out overlaps the data".into()));
    }
    Ok(())
}

pub fn check_writable(
    name: &str,
    tensor: &CudaTensor,
    ordinal: usize,
    alignment: usize,
) -> Result<()> {
    let fault = if tensor.ordinal() != ordinal {
        format!("is on cuda:{}, and the states are made on cuda:{ordinal}", tensor.ordinal())
    } else if !tensor.is_row_major() || !tensor.address().is_multiple_of(alignment as u64) {
        format!("must be C-contiguous, and aligned to {alignment} bytes")
    } else {
        return Ok(());
    };
    Err(Error::Argument(format!("{name} {fault}")))
}

/// Kernels store complex results in whole packs.
pub fn check_results(out: &CudaTensor, ordinal: usize) -> Result<()> {
    let alignment = if out.dtype().is_complex() { PACK_BYTES } else { out.dtype().size() };
    check_writable("out", out, ordinal, alignment)
}

impl Backend for Cuda {
    type Array = CudaTensor;
    type Out<'a> = &'a CudaTensor;

    fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<CudaTensor> {
        // It may outlive the caller's stream.
        Queue::new(self.gpu)?.allocate(dtype, shape)
    }

    fn encode(
        &self,
        plan: &Plan,
        rows: Input<CudaTensor>,
        _: Invalid,
        states: &CudaTensor,
        norms: &mut [f64],
    ) -> Result<Vec<usize>> {
        let _stage = tracing::debug_span!("encode").entered();
        assert_eq!(norms.len(), plan.norm_count(count_of(&rows)));
        let program = Program::new(plan, dtype_of(&rows), &Measurement::State, Direction::Forward);
        self.forward(&program, &rows, states, norms)
    }

    fn measure(
        &self,
        plan: &Plan,
        rows: Input<CudaTensor>,
        _: Invalid,
        measurement: &Measurement,
        out: &CudaTensor,
    ) -> Result<Vec<usize>> {
        let _stage = tracing::debug_span!("measure").entered();
        let program = Program::new(plan, dtype_of(&rows), measurement, Direction::Forward);
        self.forward(&program, &rows, out, &mut [])
    }

    fn backward(
        &self,
        plan: &Plan,
        rows: Input<CudaTensor>,
        measurement: &Measurement,
        upstream: &TensorView,
        gradients: Gradients,
    ) -> Result<Vec<usize>> {
        let _stage = tracing::debug_span!("backward").entered();
        let program = Program::new(plan, dtype_of(&rows), measurement, Direction::Backward);
        let count = count_of(&rows);
        assert_eq!(upstream.shape(), [count, program.result_width]);
        let Gradients { mut features, mut weights_by_row, weights } = gradients;
        let are_summed = weights_by_row.is_none();
        let real = plan.precision.dtype().real();
        let columns = [plan.width * program.parts, weights.len()];
        let step = MOVE_BYTES
            / (size_of::<f64>() * (columns[0] + columns[1] + 2 * program.result_width)).max(1);
        self.in_turns(&program, &rows, step, &mut [], |queue, launcher, turn, run| {
            let upstream = Rows::Dense(upstream.slice(0, run.clone()));
            let upstream = CudaTensor::upload(queue, &upstream, program.result_width)?;
            let mut places = [Floats::zeroed(); 2];
            let mut downloads = Vec::new();
            for (at, wanted) in [&mut features, &mut weights_by_row].into_iter().enumerate() {
                let Some(bytes) = wanted else { continue };
                let tensor = queue.allocate(real, &[run.len(), columns[at]])?;
                places[at] = Floats::row_major(tensor.address(), real, columns[at]);
                let row_bytes = columns[at] * real.size();
                downloads.push((&mut bytes[run.start * row_bytes..run.end * row_bytes], tensor));
            }
            let gradients = RowGradients { features: places[0], weights: places[1], are_summed };
            launcher.backward(turn, upstream.strided_rows()?, gradients)?;
            queue.finish_interruptibly()?;
            for (bytes, tensor) in downloads {
                queue.download(bytes, tensor.address())?;
            }
            if run.end == count {
                let mut totals = vec![0.0; weights.len()];
                queue.download(bytemuck::cast_slice_mut(&mut totals), launcher.totals())?;
                weights.iter_mut().zip(totals).for_each(|(sum, total): (_, f64)| *sum += total);
            }
            Ok(())
        })
    }

    fn gram(&self, gram: Gram) -> Result<()> {
        let Gram { x, y, entries, memory, output } = gram;
        let x = x.with_rows(Input::Host(x.rows.clone()));
        let y = y.map(|y| y.with_rows(Input::Host(y.rows.clone())));
        Self::gram_on(&[self], Gram { x, y, entries, memory, output: Destination::Host(output) })
    }
}
