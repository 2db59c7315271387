//! The handler for programs on a GPU. It only queues kernels on XLA's stream.
//!
//! Its workspace is the call's last result. XLA's allocator for scratch memory would not do: it
//! takes the memory back when the handler returns, so a CUDA graph could not be replayed.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use ketflow::{CudaCall, CudaGradients, CudaTensor, Direction, Error, Result, Stream, Strided};

use super::abi;
use super::handler::{self, Buffer, Call, check_size};

/// An `XLA_FFI_Handler`.
///
/// # Safety
/// `frame` is a call frame from XLA, for CUDA.
pub unsafe extern "C" fn handle(frame: *const abi::CallFrame) -> *mut c_void {
    // SAFETY: the caller's promise. XLA keeps the buffers and its stream until the work that is
    // queued here is over, and has ordered the inputs on that stream.
    unsafe {
        handler::answer(frame, abi::COMMAND_BUFFER_COMPATIBLE, |call| {
            let api = (*frame).api.cast::<abi::DeviceApi>();
            check_size(api, "table of functions")?;
            let stream = ask(frame, (*api).get_stream, ptr::null_mut(), "stream")?;
            let ordinal = ask(frame, (*api).get_device_ordinal, 0, "device")?;
            let on_gpu = |buffer: &Buffer| {
                let layout =
                    Strided::row_major(buffer.dtype, &buffer.shape, (), buffer.data.addr());
                CudaTensor::from_raw(ordinal as usize, layout, Arc::new(()))
            };
            let inputs = call.inputs.iter().map(on_gpu).collect::<Result<Vec<_>>>()?;
            let outputs = call.outputs.iter().map(on_gpu).collect::<Result<Vec<_>>>()?;
            enqueue(call, Stream::from_raw(stream.expose_provenance()), &inputs, &outputs)
        })
    }
}

/// Calls one of XLA's functions that write an `answer` about the frame's context.
///
/// # Safety
/// The frame and the function are XLA's, and the frame's table is a [`abi::DeviceApi`].
unsafe fn ask<T>(
    frame: *const abi::CallFrame,
    function: abi::Getter<T>,
    answer: T,
    what: &str,
) -> Result<T> {
    // SAFETY: the caller's promise. The error, if there is one, is ours to destroy.
    unsafe {
        let header = abi::Header::of::<abi::Query<T>>();
        let mut query = abi::Query { header, context: (*frame).context, answer };
        let error = function(&mut query);
        if error.is_null() {
            return Ok(query.answer);
        }
        let header = abi::Header::of::<abi::DestroyArguments>();
        let api = (*frame).api.cast::<abi::DeviceApi>();
        ((*api).destroy_error)(&mut abi::DestroyArguments { header, error });
    }
    Err(Error::Device(format!("XLA has not told ketflow its {what}")))
}

fn enqueue(
    call: &Call,
    stream: Stream,
    inputs: &[CudaTensor],
    outputs: &[CudaTensor],
) -> Result<()> {
    let [rows, weights, upstream @ ..] = inputs else { return Err(call.unknown_task()) };
    let [results @ .., workspace] = outputs else { return Err(call.unknown_task()) };
    let on_stream =
        CudaCall { stream, rows, weights: unless_empty(weights), workspace, status: None };
    let gradients = match (call.task, upstream, results) {
        ("run", [], [out]) => {
            return call.job()?.program(Direction::Forward)?.measure(&on_stream, out);
        }
        ("weight_gradient", [_], [by_weights]) => {
            CudaGradients { weights: unless_empty(by_weights), ..CudaGradients::default() }
        }
        ("gradient", [_], [by_features, by_weights]) => CudaGradients {
            features: Some(by_features),
            weights: unless_empty(by_weights),
            weights_by_row: None,
        },
        ("gradient_by_row", [_], [by_features, by_weights]) => CudaGradients {
            features: Some(by_features),
            weights: None,
            weights_by_row: unless_empty(by_weights),
        },
        _ => return Err(call.unknown_task()),
    };
    call.job()?.program(Direction::Backward)?.backward(&on_stream, &upstream[0], &gradients)
}

/// An empty array stands for the weights of an encoding that has none.
fn unless_empty(tensor: &CudaTensor) -> Option<&CudaTensor> {
    if tensor.layout().is_empty() { None } else { Some(tensor) }
}
