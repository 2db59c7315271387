//! Hugging Face's image columns: structs of a file's bytes and its path.

use std::any::Any;
use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::MutableBuffer;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use ketflow_runtime::{Error, Result, excerpt, interrupt, memory, threads};

use super::{SHARED_TYPES, Table, leaves, lists, scans};
use crate::formats::image::{Description, ImageRows, common_channels};
use crate::model::{ReadOptions, Reader, Records, damaged, shielded};

const SURVEYED_ROWS: usize = 64;
/// The most that the files of one batch come to, however small their rows are.
const STORED_BATCH_BYTES: usize = 16 << 20;

pub struct ImageColumn {
    pub name: String,
    pub rows: ImageRows,
    /// The most rows in a batch.
    pub step: usize,
}

pub fn is_image(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    let Some((_, bytes)) = fields.find("bytes") else { return false };
    let stored = lists::plain_type(bytes.data_type());
    fields.len() == 2 && fields.find("path").is_some() && (stored.is_binary() || stored.is_null())
}

/// Gives each column of images the same channels in all the files of a data set.
pub fn share_channels(readers: &mut [Box<dyn Reader>]) {
    let tables =
        readers.iter_mut().filter_map(|reader| (&mut **reader as &mut dyn Any).downcast_mut());
    let tables: Vec<&mut Table> =
        tables.filter(|table: &&mut Table| table.header.rows() > 0).collect();
    let mut shared = HashMap::new();
    for column in tables.iter().flat_map(|table| &table.features) {
        if let Some(own) = column.channels() {
            let channels = shared.entry(column.name.clone()).or_insert(own);
            *channels = common_channels([*channels, own].into_iter());
        }
    }
    if shared.is_empty() {
        return;
    }
    for table in tables {
        for column in &mut table.features {
            if let Some(&channels) = shared.get(&column.name) {
                column.set_channels(channels);
            }
        }
        table.header.shape = super::shape(table.header.rows(), &table.features);
        table.header.columns.set_widths(table.features.iter().map(|column| column.width()));
    }
}

impl ImageColumn {
    /// Reads the header of every image in the column at `position` of the schema.
    pub fn survey(records: &Records, position: usize, options: &ReadOptions) -> Result<Self> {
        let name = records.schema.field(position).name().clone();
        let read = [position];
        let scans = Vec::from_iter(scans(records, &read, SURVEYED_ROWS));
        let has_rows = !scans.is_empty();
        let groups = threads::map(scans.into_iter(), |scan| {
            let mut first = records.groups[scan.group].rows.start;
            let mut images = Vec::new();
            let mut longest = 1;
            for arrays in records.decoder.arrays(scan)? {
                interrupt::poll()?;
                let files = Files::new(&arrays?.pop().ok_or_else(super::miscounted)?)?;
                for item in 0..files.structs.len() {
                    let row = first + item;
                    let blame = |error| blame(&name, row, error);
                    let Some(bytes) = files.get(item).map_err(blame)? else { continue };
                    longest = longest.max(bytes.len());
                    let image = Description::read(bytes).map_err(blame)?;
                    if images.last().is_none_or(|&(_, last)| last != image) {
                        images.push((row, image));
                    }
                }
                first += files.structs.len();
            }
            Ok((images, longest))
        })?;
        let longest = groups.iter().map(|&(_, longest)| longest).max().unwrap_or(1);
        let images = Vec::from_iter(groups.into_iter().flat_map(|(images, _)| images));
        if has_rows && images.is_empty() {
            let cause =
                format!("column {} has only nulls, so its shape is unknown", excerpt(&name));
            return Err(Error::format(cause));
        }
        let rows = ImageRows::new(
            &images,
            options,
            |row| format!("row {row}"),
            |row, error| blame(&name, row, error),
        )?;
        Ok(Self { name, rows, step: (STORED_BATCH_BYTES / longest).max(1) })
    }

    /// The values of all the images, with zeros for a null. `first` is the first row's number.
    pub fn decode(&self, first: usize, array: &ArrayRef) -> Result<ArrayRef> {
        let files = Files::new(array)?;
        let row_bytes = self.rows.row_bytes();
        let len = memory::require(array.len() as u128 * row_bytes as u128, "set `resize`")?;
        let mut values = MutableBuffer::from_len_zeroed(len);
        threads::for_each(values.chunks_exact_mut(row_bytes).enumerate(), |(item, row)| {
            let decode = || files.get(item)?.map_or(Ok(()), |bytes| self.rows.decode(bytes, row));
            shielded("", decode).map_err(|error| blame(&self.name, first + item, error))
        })?;
        let dtype = self.rows.dtype();
        let (_, data_type) =
            SHARED_TYPES.iter().find(|(shared, _)| *shared == dtype).expect("shared");
        let nulls = files.structs.nulls().filter(|nulls| nulls.null_count() > 0);
        let nulls = nulls.map(|nulls| nulls.expand(row_bytes / dtype.size()));
        let data = ArrayData::builder(data_type.clone()).len(len / dtype.size()).nulls(nulls);
        Ok(make_array(data.add_buffer(values.into()).build().map_err(damaged)?))
    }
}

struct Files {
    structs: ArrayRef,
    bytes: ArrayRef,
}

impl Files {
    fn new(array: &ArrayRef) -> Result<Self> {
        let structs = lists::plain(array)?;
        let bytes = structs.as_struct().column_by_name("bytes").expect("the type was checked");
        Ok(Self { bytes: lists::plain(bytes)?, structs })
    }

    /// None for a null.
    fn get(&self, item: usize) -> Result<Option<&[u8]>> {
        if self.structs.is_null(item) {
            return Ok(None);
        }
        if self.bytes.data_type().is_null() || self.bytes.is_null(item) {
            return Err(Error::format(
                "it has only a path, and not the image; read the image files, or embed them as `save_to_disk` does",
            ));
        }
        Ok(Some(leaves::text(&self.bytes, item)))
    }
}

fn blame(column: &str, row: usize, error: Error) -> Error {
    match error {
        Error::Format { file, cause } => {
            Error::Format { file, cause: format!("row {row}: column {}: {cause}", excerpt(column)) }
        }
        other => other,
    }
}
