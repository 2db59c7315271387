//! Arrays that are decoded a part at a time: from a file, or from memory.

use std::ops::Range;
use std::sync::Arc;

use ketflow_runtime::{Error, Result, steps, threads};
use ketflow_tensor::{DType, Lender, Tensor, element_count};

use super::column_major;
use crate::model::{
    BATCH_BYTES, Batch, Batches, Header, Opened, Reader, Sparse, SparseBatch, single,
};
use crate::source::Source;

/// A column-major batch costs a read for each column, so it should be large.
const COLUMN_MAJOR_BATCH_BYTES: usize = 16 << 20;

/// How the values are stored.
#[derive(Clone, Copy, Default)]
pub(crate) struct Packing {
    pub big_endian: bool,
    pub column_major: bool,
}

/// Gives any rows at once.
type Take = Box<dyn Fn(&Header, &[usize]) -> Result<Tensor> + Send + Sync>;

/// Rows in parts of about `part_bytes`, which `decode` gives in batches.
pub(crate) struct Array<F> {
    pub header: Header,
    pub part_bytes: usize,
    pub most_batch_rows: usize,
    pub has_random_access: bool,
    /// Whether `decode` makes all rows at once on all threads, in little more memory than theirs.
    pub decodes_whole: bool,
    /// The same values as entries, if they are sparse.
    pub sparse: Option<Sparse>,
    pub decode: F,
    pub take: Option<Take>,
}

impl<F: Fn(&Header, Range<usize>) -> Result<Tensor>> Array<F> {
    pub fn new(header: Header, decode: F) -> Self {
        Self {
            header,
            part_bytes: BATCH_BYTES,
            most_batch_rows: usize::MAX,
            has_random_access: true,
            decodes_whole: false,
            sparse: None,
            decode,
            take: None,
        }
    }
}

impl<F: Fn(&Header, Range<usize>) -> Result<Tensor> + Send + Sync + 'static> Reader for Array<F> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        self.header.run_end(start, self.part_bytes)
    }

    fn has_random_access(&self) -> bool {
        self.has_random_access
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        if part.len() <= self.most_batch_rows {
            return single(move || (self.decode)(&self.header, part));
        }
        let runs = steps(part, self.most_batch_rows);
        Box::new(runs.map(|rows| Ok((self.decode)(&self.header, rows)?.into())))
    }

    fn take(&self, rows: &[usize]) -> Result<Option<Batch>> {
        let Some(take) = &self.take else { return Ok(None) };
        Ok(Some(take(&self.header, rows)?.into()))
    }

    fn whole(&self) -> Result<Option<Batch>> {
        let header = &self.header;
        if !self.decodes_whole || header.bytes() == 0 {
            return Ok(None);
        }
        Ok(Some((self.decode)(header, 0..header.rows())?.reshape(&header.shape)?.into()))
    }

    fn sparse(&self) -> Result<Option<SparseBatch>> {
        Ok(self.sparse.clone().map(|values| SparseBatch { values, labels: None }))
    }
}

pub(crate) fn in_memory(tensor: impl Lender) -> Box<dyn Reader> {
    let view = tensor.view();
    let header = Header::new(view.dtype(), view.shape().to_vec());
    let tensor = Arc::new(tensor);
    let shared = tensor.clone();
    let array = Array::new(header, move |_, rows| {
        let view = tensor.view();
        let view = if view.shape().is_empty() { view.as_one_row() } else { view };
        view.slice(0, rows).to_tensor()
    });
    let take = move |_: &Header, rows: &[usize]| shared.view().take_rows(rows);
    Box::new(Array { take: Some(Box::new(take)), decodes_whole: true, ..array })
}

/// An array that lies at byte `start` as it would in memory, and must be all there.
pub(crate) fn raw_array(
    source: &Source,
    start: u64,
    header: Header,
    mut packing: Packing,
) -> Opened {
    let count = element_count(&header.shape).map_err(Error::format)?;
    let values = source.slice(start, (count * header.dtype.size()) as u64)?;
    packing.column_major &= header.width() > 1;
    let mut most_batch_rows = usize::MAX;
    if packing.column_major && !values.is_remote() {
        most_batch_rows = column_major::block_rows(&header);
    }
    let shared = values.clone();
    Ok(Box::new(Array {
        most_batch_rows,
        decodes_whole: reads_whole(&values, &header, packing),
        take: Some(Box::new(move |header, rows| take_rows(&shared, header, packing, rows))),
        part_bytes: if packing.column_major { COLUMN_MAJOR_BATCH_BYTES } else { BATCH_BYTES },
        has_random_access: !packing.column_major && !values.is_remote(),
        ..Array::new(header, move |header, rows| read_rows(&values, header, packing, rows))
    }))
}

/// Whether [`read_rows`] [suits all rows at once](Array::decodes_whole).
pub(crate) fn reads_whole(values: &Source, header: &Header, packing: Packing) -> bool {
    !values.is_remote() && (!packing.column_major || header.shape.len() <= 2)
}

/// Some rows of the array that `values` hold, which must be all there.
pub(crate) fn read_rows(
    values: &Source,
    header: &Header,
    packing: Packing,
    rows: Range<usize>,
) -> Result<Tensor> {
    let dtype = header.dtype;
    let mut batch = Tensor::for_overwrite(dtype, &header.batch_shape(rows.len()))?;
    if packing.column_major && header.width() > 1 {
        column_major::read(values, header, rows, batch.bytes_mut())?;
    } else {
        values.read_into((rows.start * header.row_bytes()) as u64, batch.bytes_mut())?;
    }
    if packing.big_endian && dtype.size() > 1 {
        threads::for_each(batch.bytes_mut().chunks_mut(BATCH_BYTES), |piece| {
            swap_bytes(dtype, piece);
            Ok(())
        })?;
    }
    Ok(batch)
}

/// Any rows of the row-major array that `values` hold.
fn take_rows(values: &Source, header: &Header, packing: Packing, rows: &[usize]) -> Result<Tensor> {
    assert!(!packing.column_major);
    let mut batch = Tensor::for_overwrite(header.dtype, &header.batch_shape(rows.len()))?;
    let row_bytes = header.row_bytes();
    let starts = rows.iter().map(|row| (row * row_bytes) as u64);
    values.read_scattered(starts.zip(batch.bytes_mut().chunks_mut(row_bytes.max(1))).collect())?;
    if packing.big_endian {
        swap_bytes(header.dtype, batch.bytes_mut());
    }
    Ok(batch)
}

/// Reverses the bytes of each value, or of each part of a complex one.
pub(crate) fn swap_bytes(dtype: DType, bytes: &mut [u8]) {
    fn reverse_each<const N: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|value| value.reverse());
    }
    match dtype.real().size() {
        2 => reverse_each::<2>(bytes),
        4 => reverse_each::<4>(bytes),
        8 => reverse_each::<8>(bytes),
        _ => {}
    }
}
