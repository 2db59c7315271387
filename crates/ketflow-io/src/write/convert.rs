//! Writing a data set as it is, or with its axes permuted.

use std::path::Path;

use ketflow_runtime::{Error, Result};
use ketflow_tensor::{Layout, SparseTensor};

use super::{AtomicFile, NpyType, NpyWriter, NpzWriter, SpooledArray, ending, parquet, sparse};
use crate::dataset::Dataset;
use crate::model::{Batch, Header, Label, Labels, ReadOptions, Sparse, SparseBatch};

/// Gives a writer every batch in order.
pub(super) type Batches<'a> = &'a mut dyn FnMut(&mut dyn FnMut(Batch) -> Result<()>) -> Result<()>;

impl Dataset {
    /// Writes the data to a `.npy`, `.npz`, `.parquet`, `.mtx` or `.tns` file.
    ///
    /// The file is replaced only once it is complete.
    /// Open the data with [`ReadOptions::exact`] so that no value is rounded on the way.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write_with(path, None, |_| {})
    }

    /// [`Self::write`] with the axes in `layout`. `progress` gets the number of rows in each batch.
    pub fn write_with(
        &self,
        path: impl AsRef<Path>,
        layout: Option<&Layout>,
        mut progress: impl FnMut(usize),
    ) -> Result<()> {
        let path = path.as_ref();
        let ending = ending(path, &["npy", "npz", "parquet", "mtx", "tns"])?;
        self.refuse_as_output(path)?;
        let mut header = self.header().clone();
        if let Some(layout) = layout {
            header.shape = layout.shape(&header.shape)?;
        }
        let layout = layout.filter(|layout| !layout.axes().is_sorted());
        if let Some(layout) = layout {
            if layout.axes()[0] != 0 || header.entries.is_some() || matches!(ending, "mtx" | "tns")
            {
                return self.permuted(layout)?.write_with(path, None, progress);
            }
            header.columns = Default::default();
        } else if ending == "parquet"
            && let Some(columns) = self.held_columns()
        {
            let values = parquet::Values::Columns(columns);
            AtomicFile::write(path, |file| write_parquet(file, &header, values))?;
            progress(header.rows());
            return Ok(());
        }
        let batches: Batches = &mut |push| {
            self.stream(|_, Batch { mut values, labels }| {
                progress(values.shape()[0]);
                if let Some(layout) = layout {
                    values = layout.apply(&values.view())?.to_tensor()?;
                }
                push(Batch { values: values.in_numpy()?, labels })
            })
        };
        AtomicFile::write(path, |file| match (ending, self.sparse()?) {
            ("npy", _) => write_npy(file, &header, batches),
            ("parquet", _) => write_parquet(file, &header, parquet::Values::Rows(batches)),
            ("npz", None) => write_npz(file, &header, batches),
            ("npz", Some(all)) => sparse::npz(file, &all.values.to_tensor()?, all.labels.as_ref()),
            ("mtx", None) => sparse::dense_mtx(file, &self.read()?.values),
            ("mtx", Some(all)) => sparse::mtx(file, &all.values.to_tensor()?),
            (_, None) => sparse::tns(file, &SparseTensor::from_dense(&self.read()?.values.view())?),
            (_, Some(all)) => sparse::tns(file, &all.values.to_tensor()?),
        })
    }

    /// A copy in memory, with its axes permuted.
    fn permuted(&self, layout: &Layout) -> Result<Self> {
        if self.header().labels.is_some() && layout.axes()[0] != 0 {
            return Err(Error::Data("labels belong to axis 0, which the layout moves".into()));
        }
        let with_labels = |labels: Option<Labels>| {
            let labels = labels.or_else(|| self.header().axis_labels.as_deref().cloned());
            ReadOptions { label: labels.map(Label::Values), ..ReadOptions::default() }
        };
        let Some(SparseBatch { values, labels }) = self.sparse()? else {
            let values = self.read()?.values.permute(layout.axes())?;
            return Self::from_tensor(values, &with_labels(None));
        };
        let options = with_labels(labels);
        Self::from_sparse(Sparse::Tensor(values.to_tensor()?.transpose(layout.axes())?), &options)
    }
}

fn dense_bytes(header: &Header) -> u128 {
    header.rows() as u128 * header.row_bytes() as u128
}

fn write_parquet(file: &AtomicFile, header: &Header, values: parquet::Values) -> Result<()> {
    file.reserve(dense_bytes(header));
    parquet::write(file.file(), header, values)?;
    // That frees the room that compression has left unused.
    Ok(file.file().set_len(file.file().metadata()?.len())?)
}

fn write_npy(file: &AtomicFile, header: &Header, batches: Batches) -> Result<()> {
    file.reserve(dense_bytes(header));
    let array = NpyType::like(header.dtype.in_numpy(), &header.shape);
    let mut npy = NpyWriter::new(file.file(), array)?;
    batches(&mut |batch| npy.push(batch.values.shape()[0], batch.values.bytes()))?;
    npy.finish()
}

fn write_npz(file: &AtomicFile, header: &Header, batches: Batches) -> Result<()> {
    file.reserve(dense_bytes(header));
    let mut npz = NpzWriter::new(file.file(), "")?;
    let mut labels =
        header.labels.as_ref().map(|like| SpooledArray::for_labels(file, like)).transpose()?;
    npz.start("values", &NpyType::like(header.dtype.in_numpy(), &header.shape), header.rows())?;
    batches(&mut |batch| {
        if let (Some(spool), Some(more)) = (&mut labels, &batch.labels) {
            spool.push_labels(more)?;
        }
        npz.push(batch.values.bytes())
    })?;
    if let Some(labels) = labels {
        npz.add("labels", labels)?;
    }
    npz.finish()
}
