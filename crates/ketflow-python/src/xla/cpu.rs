//! The handler for programs on the CPU, whose operands are in main memory.

use std::ffi::c_void;
use std::{ptr, slice};

use ketflow::cpu::Fidelities;
use ketflow::{DType, Error, Out, Readout, Result, Tensor, TensorView, Weights};

use super::abi;
use super::handler::{self, Call, list};

/// An `XLA_FFI_Handler`.
///
/// # Safety
/// `frame` is a call frame from XLA, for the CPU.
pub unsafe extern "C" fn handle(frame: *const abi::CallFrame) -> *mut c_void {
    // SAFETY: the caller's promise. XLA keeps the buffers until the handler returns, and each result
    // has memory of its own, since the lowering declares no aliases.
    unsafe {
        handler::answer(frame, 0, |call| {
            let mut inputs = Vec::new();
            for buffer in &call.inputs {
                let bytes = list(buffer.data, buffer.len);
                inputs.push(TensorView::row_major(buffer.dtype, &buffer.shape, bytes, 0));
            }
            let mut outputs = Vec::new();
            for &handler::Buffer { dtype, ref shape, data, len } in &call.outputs {
                // An empty slice is still cast to its type, so it needs that alignment.
                let data = if len == 0 { ptr::dangling_mut::<u128>().cast() } else { data };
                outputs.push(Output { dtype, shape, bytes: slice::from_raw_parts_mut(data, len) });
            }
            match call.task {
                "fidelities" | "fidelity_gradient" => compare(call, &inputs, &mut outputs),
                _ => read_out(call, &inputs, &mut outputs),
            }
        })
    }
}

/// XLA's memory for a result.
struct Output<'a> {
    dtype: DType,
    shape: &'a [usize],
    bytes: &'a mut [u8],
}

/// The inputs are x, any y and, for a gradient, the upstream one.
fn compare(call: &Call, inputs: &[TensorView], outputs: &mut [Output]) -> Result<()> {
    match (call.task, inputs, outputs) {
        ("fidelities", [x, y @ ..], [out]) => {
            Fidelities::new(x.clone(), y.first().cloned())?.fill(out.bytes)
        }
        ("fidelity_gradient", [x, y @ .., upstream], [by_x]) => {
            Fidelities::new(x.clone(), y.first().cloned())?.gradient(upstream, by_x.bytes)
        }
        _ => Err(call.unknown_task()),
    }
}

fn read_out(call: &Call, inputs: &[TensorView], outputs: &mut [Output]) -> Result<()> {
    let [rows, weights, upstream @ ..] = inputs else { return Err(call.unknown_task()) };
    let job = call.job()?;
    let options = job.options.get();
    let mut keywords = options.beside(None);
    if !weights.is_empty() {
        keywords.to_mut().weights = Some(Weights::new(weights)?);
    }
    let readout =
        Readout::new(rows.clone(), options.encoding(), &keywords)?.with_nan_for_invalid(true);
    let measurement = job.measurement.get().of(&readout);
    match (call.task, upstream, outputs) {
        ("run", [], [out]) => {
            readout.run_into(&measurement, Out::from_bytes(out.dtype, out.shape, out.bytes))
        }
        ("weight_gradient", [upstream], [by_weights]) => {
            by_weights.fill(readout.weight_gradient(&measurement, upstream)?)
        }
        ("gradient", [upstream], [by_features, by_weights]) => {
            let gradient = readout.gradient(&measurement, upstream)?;
            by_features.fill(gradient.features)?;
            by_weights.fill(gradient.weights)
        }
        ("gradient_by_row", [upstream], [by_features, by_weights]) => {
            let gradient = readout.gradient_by_row(&measurement, upstream)?;
            by_features.fill(gradient.features)?;
            by_weights.fill(gradient.weights)
        }
        _ => Err(call.unknown_task()),
    }
}

impl Output<'_> {
    /// Sums over rows come in float64, which a JAX program may be unable to hold.
    fn fill(&mut self, mut values: Tensor) -> Result<()> {
        if self.dtype == DType::F32 && values.dtype() == DType::F64 {
            values = values.into_f32()?;
        }
        if self.shape != values.shape() || self.dtype != values.dtype() {
            return Err(Error::Argument(format!(
                "the program expects a gradient of {} {:?}, and it is {} {:?}",
                self.dtype,
                self.shape,
                values.dtype(),
                values.shape()
            )));
        }
        self.bytes.copy_from_slice(values.bytes());
        Ok(())
    }
}
