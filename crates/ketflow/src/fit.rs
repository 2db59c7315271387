//! Learning from one data set how to read and scale others the same way.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Mutex;

use ketflow_encode::Rows;
use ketflow_runtime::steps;
use ketflow_tensor::Buffer;

use crate::data::RowShape;
use crate::scaling::{RUN_VALUES, widen_into};
use crate::source::Source;
use crate::step::Batches;
use crate::{
    Column, Csr, DType, Data, Dataset, Encoding, Error, Invalid, Label, Misplaced, Options,
    ReadOptions, Result, TensorView, excerpt, memory, threads,
};

/// A feature that varies by less than this is constant, as in scikit-learn.
const LEAST_SPAN: f64 = 10.0 * f64::EPSILON;
/// The values of a table's columns that a thread takes at a time.
const TASK_VALUES: usize = 128 << 10;

/// The options that make other data read and scale as the fitted data does.
#[derive(Clone, Debug, Default)]
pub struct Fitted {
    /// The columns or keys of the labels.
    pub label: Option<Label>,
    /// The names of the features, if each has its own.
    pub columns: Option<Vec<String>>,
    /// If a column's name is a number but not its position, no name is taken for a position.
    pub misplaced: Option<Misplaced>,
    /// svmlight: the width of the rows.
    pub features: Option<usize>,
    /// svmlight: the number of the first feature.
    pub index_base: Option<usize>,
    /// For each feature, if there was a range.
    pub scale: Option<Vec<f64>>,
    /// For each feature, if there was a range.
    pub offset: Option<Vec<f64>>,
}

impl Fitted {
    /// Puts them in place of those in `reading` and `options`.
    pub fn apply(self, reading: &mut ReadOptions, options: &mut Options) {
        let named = if self.misplaced.is_some() { Column::NameOnly } else { Column::Name };
        match self.label {
            Some(Label::Column(Column::Name(name))) => reading.label = Some(named(name).into()),
            Some(label) => reading.label = Some(label),
            None => {}
        }
        if let Some(names) = self.columns {
            reading.columns = Some(names.into_iter().map(named).collect());
            reading.exclude.clear();
        }
        reading.features = self.features.or(reading.features);
        reading.index_base = self.index_base.or(reading.index_base);
        if let (Some(scale), Some(offset)) = (self.scale, self.offset) {
            options.scale = Some(scale.into());
            options.offset = Some(offset.into());
        }
    }

    fn of(dataset: &Dataset) -> Self {
        let header = dataset.header();
        let names = Vec::from_iter(header.columns.names().map(String::from));
        let distinct: HashSet<_> = names.iter().chain(&header.label_column).collect();
        let are_distinct = distinct.len() == names.len() + header.label_column.iter().len();
        let label = match (dataset.label(), &header.label_column) {
            (Some(Label::Column(_)), Some(name)) if are_distinct => Some(name.as_str().into()),
            (label, _) => label.cloned(),
        };
        Self {
            label,
            columns: if are_distinct && !names.is_empty() { Some(names) } else { None },
            misplaced: if are_distinct { header.misplaced.clone() } else { None },
            features: header.features,
            index_base: header.index_base,
            ..Self::default()
        }
    }
}

