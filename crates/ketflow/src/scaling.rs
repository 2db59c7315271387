//! `x * scale + offset`, which is applied to a batch just before it is encoded.

use std::sync::Arc;

use ketflow_encode::Rows;
use ketflow_tensor::{Buffer, with_element};

use crate::data::have_other_axes;
use crate::device::Input;
use crate::{
    Array, Complex64, Csr, DType, Device, Element, Error, Options, Result, Tensor, TensorView,
    memory, threads,
};

/// So many scaled values are still in the cache when they are encoded.
pub(crate) const RUN_VALUES: usize = 32 << 10;
/// A GPU needs larger batches to pay for its launches.
const GPU_RUN_VALUES: usize = 8 << 20;
/// The factors of short rows are repeated up to this many, so that loops over them fill vectors.
const LEAST_PERIOD: usize = 128;

/// A number for all features, or one for each.
///
/// ```
/// use ketflow::{Complex64, Encoding, Options, TensorView};
///
/// let rows = TensorView::from_slice(&[1u8, 3], &[1, 2])?;
/// let options =
///     Options { scale: Some(vec![2.0, 1.0].into()), offset: Some(1.0.into()), ..Default::default() };
/// let states = ketflow::encode(rows, &Encoding::default(), &options)?;
/// assert_eq!(states.amplitudes.values(), Some(&[0.6, 0.8].map(Complex64::from)[..]));
/// # Ok::<(), ketflow::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct PerFeature {
    shape: Vec<usize>,
    values: Arc<[f64]>,
}

impl From<f64> for PerFeature {
    fn from(value: f64) -> Self {
        Self { shape: Vec::new(), values: [value].into() }
    }
}

impl From<Vec<f64>> for PerFeature {
    fn from(values: Vec<f64>) -> Self {
        Self { shape: vec![values.len()], values: values.into() }
    }
}

impl PerFeature {
    /// Copies real numbers: a single one, a list, or an array in the shape of a row.
    ///
    /// `name` is what errors call them.
    pub fn new(name: &str, view: &TensorView) -> Result<Self> {
        if view.dtype().is_complex() {
            return Err(Error::Argument(format!("{name} is real, not {}", view.dtype())));
        }
        let numbers = Self { shape: view.shape().into(), values: view.to_f64()? };
        numbers.check_finite(name).map(|()| numbers)
    }

    fn check_finite(&self, name: &str) -> Result<()> {
        match self.values.iter().find(|value| !value.is_finite()) {
            Some(value) => Err(Error::Argument(format!("{name} is a finite number, not {value}"))),
            None => Ok(()),
        }
    }

    fn check(&self, name: &str, axes: &[usize], width: usize) -> Result<()> {
        let fits = self.values.len() == width && !have_other_axes(&self.shape, axes);
        if self.shape.is_empty() || fits {
            return self.check_finite(name);
        }
        let given = &self.shape;
        Err(Error::Argument(format!(
            "{name} is a number, or one for each of {width} features; it has the shape {given:?}, and a row {axes:?}"
        )))
    }
}

/// A scale and an offset that suit some rows.
#[derive(Clone)]
pub(crate) struct Scaling {
    /// Both have one length, and repeat along the rows' values.
    scale: Arc<[f64]>,
    offset: Arc<[f64]>,
    /// Without one, sparse rows stay sparse.
    pub has_offset: bool,
    /// How many rows to scale at a time.
    pub run_rows: usize,
}

impl Scaling {
    /// None if it would change nothing, so that integers keep all their digits.
    pub fn new(options: &Options, axes: &[usize], width: usize) -> Result<Option<Self>> {
        let mut lists: [&[f64]; 2] = [&[1.0], &[0.0]];
        let given = [("scale", &options.scale), ("offset", &options.offset)];
        for ((name, numbers), list) in given.into_iter().zip(&mut lists) {
            if let Some(numbers) = numbers {
                numbers.check(name, axes, width)?;
                *list = &numbers.values;
            }
        }
        let [scale, offset] = lists;
        let has_offset = offset.iter().any(|&value| value != 0.0);
        if width == 0 || (!has_offset && scale.iter().all(|&value| value == 1.0)) {
            return Ok(None);
        }
        let period = LEAST_PERIOD.next_multiple_of(scale.len().max(offset.len()));
        let repeated = |list: &[f64]| list.repeat(period / list.len()).into();
        let run_values = if options.device == Device::Cpu { RUN_VALUES } else { GPU_RUN_VALUES };
        Ok(Some(Self {
            scale: repeated(scale),
            offset: repeated(offset),
            has_offset,
            run_rows: (run_values / width).max(1),
        }))
    }

