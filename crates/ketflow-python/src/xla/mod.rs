//! Read-out inside a program that XLA has compiled, through its foreign function interface.

mod abi;
#[allow(unsafe_code)]
mod handler;
#[allow(unsafe_code)]
mod subnormals;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use ketflow::threads::lock;
use ketflow::{DType, Error, Out, Readout, Result, Tensor, TensorView, Weights};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::options::Options;
use crate::readout::Measurement;

/// By a digest of their content, which is all that a compiled program holds. None is ever removed,
/// since XLA does not tell when the last program that names it has gone.
static JOBS: Mutex<BTreeMap<String, Arc<Job>>> = Mutex::new(BTreeMap::new());

/// Both classes are frozen, so they are read without the GIL.
struct Job {
    options: Py<Options>,
    measurement: Py<Measurement>,
}

/// XLA's memory for a result.
struct Output<'a> {
    dtype: DType,
    shape: Vec<usize>,
    bytes: &'a mut [u8],
}

/// Lets compiled programs run a job. Equal keys must mean equal jobs.
#[pyfunction]
pub fn register_xla_job(key: String, options: Py<Options>, measurement: Py<Measurement>) {
    let job = Arc::new(Job { options, measurement });
    lock(&JOBS).entry(key).or_insert_with(|| job.clone());
}

/// For `jax.ffi.register_ffi_target`.
#[pyfunction]
#[allow(unsafe_code)]
pub fn xla_handler(py: Python<'_>) -> PyResult<Bound<'_, PyCapsule>> {
    let handler = NonNull::new(handler::handle as *mut c_void).expect("a function has an address");
    // SAFETY: an extension module is never unloaded, so the function stays where it is.
    unsafe { PyCapsule::new_with_pointer(py, handler, c"xla._CUSTOM_CALL_TARGET") }
}

/// `task` names a method of [`Readout`]. The inputs are the rows, the weights and, for a gradient,
/// the upstream one.
fn run(key: &str, task: &str, inputs: &[TensorView], outputs: &mut [Output]) -> Result<()> {
    let Some(job) = lock(&JOBS).get(key).cloned() else {
        return Err(Error::Argument(
            "the program was traced in another process, and this one lacks its circuit; first call \
             or trace ketflow.jax here, with the same encoding, keywords and precision"
                .into(),
        ));
    };
    let unknown = || Error::Argument(format!("ketflow has no task {task:?} with these operands"));
    let [rows, weights, upstream @ ..] = inputs else { return Err(unknown()) };
    let options = job.options.get();
    let keywords =
        ketflow::Options { weights: Some(Weights::new(weights)?), ..options.beside(None) };
    let readout =
        Readout::new(rows.clone(), options.encoding(), &keywords)?.with_nan_for_invalid(true);
    let measurement = job.measurement.get().of(&readout);
    match (task, upstream, outputs) {
        ("run", [], [out]) => {
            readout.run_into(&measurement, Out::from_bytes(out.dtype, &out.shape, out.bytes))
        }
        ("weight_gradient", [upstream], [by_weights]) => {
            by_weights.fill(&readout.weight_gradient(&measurement, upstream)?)
        }
        ("gradient", [upstream], [by_features, by_weights]) => {
            let gradient = readout.gradient(&measurement, upstream)?;
            by_features.fill(&gradient.features)?;
            by_weights.fill(&gradient.weights)
        }
        ("gradient_by_row", [upstream], [by_features, by_weights]) => {
            let gradient = readout.gradient_by_row(&measurement, upstream)?;
            by_features.fill(&gradient.features)?;
            by_weights.fill(&gradient.weights)
        }
        _ => Err(unknown()),
    }
}

impl Output<'_> {
    /// Sums over rows come in float64, which a JAX program may be unable to hold.
    fn fill(&mut self, values: &Tensor) -> Result<()> {
        let has_shape = self.shape == values.shape();
        if has_shape && self.dtype == values.dtype() {
            self.bytes.copy_from_slice(values.bytes());
        } else if has_shape
            && self.dtype == DType::F32
            && let Some(values) = values.values::<f64>()
        {
            for (place, &value) in self.bytes.chunks_exact_mut(4).zip(values) {
                place.copy_from_slice(&(value as f32).to_ne_bytes());
            }
        } else {
            return Err(Error::Argument(format!(
                "the program expects a gradient of {} {:?}, and it is {} {:?}",
                self.dtype,
                self.shape,
                values.dtype(),
                values.shape()
            )));
        }
        Ok(())
    }
}
