//! Read-out and gradients that only put kernels on the caller's stream, so a CUDA graph can hold them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Zeroable;
use ketflow_encode::{Measurement, Plan, check_upstream};
use ketflow_runtime::{Error, Result, steps};
use ketflow_tensor::DType;

use crate::arguments::{Floats, StridedRows};
use crate::backend::{check_apart, check_results, check_writable};
use crate::gpu::{Gpu, Memory, lock};
use crate::program::{Direction, Launcher, Program, RowGradients, Turn};
use crate::queue::Queue;
use crate::tensor::PACK_BYTES;
use crate::{CudaTensor, Stream};

const WORKSPACE_ALIGNMENT: usize = 256;

/// One direction of a read-out, for any rows and weights on any GPU.
///
/// After [`Self::load`] a call neither waits, allocates nor copies, and orders nothing against other
/// streams. An invalid row's results and gradients are NaN. It must outlive the graphs that hold its calls.
pub struct CudaProgram {
    program: Program,
    has_means: bool,
    /// By GPU.
    tables: Mutex<HashMap<usize, Memory>>,
}

/// What the caller supplies. All tensors are on the GPU of `rows`.
pub struct CudaCall<'a> {
    /// The kernels go here.
    pub stream: Stream,
    /// Each is a slab along axis 0.
    pub rows: &'a CudaTensor,
    /// Real numbers in any shape, if the circuit has weights.
    pub weights: Option<&'a CudaTensor>,
    /// At least [`CudaProgram::workspace_bytes`], contiguous and aligned to 16 bytes.
    pub workspace: &'a CudaTensor,
    /// One int64. It becomes 1 if some row is invalid, and else 0.
    pub status: Option<&'a CudaTensor>,
}

/// Where a backward pass writes: contiguous tensors of float32 or float64, in any shape.
#[derive(Default)]
pub struct CudaGradients<'a> {
    /// Rows x the values of a row. It is complex if those are.
    pub features: Option<&'a CudaTensor>,
    /// The sum over the rows, in an order that their number alone decides.
    pub weights: Option<&'a CudaTensor>,
    /// Rows x weights.
    pub weights_by_row: Option<&'a CudaTensor>,
}

impl CudaProgram {
    /// For rows of this type. Only the number of the plan's weights counts. It needs no GPU.
    ///
    /// Unless it only makes states, the plan is one for a measurement, and that is checked.
    pub fn new(plan: &Plan, dtype: DType, measurement: &Measurement, direction: Direction) -> Self {
        Self {
            program: Program::new(plan, dtype, measurement, direction),
            has_means: matches!(measurement, Measurement::Means(_)),
            tables: Mutex::default(),
        }
    }

    /// What a call on so many rows needs. Many rows are taken in turns, so it is bounded.
    pub fn workspace_bytes(&self, rows: usize) -> usize {
        let rows = rows.min(self.program.turn_rows());
        report_bytes(rows) + self.program.workspace_bytes(rows)
    }

    /// Compiles its kernels and sends up its tables, unless that is done. The first call does so too.
    pub fn load(&self, ordinal: usize) -> Result<()> {
        self.tables_on(Gpu::get(ordinal)?, None).map(drop)
    }

    /// `stream` is the caller's, if that is known.
    fn tables_on(&self, gpu: &'static Gpu, stream: Option<Stream>) -> Result<u64> {
        let mut tables = lock(&self.tables);
        let slot = match tables.entry(gpu.ordinal) {
            Entry::Occupied(known) => return Ok(known.get().address),
            Entry::Vacant(slot) => slot,
        };
        let queue = Queue::new(gpu)?;
        // A loop with a new circuit at each step makes no other call that would free the old tables.
        if stream.is_some_and(|stream| !queue.context.is_capturing(stream)) {
            gpu.reclaim_if_much(&queue.context)?;
        }
        for module in self.program.modules() {
            gpu.module(&queue.context, module)?;
        }
        let memory = queue.upload_bytes(self.program.tables.bytes())?;
        queue.finish()?;
        // Kernels on the caller's streams may still read it when the program is dropped.
        memory.shared.store(true, Relaxed);
        Ok(slot.insert(memory).address)
    }

    /// Writes the results to `out`, which is contiguous, and aligned to 16 bytes if they are states.
    pub fn measure(&self, call: &CudaCall, out: &CudaTensor) -> Result<()> {
        let _stage = tracing::debug_span!("measure").entered();
        let count = self.check(call, Direction::Forward)?;
        let Program { result_type, result_width, .. } = self.program;
        if out.dtype() != result_type || out.shape() != [count, result_width] {
            return Err(Error::Argument(format!(
                "out is {} {:?}, and the results are {result_type} {:?}",
                out.dtype(),
                out.shape(),
                [count, result_width]
            )));
        }
        check_results(out, call.rows.ordinal())?;
        check_apart(call.rows, out)?;
        let measure = |launcher: &Launcher, turn: &Turn, rows| {
            let out = out.rows(rows).address();
            launcher.forward(turn, out)?;
            if self.has_means { Ok(()) } else { launcher.blank_invalid(turn, out) }
        };
        self.in_turns(call, measure, |_| Ok(()))
    }

