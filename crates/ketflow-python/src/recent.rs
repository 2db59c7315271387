//! The options of recent calls, since making them takes longer than encoding a small batch does.

use std::sync::Mutex;

use ketflow::Precision;
use pyo3::exceptions::PyTypeError;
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

type Key<'a, 'py> = [&'a Bound<'py, PyAny>; KEY_LEN];

struct Kept {
    key: [Py<PyAny>; KEY_LEN],
    options: Py<Options>,
}

impl Kept {
    fn has_key(&self, key: Key) -> PyResult<bool> {
        for (own, given) in self.key.iter().zip(key) {
            if !is_same(own.bind(given.py()), given)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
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

fn kept_or_made<'py>(key: Key<'_, 'py>) -> PyResult<Bound<'py, Options>> {
    if let Ok(all) = KEPT.try_lock() {
        for kept in all.iter() {
            if kept.has_key(key)? {
                return Ok(kept.options.bind(key[0].py()).clone());
            }
        }
    }
    let options = make(&key)?;
    for argument in key {
        if hash_of(argument)?.is_none() || argument.hasattr("__dlpack__")? {
            // A list, an array or a tensor may change.
            return Ok(options);
        }
    }
    if options.get().is_lasting()
        && let Ok(mut all) = KEPT.try_lock()
    {
        all.truncate(MOST_KEPT - 1);
        let key = key.map(|argument| argument.clone().unbind());
        all.insert(0, Kept { key, options: options.clone().unbind() });
    }
    Ok(options)
}

/// The types count, since `qubits=True` is an error. So do the hashes, since NumPy's float32 equals
/// every float that rounds to it.
fn is_same(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(a.is(b) || (a.get_type_ptr() == b.get_type_ptr() && a.eq(b)? && hash_of(a)? == hash_of(b)?))
}

/// None if it has none. Any other error may be Ctrl-C's.
fn hash_of(object: &Bound<'_, PyAny>) -> PyResult<Option<isize>> {
    match object.hash() {
        Err(error) if error.is_instance_of::<PyTypeError>(object.py()) => Ok(None),
        hash => hash.map(Some),
    }
}

fn make<'py>(arguments: &[&Bound<'py, PyAny>]) -> PyResult<Bound<'py, Options>> {
    static MAKE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = arguments[0].py();
    let make = MAKE.import(py, "ketflow._options", "native_options")?;
    Ok(make.call1(PyTuple::new(py, arguments)?)?.cast_into()?)
}
