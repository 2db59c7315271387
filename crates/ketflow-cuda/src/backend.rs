//! A GPU as a [`Backend`].

use std::collections::VecDeque;
use std::sync::Mutex;

use ketflow_encode::cpu::Cpu;
use ketflow_encode::gram::Gram;
use ketflow_encode::{Backend, Gradients, Input, Invalid, Measurement, Plan, Rows};
use ketflow_runtime::{Error, Result, steps};
use ketflow_tensor::{DType, TensorView};

use crate::arguments::{Results, only_on_the_cpu};
use crate::gpu::{Gpu, STAGING_BYTES, lock};
use crate::gram::CudaGram;
use crate::queue::Queue;
use crate::stages::Stages;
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
            check_writable("the workspace", workspace, ordinal)?;
        }
        Ok(Self {
            gpu,
            stream: stream.unwrap_or(gpu.compute),
            workspace: workspace.map(Mutex::new),
        })
    }

    pub(crate) fn queue(&self) -> Result<Queue> {
        Queue::on(self.gpu, self.stream)
    }

    fn check_input(&self, rows: &CudaTensor, states: &CudaTensor) -> Result<()> {
        if rows.ordinal() != self.gpu.ordinal {
            let (there, here) = (rows.ordinal(), self.gpu.ordinal);
            return Err(Error::Device(format!(
                "the data is on cuda:{there}, not cuda:{here}; move it there first"
            )));
        }
        let (input, out) = (rows.span(), states.span());
        if input.start < out.end && out.start < input.end {
            return Err(Error::Argument("out overlaps the data".into()));
        }
        Ok(())
    }
}

fn check_writable(name: &str, tensor: &CudaTensor, ordinal: usize) -> Result<()> {
    let fault = if tensor.ordinal() != ordinal {
        format!("is on cuda:{}, and the states are made on cuda:{ordinal}", tensor.ordinal())
    } else if !tensor.is_row_major() || !tensor.address().is_multiple_of(PACK_BYTES as u64) {
        format!("must be C-contiguous, and aligned to {PACK_BYTES} bytes")
    } else {
        return Ok(());
    };
    Err(Error::Argument(format!("{name} {fault}")))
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
        let (count, step) = match &rows {
            Input::Device(rows) => {
                self.check_input(rows, states).map(|()| (rows.shape()[0], usize::MAX))?
            }
            Input::Host(rows) => {
                let bytes = if matches!(rows, Rows::Dense(_)) { STAGING_BYTES } else { MOVE_BYTES };
                (rows.count(), (bytes / (plan.width * rows.dtype().size())).max(1))
            }
        };
        assert!(
            states.shape() == [count, 1 << plan.qubits] && states.dtype() == plan.precision.dtype()
        );
        assert_eq!(norms.len(), if plan.normalises() { count } else { 0 });
        check_writable("out", states, self.gpu.ordinal)?;
        let workspace = self.workspace.as_ref().map(lock);
        let queue = self.queue()?.working_in(workspace.as_deref())?;
        states.await_others(&queue)?;
        let stages = Stages::new(&queue, plan, count.min(step))?;
        let status = queue.scratch(8 + count)?;
        let device_norms = queue.scratch(size_of_val(norms))?;
        queue.zero(status, 8 + count)?;

        let mut in_flight = VecDeque::new();
        for run in steps(0..count, step.min(count).max(1)) {
            let piece = match &rows {
                Input::Device(rows) => rows.await_others(&queue).map(|()| (*rows).clone())?,
                Input::Host(rows) => {
                    CudaTensor::upload(&queue, &rows.slice(run.clone()), plan.width)?
                }
            };
            let results = Results {
                states: states.rows(run.clone()).address(),
                qubits: plan.qubits,
                norms: device_norms + 8 * run.start as u64,
                invalid: status + 8 + run.start as u64,
                any_invalid: status,
            };
            stages.write(&piece.strided_rows()?, &results)?;
            in_flight.push_back(queue.mark()?);
            if in_flight.len() > IN_FLIGHT
                && let Some(oldest) = in_flight.pop_front()
            {
                queue.context.wait(&oldest)?;
            }
        }
        // Unlike a download, this wait ends on Ctrl-C.
        queue.context.wait(&queue.mark()?)?;
        let mut any_invalid = [0; 8];
        queue.download(&mut any_invalid, status)?;
        let mut flags = vec![0; if any_invalid == [0; 8] { 0 } else { count }];
        queue.download(&mut flags, status + 8)?;
        queue.download(bytemuck::cast_slice_mut(norms), device_norms)?;
        Ok((0..flags.len()).filter(|&row| flags[row] != 0).collect())
    }

    fn measure(
        &self,
        _: &Plan,
        _: Input<CudaTensor>,
        _: Invalid,
        _: &Measurement,
        _: &CudaTensor,
    ) -> Result<Vec<usize>> {
        Err(only_on_the_cpu("states are read out"))
    }

    /// This runs on the CPU.
    fn backward(
        &self,
        plan: &Plan,
        rows: &TensorView,
        measurement: &Measurement,
        upstream: &TensorView,
        gradients: Gradients,
    ) -> Result<Vec<usize>> {
        Cpu.backward(plan, rows, measurement, upstream, gradients)
    }

    fn gram(&self, plan: &Plan, gram: Gram) -> Result<()> {
        let method = CudaGram::new(self, plan, &gram)?;
        gram.run(&method)
    }
}
