//! `kernel`, from capsules or paths to a matrix.

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use ketflow::{Encoding, Error, Kernel, Lender};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Array;
use crate::dlpack::{Foreign, Imported};
use crate::encode::{Keywords, gpu_of, options};
use crate::errors::detached;
use crate::input::Input;
use crate::keywords::{count, parse};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// Each side is the data and its reading options.
type Side<'py> = (Bound<'py, PyAny>, Bound<'py, PyDict>);

/// Gives None if it has filled `out`. `progress` is called with the entries done and their total.
#[pyfunction]
pub fn kernel<'py>(
    x: Side<'py>,
    y: Option<Side<'py>>,
    encoding: &str,
    keywords: Keywords<'_, 'py>,
    memory: Option<&Bound<'py, PyAny>>,
    out: Option<&Bound<'py, PyAny>>,
    progress: Option<Py<PyAny>>,
) -> PyResult<Option<Array>> {
    let (py, input) = (x.0.py(), |(data, reading): &Side| Input::new(data, reading));
    let (x, y) = (input(&x)?, y.as_ref().map(input).transpose()?);
    let inputs = || y.iter().chain([&x]);
    let options = options(keywords, inputs().find_map(gpu_of))?;
    let spans = Vec::from_iter(inputs().filter_map(Input::span));
    let memory = memory.map(|bytes| count("memory", bytes)).transpose()?;
    let (encoding, out) = (parse::<Encoding>(encoding)?, out.map(Foreign::new).transpose()?);
    let raised = OnceLock::new();
    let run = |kernel: Kernel| {
        let kernel = kernel.with_memory(memory);
        let total = kernel.shape().iter().map(|&size| size as u128).product::<u128>();
        let state = Mutex::new((0, Instant::now()));
        let report = |entries: usize| {
            let Some(progress) = &progress else { return Ok(()) };
            let (done, told) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
            *done += entries as u128;
            if *done < total && told.elapsed() < PROGRESS_INTERVAL {
                return Ok(());
            }
            *told = Instant::now();
            Python::attach(|py| progress.call1(py, (*done, total)).map(drop)).map_err(|error| {
                raised.get_or_init(|| error);
                Error::Interrupted
            })
        };
        match out {
            None => kernel.run(report).map(|matrix| Some(matrix.into())),
            Some(Foreign::Host(mut out)) => {
                kernel.run_into(checked(&kernel, &mut out, &spans)?, report).map(|()| None)
            }
            Some(Foreign::Cuda(..)) => {
                Err(Error::Argument("out is in main memory, also with a GPU".into()))
            }
        }
    };
    let outcome = detached(py, || {
        x.with_data(|x| match y {
            Some(y) => y.with_data(|y| run(Kernel::new(x, Some(y), &encoding, &options)?)),
            None => run(Kernel::new(x, None, &encoding, &options)?),
        })
    });
    raised.into_inner().map_or(outcome, Err)
}

fn checked<'a>(
    kernel: &Kernel,
    out: &'a mut Imported,
    inputs: &[Range<usize>],
) -> ketflow::Result<&'a mut [u8]> {
    let (view, dtype, shape) = (out.view(), kernel.dtype(), kernel.shape());
    if view.dtype() != dtype || view.shape() != shape {
        return Err(Error::Argument(format!(
            "out is {} {:?}, and the matrix is {dtype} {shape:?}; `dtype` sets its type",
            view.dtype(),
            view.shape()
        )));
    }
    let refuse = |fault| Error::Argument(format!("out {fault}"));
    for input in inputs {
        out.bytes_mut(Some(input)).map_err(refuse)?;
    }
    out.bytes_mut(None).map_err(refuse)
}