/// Finds, in one pass, what maps each feature's least value to `range[0]` and its greatest to
/// `range[1]`, as scikit-learn's `MinMaxScaler` does. A constant feature goes to `range[0]`.
///
/// NaN is ignored. Of the `options`, `layout` counts, and `invalid`: it may skip the rows that are
/// not finite.
///
/// ```
/// use ketflow::{Options, TensorView};
///
/// let rows = TensorView::from_slice(&[1, 10, 3, 50], &[2, 2])?;
/// let fitted = ketflow::fit(rows, Some([0.0, 1.0]), &Options::default())?;
/// assert_eq!(fitted.scale, Some(vec![0.5, 0.025]));
/// assert_eq!(fitted.offset, Some(vec![-0.5, -0.25]));
/// # Ok::<(), ketflow::Error>(())
/// ```
pub fn fit<'a>(
    data: impl Into<Data<'a>>,
    range: Option<[f64; 2]>,
    options: &Options,
) -> Result<Fitted> {
    let data = data.into();
    let fitted =
        if let Data::Dataset(dataset) = data { Fitted::of(dataset) } else { Fitted::default() };
    let Some([low, high]) = range else { return Ok(fitted) };
    if !(low < high && (high - low).is_finite()) {
        return Err(Error::Argument(format!(
            "a range goes from a finite number to a greater one, not from {low} to {high}"
        )));
    }
    let unscaled = Options { scale: None, offset: None, ..options.clone() };
    let shape = RowShape::of(&data, &Encoding::default(), &unscaled)?;
    let refuse = |cause: &str| Err(Error::Data(format!("no range can be fitted: {cause}")));
    if shape.is_one_row {
        return refuse("the data has one axis, so it is one row; give it as rows x features");
    } else if shape.dtype.is_complex() {
        return refuse("complex numbers have no least or greatest");
    } else if shape.count == 0 || shape.width == 0 {
        return refuse("the data has no values");
    }
    memory::require(shape.width as u128 * 64, "choose fewer `columns`, or give one `scale`")?;
    let source = Source::new(data, shape)?;
    let bounds = Bounds::of(&source, options.invalid)?;
    let mut scale = Vec::new();
    let mut offset = Vec::new();
    for (feature, (&least, &greatest)) in bounds.least.iter().zip(&bounds.greatest).enumerate() {
        let span = greatest - least;
        let factor = (high - low) / if span < LEAST_SPAN { 1.0 } else { span };
        let shift = low - least * factor;
        if least > greatest {
            return refuse(&format!(
                "{} has no value in any row that counts",
                describe(&source, feature)
            ));
        } else if !span.is_finite() || !shift.is_finite() {
            return refuse(&format!(
                "{} goes from {least:?} to {greatest:?}; correct it, or set `invalid` to \"skip\" to leave out the rows that are not finite",
                describe(&source, feature)
            ));
        }
        scale.push(factor);
        offset.push(shift);
    }
    Ok(Fitted { scale: Some(scale), offset: Some(offset), ..fitted })
}

fn describe(source: &Source, feature: usize) -> String {
    let Some(dataset) = source.dataset else { return format!("feature {feature}") };
    let columns = &dataset.header().columns;
    if source.shape.is_as_stored() && columns.len() == source.shape.width {
        format!("column {} of {}", excerpt(&columns.name(feature)), dataset.name())
    } else {
        format!("feature {feature} of {}", dataset.name())
    }
}

/// Each feature's extremes so far.
#[derive(Default)]
struct Bounds {
    least: Vec<f64>,
    greatest: Vec<f64>,
}

impl Bounds {
    fn new(width: usize) -> Self {
        Self { least: vec![f64::INFINITY; width], greatest: vec![f64::NEG_INFINITY; width] }
    }

    fn of(source: &Source, invalid: Invalid) -> Result<Self> {
        if let Some(rows) = source.sparse() {
            return Self::of_sparse(rows, invalid);
        }
        if invalid != Invalid::Skip
            && source.shape.layout.is_none()
            && let Some(columns) = source.dataset.and_then(Dataset::held_columns)
        {
            return Self::of_columns(&columns, source.shape.dtype, source.shape.count);
        }
        let width = source.shape.width;
        let all = Mutex::new(Self::new(width));
        let add = |rows: Rows| {
            let runs = steps(0..rows.count(), (RUN_VALUES / width).max(1));
            threads::for_each(runs, |run| {
                let found =
                    rows.slice(run).with_dense(|run| Self::of_dense(run, width, invalid))?;
                threads::lock(&all).include(&found.least, &found.greatest);
                Ok(())
            })
        };
        threads::for_each(source.parts().into_iter(), |part| {
            source.read(part, &mut |batch| batch.rows.with_host(add))
        })?;
        Ok(std::mem::take(&mut *threads::lock(&all)))
    }

    fn of_dense(rows: &TensorView, width: usize, invalid: Invalid) -> Result<Self> {
        with_floats(rows, |values| {
            let mut bounds = Self::new(width);
            for row in values.chunks(width).filter(|row| counts(row, invalid)) {
                bounds.include(row, row);
            }
            bounds
        })
    }

