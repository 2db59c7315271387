//! Data of any kind, as batches of rows.

use std::ops::Range;

use ketflow_encode::Rows;

use crate::data::RowShape;
use crate::device::Input;
use crate::step::{Batch, Batches, Origin, Take};
use crate::{Array, Csr, Data, Dataset, Error, Labels, Result, RowNumbers, Sparse, TensorView};

pub struct Source<'a> {
    stored: Stored<'a>,
    /// Those of data in memory. A data set has an empty list of their type.
    labels: Option<Labels>,
    pub dataset: Option<&'a Dataset>,
    pub shape: RowShape,
}

enum Stored<'a> {
    View(TensorView<'a>),
    Array(Array),
    /// With the layout applied.
    Sparse(Csr),
    Dataset(&'a Dataset),
}

impl<'a> Source<'a> {
    /// Sparse data is sorted into rows here, and its duplicates are summed.
    pub fn new(data: Data<'a>, shape: RowShape) -> Result<Self> {
        let dataset = if let Data::Dataset(dataset) = data { Some(dataset) } else { None };
        let (stored, labels) = match data {
            Data::View(view) => (Stored::View(view), None),
            Data::Array(array, labels) => (Stored::Array(array), labels),
            Data::Sparse(values) => (compressed(values, &shape)?, None),
            Data::Dataset(dataset) => match dataset.sparse()? {
                Some(all) => (compressed(all.values, &shape)?, all.labels),
                None => (Stored::Dataset(dataset), dataset.header().labels.clone()),
            },
        };
        Ok(Self { stored, labels, dataset, shape })
    }

    pub fn sparse(&self) -> Option<&Csr> {
        if let Stored::Sparse(csr) = &self.stored { Some(csr) } else { None }
    }

    pub fn origin(&self) -> Origin<'a> {
        match self.dataset {
            Some(dataset) if self.shape.is_as_stored() => Origin::Rows(dataset),
            Some(dataset) => Origin::Named(dataset.name()),
            None => Origin::Unnamed,
        }
    }

    /// The data set, if its batches are batches of rows.
    fn streamed(&self) -> Option<&'a Dataset> {
        match self.stored {
            Stored::Dataset(dataset) if self.shape.is_as_stored() => Some(dataset),
            _ => None,
        }
    }

    fn decoded<'b>(&self, batch: &'b ketflow_io::Batch) -> Result<Batch<'b>> {
        Ok(Batch { rows: self.shape.arrange(batch.values.view())?, labels: batch.labels.as_ref() })
    }

    /// Gives `take` all rows at once.
    pub fn with_all<T>(&self, take: impl FnOnce(Batch) -> Result<T>) -> Result<T> {
        let rows = match &self.stored {
            Stored::View(view) => self.shape.arrange(view.clone())?,
            Stored::Array(array) => array.rows(&self.shape)?,
            Stored::Sparse(csr) => Input::Host(Rows::Sparse(csr, 0..self.shape.count)),
            Stored::Dataset(dataset) => return take(self.decoded(&dataset.read()?)?),
        };
        take(Batch { rows, labels: self.labels.as_ref() })
    }

    /// Gives `take` each batch in order, with the number of its first row.
    pub fn stream(&self, mut take: impl FnMut(usize, Batch) -> Result<()>) -> Result<()> {
        match self.streamed() {
            Some(dataset) => dataset.stream(|first, batch| take(first, self.decoded(&batch)?)),
            None => self.with_all(|batch| take(0, batch)),
        }
    }

    /// Gives `take` the batch that holds a row, with the number of its first, and decodes little else.
    pub fn with_row<T>(
        &self,
        row: usize,
        take: impl FnOnce(usize, Batch) -> Result<T>,
    ) -> Result<T> {
        let count = self.shape.count;
        if let Some(dataset) = self.streamed() {
            for batch in dataset
                .parts()
                .filter(|part| part.contains(&row))
                .flat_map(|part| dataset.batches(part))
            {
                let (first, batch) = batch?;
                if row < first + batch.values.shape()[0] {
                    return take(first, self.decoded(&batch)?);
                }
            }
        } else if row < count {
            return self.with_all(|batch| take(0, batch));
        }
        Err(Error::Argument(format!("there is no row {row}: the data has {count}, counted from 0")))
    }
}

fn compressed(mut values: Sparse, shape: &RowShape) -> Result<Stored<'static>> {
    if let Some(layout) = &shape.layout {
        values = Sparse::Tensor(values.to_tensor()?.transpose(layout.axes())?);
    }
    if shape.is_one_row {
        values = Sparse::Tensor(values.to_tensor()?.reshape(&[1, shape.width])?);
    }
    values.to_rows().map(Stored::Sparse)
}

impl Batches for Source<'_> {
    fn numbers(&self) -> RowNumbers {
        RowNumbers::Run(0..self.shape.count)
    }

    fn empty_labels(&self) -> Option<Labels> {
        self.labels.as_ref().map(|labels| labels.slice(0..0))
    }

    fn parts(&self) -> Vec<Range<usize>> {
        match self.streamed() {
            Some(dataset) => dataset.parts().collect(),
            None => Vec::from_iter(Some(0..self.shape.count)),
        }
    }

    fn read(&self, part: Range<usize>, take: Take) -> Result<()> {
        match self.streamed() {
            Some(dataset) => {
                dataset.batches(part).try_for_each(|batch| take(self.decoded(&batch?.1)?))
            }
            None => self.with_all(take),
        }
    }
}
