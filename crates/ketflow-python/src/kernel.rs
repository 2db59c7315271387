//! `kernel`, from capsules or paths to a matrix.

use ketflow::cpu::Fidelities;
use ketflow::{Kernel, KernelKind, Lender, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Array;
use crate::dlpack::{Foreign, Imported};
use crate::errors::detached;
use crate::input::Input;
use crate::keywords::count;
use crate::options::Options;
use crate::progress::Progress;
use crate::readout::Shots;
use crate::torch_threads::{TorchThreads, detached_on};

/// Each side is the data and its reading options.
type Side<'py> = (Bound<'py, PyAny>, Bound<'py, PyDict>);

/// Gives None if it has filled `out`.
///
/// With `gamma` it is the projected kernel, which takes no `shots`.
#[pyfunction]
#[pyo3(signature = (x, y, options, memory, out, progress, gamma=None, shots=None))]
#[allow(clippy::too_many_arguments)]
pub fn kernel<'py>(
    x: Side<'py>,
    y: Option<Side<'py>>,
    options: &Options,
    memory: Option<&Bound<'py, PyAny>>,
    out: Option<&Bound<'py, PyAny>>,
    progress: Option<&Bound<'py, PyAny>>,
    gamma: Option<f64>,
    shots: Option<&Shots>,
) -> PyResult<Option<Array>> {
    let py = x.0.py();
    let input = |(data, reading): &Side| Input::for_encoding(data, reading, options);
    let (x, y) = (input(&x)?, y.as_ref().map(input).transpose()?);
    let inputs = || y.iter().chain([&x]);
    let spans = if out.is_some() { inputs().flat_map(Input::spans).collect() } else { Vec::new() };
    let memory = memory.map(|bytes| count("memory", bytes)).transpose()?;
    let out = out.map(Foreign::new).transpose()?;
    let gpu_of_out =
        if let Some(Foreign::Cuda(out, _)) = &out { Some(out.ordinal()) } else { None };
    let encoding = options.encoding();
    let options = options.beside(inputs().find_map(Input::gpu).or(gpu_of_out));
    let kind = match (gamma, shots) {
        (Some(gamma), _) => KernelKind::Projected { gamma },
        (None, Some(shots)) => KernelKind::Estimated(shots.0),
        (None, None) => KernelKind::Fidelity,
    };
    let progress = Progress::new("kernel", progress)?;
    let run = |kernel: Kernel| {
        let total = kernel.shape().iter().map(|&size| size as u128).product::<u128>();
        let report = |entries| progress.advance(entries, total);
        let kernel = kernel.with_kind(kind)?.with_memory(memory).with_progress(&report);
        match out {
            None => kernel.run().map(|matrix| Some(matrix.into())),
            Some(mut out) => kernel.run_into(out.as_out(&spans)?).map(|()| None),
        }
    };
    let outcome = detached(py, || {
        x.with_data(|x| match &y {
            Some(y) => y.with_data(|y| run(Kernel::new(x, Some(y), encoding, &options)?)),
            None => run(Kernel::new(x, None, encoding, &options)?),
        })
    });
    progress.finish(py, outcome)
}

/// The projected kernel of Bloch vectors.
#[pyfunction]
pub fn projected_kernel(
    x: &Bound<'_, PyAny>,
    y: Option<&Bound<'_, PyAny>>,
    gamma: f64,
) -> PyResult<Array> {
    let py = x.py();
    let x = Imported::new(x)?;
    let y = y.map(Imported::new).transpose()?;
    detached(py, || {
        let y = y.as_ref().map(Imported::view);
        ketflow::projected_kernel(&x.view(), y.as_ref(), gamma).map(Array::from)
    })
}

/// Those of states or Bloch vectors in main memory.
#[pyfunction]
pub fn fidelities(
    x: &Bound<'_, PyAny>,
    y: Option<&Bound<'_, PyAny>>,
    threads: Option<&TorchThreads>,
) -> PyResult<Array> {
    let py = x.py();
    let x = Imported::new(x)?;
    let y = y.map(Imported::new).transpose()?;
    detached_on(py, threads, || {
        let fidelities = Fidelities::new(x.view(), y.as_ref().map(Imported::view))?;
        let mut matrix = Tensor::for_overwrite(fidelities.dtype(), &fidelities.shape())?;
        fidelities.fill(matrix.bytes_mut()).map(|()| matrix.into())
    })
}

/// The gradient by `x`, given the `upstream` one by each of the [`fidelities`].
#[pyfunction]
pub fn fidelity_gradient(
    x: &Bound<'_, PyAny>,
    y: Option<&Bound<'_, PyAny>>,
    upstream: &Bound<'_, PyAny>,
    threads: Option<&TorchThreads>,
) -> PyResult<Array> {
    let py = x.py();
    let x = Imported::new(x)?;
    let y = y.map(Imported::new).transpose()?;
    let upstream = Imported::new(upstream)?;
    detached_on(py, threads, || {
        let x = x.view();
        let mut by_x = Tensor::for_overwrite(x.dtype(), x.shape())?;
        let fidelities = Fidelities::new(x, y.as_ref().map(Imported::view))?;
        fidelities.gradient(&upstream.view(), by_x.bytes_mut()).map(|()| by_x.into())
    })
}

/// The qubits of states that are made gate by gate. None for those that cost about as much as a copy.
#[pyfunction]
pub fn simulated_qubits(x: Side<'_>, options: &Options) -> PyResult<Option<usize>> {
    let input = Input::new(&x.0, &x.1)?;
    detached(x.0.py(), || {
        input.with_data(|data| {
            let kernel = Kernel::new(data, None, options.encoding(), &options.beside(None))?;
            Ok(kernel.plan().gates.is_some().then_some(kernel.plan().qubits))
        })
    })
}