    /// For a table in memory, which need not become rows.
    fn of_columns(columns: &[&[u8]], dtype: DType, rows: usize) -> Result<Self> {
        let all = Mutex::new(Self::new(columns.len()));
        let groups = steps(0..columns.len(), (TASK_VALUES / rows).max(1));
        let runs =
            |group: Range<usize>| steps(0..rows, TASK_VALUES).map(move |run| (group.clone(), run));
        threads::for_each(groups.flat_map(runs), |(features, run)| {
            for feature in features {
                let start = run.start * dtype.size();
                let values = TensorView::row_major(dtype, &[run.len()], columns[feature], start);
                let [low, high] = with_floats(&values, extremes)?;
                if low <= high {
                    let mut all = threads::lock(&all);
                    all.include_one(feature, low);
                    all.include_one(feature, high);
                }
            }
            Ok(())
        })?;
        Ok(std::mem::take(&mut *threads::lock(&all)))
    }

    fn of_sparse(rows: &Csr, invalid: Invalid) -> Result<Self> {
        let width = rows.shape()[1];
        let mut bounds = Self::new(width);
        let mut stored = vec![0; width];
        let mut counted = 0;
        for task in rows.tasks() {
            crate::interrupt::poll()?;
            let entries = rows.entries(task.clone());
            let columns = rows.columns_of(entries.clone())?;
            let values = rows.values().slice(0, entries.clone()).to_tensor()?.widen(DType::F64)?;
            let values: &[f64] = bytemuck::cast_slice(values.bytes());
            for row in task {
                let row = rows.entries(row..row + 1);
                let row = row.start - entries.start..row.end - entries.start;
                if !counts(&values[row.clone()], invalid) {
                    continue;
                }
                counted += 1;
                for entry in row {
                    stored[columns[entry]] += 1;
                    bounds.include_one(columns[entry], values[entry]);
                }
            }
        }
        for feature in (0..width).filter(|&feature| stored[feature] < counted) {
            bounds.include_one(feature, 0.0);
        }
        Ok(bounds)
    }

    /// A comparison with NaN is false, which leaves a bound as it is.
    fn include(&mut self, lows: &[f64], highs: &[f64]) {
        for (least, &low) in self.least.iter_mut().zip(lows) {
            *least = if low < *least { low } else { *least };
        }
        for (greatest, &high) in self.greatest.iter_mut().zip(highs) {
            *greatest = if high > *greatest { high } else { *greatest };
        }
    }

    fn include_one(&mut self, feature: usize, value: f64) {
        self.least[feature] = self.least[feature].min(value);
        self.greatest[feature] = self.greatest[feature].max(value);
    }
}

/// Gives `take` real values as float64, in row-major order.
fn with_floats<T>(values: &TensorView, take: impl FnOnce(&[f64]) -> T) -> Result<T> {
    if let Some(floats) = values.values() {
        return Ok(take(floats));
    }
    let mut widened = Buffer::of::<f64>(values.len())?;
    widen_into(values, 0, &mut widened)?;
    Ok(take(widened.as_slice()))
}

/// The least and the greatest that are not NaN. Several of each are kept, so that it runs in vectors.
fn extremes(values: &[f64]) -> [f64; 2] {
    const LANES: usize = 12;
    let mut least = [f64::INFINITY; LANES];
    let mut greatest = [f64::NEG_INFINITY; LANES];
    let mut include = |run: &[f64]| {
        for ((least, greatest), &value) in least.iter_mut().zip(&mut greatest).zip(run) {
            *least = if value < *least { value } else { *least };
            *greatest = if value > *greatest { value } else { *greatest };
        }
    };
    let (runs, rest) = values.as_chunks::<LANES>();
    runs.iter().for_each(|run| include(run));
    include(rest);
    [
        least.into_iter().fold(f64::INFINITY, f64::min),
        greatest.into_iter().fold(f64::NEG_INFINITY, f64::max),
    ]
}

/// Whether a row takes part in the fit.
fn counts(row: &[f64], invalid: Invalid) -> bool {
    invalid != Invalid::Skip || row.iter().all(|value| value.is_finite())
}