    /// The type of scaled values.
    pub fn dtype(stored: DType) -> DType {
        if stored.is_complex() { DType::C128 } else { DType::F64 }
    }

    /// A dense, scaled copy of the rows, on their device.
    pub fn apply(&self, rows: &Input) -> Result<Array> {
        rows.affine(&self.scale, &self.offset, |rows| self.apply_on_host(rows))
    }

    fn apply_on_host(&self, rows: &Rows) -> Result<Tensor> {
        rows.with_dense(|view| {
            let dtype = Self::dtype(view.dtype());
            memory::require(view.len() as u128 * dtype.size() as u128, "scale fewer rows")?;
            let mut scaled = Tensor::for_overwrite(dtype, view.shape())?;
            let runs = scaled.bytes_mut().chunks_mut(RUN_VALUES * dtype.size());
            threads::for_each(runs.enumerate(), |(run, out)| {
                let first = run * RUN_VALUES;
                widen_into(view, first, out)?;
                match dtype {
                    DType::F64 => self.in_place::<f64>(first, bytemuck::cast_slice_mut(out)),
                    _ => self.in_place::<Complex64>(first, bytemuck::cast_slice_mut(out)),
                }
                Ok(())
            })?;
            Ok(scaled)
        })
    }

    /// `values` start at number `first` of some rows' values.
    fn in_place<T>(&self, first: usize, mut values: &mut [T])
    where
        T: Copy + std::ops::Mul<f64, Output = T> + std::ops::Add<f64, Output = T>,
    {
        let mut at = first % self.scale.len();
        while !values.is_empty() {
            let run;
            (run, values) = values.split_at_mut(values.len().min(self.scale.len() - at));
            for ((value, &scale), &offset) in
                run.iter_mut().zip(&self.scale[at..]).zip(&self.offset[at..])
            {
                *value = *value * scale + offset;
            }
            at = 0;
        }
    }

    /// The entries times their features' scales, without the offset.
    pub fn apply_to_entries(&self, rows: &Csr) -> Result<Csr> {
        let mut values = rows.values().to_tensor()?.widen(Self::dtype(rows.values().dtype()))?;
        let parts = values.dtype().size() / size_of::<f64>();
        let mut entries = bytemuck::cast_slice_mut::<u8, f64>(values.bytes_mut()).chunks_mut(parts);
        for task in rows.tasks() {
            for (column, entry) in rows.columns_of(rows.entries(task))?.iter().zip(&mut entries) {
                entry.iter_mut().for_each(|part| *part *= self.scale[column % self.scale.len()]);
            }
        }
        Ok(rows.with_values(values))
    }

    /// Turns derivatives by whole scaled rows into those by the rows themselves.
    pub fn chain(&self, dtype: DType, derivatives: &mut [u8]) {
        let parts = dtype.size() / dtype.real().size();
        with_element!(dtype.real(), T => {
            let values = bytemuck::cast_slice_mut::<u8, T>(derivatives).chunks_mut(parts);
            for (value, scale) in values.zip(self.scale.iter().cycle()) {
                for part in value {
                    *part = T::from_parts((0, part.to_f64() * scale, 0.0));
                }
            }
        });
    }
}

/// Fills `out` with the view's values from number `first` on, in the [scaled type](Scaling::dtype).
pub(crate) fn widen_into(view: &TensorView, first: usize, out: &mut [u8]) -> Result<()> {
    let stored = view.dtype();
    let wide = Scaling::dtype(stored);
    let count = out.len() / wide.size();
    if stored == wide {
        view.gather(first, out);
    } else if let Some(bytes) = view.contiguous() {
        let bytes = &bytes[first * stored.size()..][..count * stored.size()];
        stored.widen_runs(bytes, wide, out, count, count);
    } else {
        let mut bytes = Buffer::new(count * stored.size())?;
        view.gather(first, &mut bytes);
        stored.widen_runs(&bytes, wide, out, count, count);
    }
    Ok(())
}
