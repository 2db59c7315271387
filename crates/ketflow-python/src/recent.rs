//! The options of recent calls, since making them takes longer than encoding a small batch does.

use std::sync::Mutex;

use ketflow::Precision;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::dlpack::{Foreign, Imported};
use crate::errors::Raise;
use crate::ndarray;
use crate::numbers::nested_numbers;
use crate::options::Options;

const MOST_KEPT: usize = 16;

/// The keywords of the package's `native_options`, in order. The last three hold numbers.
const KEYWORDS: [&str; 9] =
    ["qubits", "dtype", "device", "order", "layout", "invalid", "weights", "scale", "offset"];
/// The encoding and the keywords before those three.
const KEY_LEN: usize = 7;

struct Kept {
    key: [Py<PyAny>; KEY_LEN],
    options: Py<Options>,
}

/// Newest first. Nothing waits for the lock, since comparing keys may run Python code.
static KEPT: Mutex<Vec<Kept>> = Mutex::new(Vec::new());

/// `native_options` for calls that take only microseconds.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn cached_options<'py>(
    encoding: &Bound<'py, PyAny>,
    qubits: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    device: &Bound<'py, PyAny>,
    order: &Bound<'py, PyAny>,
    layout: &Bound<'py, PyAny>,
    invalid: &Bound<'py, PyAny>,
    weights: &Bound<'py, PyAny>,
    scale: &Bound<'py, PyAny>,
    offset: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, Options>> {
    options_for([encoding, qubits, dtype, device, order, layout, invalid, weights, scale, offset])
}

/// Removes the keywords of `native_options` from `keywords`, which leaves those for reading.
#[pyfunction]
pub fn take_options<'py>(
    encoding: &Bound<'py, PyAny>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, Options>> {
    static DEFAULT_DTYPE: PyOnceLock<Py<PyString>> = PyOnceLock::new();
    let py = encoding.py();
    let default_dtype =
        DEFAULT_DTYPE.get_or_init(py, || PyString::new(py, Precision::default().name()).unbind());
    let mut taken = [const { None }; KEYWORDS.len()];
    for (keyword, value) in keywords {
        let name: &str = keyword.extract()?;
        if let Some(at) = KEYWORDS.iter().position(|known| *known == name) {
            taken[at] = Some((keyword, value));
        }
    }
    let none = py.None().into_bound(py);
    let mut arguments = [&none; 10];
    arguments[0] = encoding;
    arguments[2] = default_dtype.bind(py);
    for (argument, taken) in arguments[1..].iter_mut().zip(&taken) {
        if let Some((keyword, value)) = taken {
            keywords.del_item(keyword)?;
            *argument = value;
        }
    }
    options_for(arguments)
}

fn options_for<'py>(arguments: [&Bound<'py, PyAny>; 10]) -> PyResult<Bound<'py, Options>> {
    let [key @ .., weights, scale, offset] = arguments;
    if weights.is_none() && scale.is_none() && offset.is_none() {
        return kept_or_made(key);
    }
    let mut numbers = [const { None }; 3];
    for (given, place) in [weights, scale, offset].into_iter().zip(&mut numbers) {
        *place = plain_numbers(given);
        if place.is_none() && !given.is_none() {
            return make(&arguments);
        }
    }
    let py = weights.py();
    Bound::new(py, kept_or_made(key)?.get().with_numbers(py, numbers).raise()?)
}

/// None for whatever needs the package's rules.
fn plain_numbers(given: &Bound<'_, PyAny>) -> Option<Imported> {
    if let Some(array) = ndarray::exact(given) {
        return ndarray::import(array);
    }
    let Foreign::Host(numbers) = nested_numbers(given)?.0 else { return None };
    Some(numbers)
}

fn kept_or_made<'py>(key: [&Bound<'py, PyAny>; KEY_LEN]) -> PyResult<Bound<'py, Options>> {
    let py = key[0].py();
    let has_key = |kept: &&Kept| kept.key.iter().zip(key).all(|(a, b)| is_same(a.bind(py), b));
    if let Ok(all) = KEPT.try_lock()
        && let Some(kept) = all.iter().find(has_key)
    {
        return Ok(kept.options.bind(py).clone());
    }
    let options = make(&key)?;
    // What has no hash may change.
    if options.get().is_lasting()
        && key.iter().all(|argument| argument.hash().is_ok())
        && let Ok(mut all) = KEPT.try_lock()
    {
        all.truncate(MOST_KEPT - 1);
        let key = key.map(|argument| argument.clone().unbind());
        all.insert(0, Kept { key, options: options.clone().unbind() });
    }
    Ok(options)
}

/// The types count, since `qubits=True` is an error.
fn is_same(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> bool {
    a.is(b) || (a.get_type_ptr() == b.get_type_ptr() && a.eq(b).unwrap_or(false))
}

fn make<'py>(arguments: &[&Bound<'py, PyAny>]) -> PyResult<Bound<'py, Options>> {
    static MAKE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = arguments[0].py();
    let make = MAKE.import(py, "ketflow._options", "native_options")?;
    Ok(make.call1(PyTuple::new(py, arguments)?)?.cast_into()?)
}