    /// Turns the `upstream` gradient by each result, which may have any strides, into `gradients`.
    pub fn backward(
        &self,
        call: &CudaCall,
        upstream: &CudaTensor,
        gradients: &CudaGradients,
    ) -> Result<()> {
        let _stage = tracing::debug_span!("backward").entered();
        let count = self.check(call, Direction::Backward)?;
        let Program { ref plan, result_type, result_width, parts, .. } = self.program;
        let ordinal = call.rows.ordinal();
        check_gpu("the upstream gradient", upstream, ordinal)?;
        check_upstream((upstream.dtype(), upstream.shape()), result_type, [count, result_width])?;
        let weights = plan.weights.len();
        let features =
            floats("the features", gradients.features, [count, plan.width], parts, ordinal)?;
        let by_row = floats("the weights", gradients.weights_by_row, [count, weights], 1, ordinal)?;
        let totals = floats("the weights", gradients.weights, [1, weights], 1, ordinal)?;
        let are_summed = gradients.weights.is_some() && weights > 0;
        let backward = |launcher: &Launcher, turn: &Turn, rows: Range<usize>| {
            let gradients = RowGradients {
                features: features.after_rows(rows.start),
                weights: by_row.after_rows(rows.start),
                are_summed,
            };
            launcher.backward(turn, upstream.rows(rows).strided_rows()?, gradients)
        };
        self.in_turns(call, backward, |launcher| {
            if are_summed { launcher.copy_totals(totals) } else { Ok(()) }
        })
    }

    /// Gives the number of rows.
    fn check(&self, call: &CudaCall, direction: Direction) -> Result<usize> {
        let Program { plan, parts, .. } = &self.program;
        let refuse = |fault| Err(Error::Argument(fault));
        if direction != self.program.direction {
            return refuse(format!("the program is not one for a {direction:?} pass"));
        }
        let dtype = call.rows.dtype();
        let count = match call.rows.shape() {
            [count, axes @ ..]
                if axes.iter().product::<usize>() == plan.width
                    && dtype.size() == parts * dtype.real().size() =>
            {
                *count
            }
            shape => {
                return refuse(format!(
                    "the program is not one for rows that are {dtype} {shape:?}"
                ));
            }
        };
        let ordinal = call.rows.ordinal();
        let given = call.weights.map_or(0, |weights| weights.layout().len());
        if given != plan.weights.len() {
            return refuse(format!(
                "the circuit takes {} weights, not {given}",
                plan.weights.len()
            ));
        }
        if let Some(weights) = call.weights {
            check_gpu("the weights", weights, ordinal)?;
            if weights.dtype().is_complex() {
                return refuse(format!("weights are real numbers, not {}", weights.dtype()));
            }
        }
        check_writable("the workspace", call.workspace, ordinal, PACK_BYTES)?;
        let needed = self.workspace_bytes(count);
        if call.workspace.span().len() < needed {
            return refuse(format!(
                "the workspace has {} bytes, and needs {needed}",
                call.workspace.span().len()
            ));
        }
        if let Some(status) = call.status {
            check_writable("the status", status, ordinal, size_of::<u64>())?;
            if status.span().len() != size_of::<u64>() {
                return refuse("the status is one int64".into());
            }
        }
        Ok(count)
    }

    fn in_turns(
        &self,
        call: &CudaCall,
        work: impl Fn(&Launcher, &Turn, Range<usize>) -> Result<()>,
        finish: impl FnOnce(&Launcher) -> Result<()>,
    ) -> Result<()> {
        let gpu = Gpu::get(call.rows.ordinal())?;
        let tables = self.tables_on(gpu, Some(call.stream))?;
        let queue = Queue::without_waiting(gpu, call.stream)?;
        let count = call.rows.shape()[0];
        let step = count.min(self.program.turn_rows());
        let weights = match call.weights {
            Some(weights) => weights.as_one_row().strided_rows()?,
            None => StridedRows::zeroed(),
        };
        let report = call.workspace.address();
        let any_invalid = call.status.map_or(report, CudaTensor::address);
        let norms = report + size_of::<u64>() as u64;
        let invalid = norms + (step * size_of::<f64>()) as u64;
        let workspace = report + report_bytes(step) as u64;
        let launcher = Launcher::new(&self.program, &queue, tables, weights, workspace, step)?;
        queue.zero(any_invalid, size_of::<u64>())?;
        for rows in steps(0..count, step.max(1)) {
            queue.zero(invalid, rows.len())?;
            let turn = Turn {
                rows: call.rows.rows(rows.clone()).strided_rows()?,
                norms,
                invalid,
                any_invalid,
            };
            work(&launcher, &turn, rows)?;
        }
        finish(&launcher)
    }
}

/// A status word, and a norm and a flag for each row of a turn.
fn report_bytes(rows: usize) -> usize {
    (size_of::<u64>() + rows * (size_of::<f64>() + 1)).next_multiple_of(WORKSPACE_ALIGNMENT)
}

fn check_gpu(name: &str, tensor: &CudaTensor, ordinal: usize) -> Result<()> {
    if tensor.ordinal() == ordinal {
        return Ok(());
    }
    Err(Error::Device(format!(
        "the rows are on cuda:{ordinal} and {name} on cuda:{}; move them to one GPU",
        tensor.ordinal()
    )))
}

/// The place for the gradient by `name`, whose values have so many `parts`.
fn floats(
    name: &str,
    tensor: Option<&CudaTensor>,
    [rows, columns]: [usize; 2],
    parts: usize,
    ordinal: usize,
) -> Result<Floats> {
    let Some(tensor) = tensor else { return Ok(Floats::zeroed()) };
    let name = format!("the gradient by {name}");
    let real = tensor.dtype().real();
    check_writable(&name, tensor, ordinal, real.size())?;
    let has_type =
        matches!(real, DType::F32 | DType::F64) && tensor.dtype().size() == parts * real.size();
    if !has_type || tensor.layout().len() != rows * columns {
        let wanted = if parts == 1 { "float32 or float64" } else { "complex" };
        return Err(Error::Argument(format!(
            "{name} is {} values that are {wanted}, not {} {:?}",
            rows * columns,
            tensor.dtype(),
            tensor.shape()
        )));
    }
    Ok(Floats::row_major(tensor.address(), real, columns * parts))
}
