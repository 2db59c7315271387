//! Choosing the key, the columns and the labels from what a format reads, and joining files.

mod container;
mod frame;
mod joined;
mod labelled;
mod matrix;
mod numbers;
pub mod partitions;
pub mod table;

use ketflow_runtime::{Error, Result, excerpt};

pub use self::frame::Frame;
use self::joined::Joined;
use self::labelled::with_header;
pub(crate) use self::labelled::{with_labels, with_labels_along};
pub(crate) use self::matrix::select_columns;
use self::partitions::Partition;
use self::table::Table;
use crate::formats::{arff, csv, image, svmlight};
use crate::model::{Column, Entry, Format, Header, Kind, Opened, ReadOptions, shielded};
use crate::source::Source;

impl Format {
    /// The rows of files, given with their names.
    pub(crate) fn open(
        self,
        files: &[(&str, &Source)],
        partitions: &[Partition],
        options: &ReadOptions,
    ) -> Opened {
        options.refuse_unused(Some(self))?;
        let open = |file: usize, options: &ReadOptions| {
            let (name, source) = files[file];
            shielded(name, || match self.kind {
                Kind::Array(open) => select_columns(open(source)?, options),
                Kind::Container(open) => container::open(&*open(source, options.nulls)?, options),
                Kind::Records(open) => {
                    Table::open(partitions::append(open(source)?, partitions, file), options)
                }
                Kind::Csv => open_csv(source, partitions, options),
                Kind::Arff => arff::open(source, options),
                Kind::Image => image::open(files, options),
                Kind::Svmlight => svmlight::open(files, options, |matrix, labels| {
                    let index_base = matrix.header().index_base;
                    let features = Some(matrix.header().width());
                    let rows = select_columns(matrix, options)?;
                    let header = Header { index_base, features, ..rows.header().clone() };
                    let rows = with_header(rows, header);
                    if options.label.is_some() {
                        return Ok(rows);
                    }
                    with_labels(rows, labels, "it")
                }),
            })
        };
        if files.len() == 1 || matches!(self.kind, Kind::Svmlight | Kind::Image) {
            return open(0, options);
        }
        let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
        // Files are joined along axis 0, and so are the labels that they hold.
        Joined::open(&names, &ReadOptions { label_axis: 0, ..options.clone() }, open)
    }

    pub(crate) fn list(
        self,
        source: &Source,
        partitions: &[Partition],
        options: &ReadOptions,
    ) -> Result<Vec<Entry>> {
        match self.kind {
            Kind::Array(_) | Kind::Svmlight | Kind::Image => Ok(Vec::new()),
            Kind::Container(open) => container::list(&*open(source, options.nulls)?),
            Kind::Records(open) => {
                Ok(table::list(&partitions::append(open(source)?, partitions, 0).schema))
            }
            Kind::Csv => csv::list(source, options),
            Kind::Arff => arff::list(source),
        }
    }
}

/// Text tables get no partition columns, so one that is not in the file must be left out by name.
fn open_csv(source: &Source, partitions: &[Partition], options: &ReadOptions) -> Opened {
    let mut options = options.clone();
    for Partition { key, .. } in partitions {
        if csv::list(source, &options)?.iter().any(|entry| entry.name == *key) {
            continue;
        }
        let column = Column::from(key.as_str());
        if options.columns.is_none() && !options.exclude.contains(&column) {
            return Err(Error::format(format!(
                "its folder gives the partition column {}, which is read only beside Parquet and Arrow files; save the table as Parquet, or put the column in `exclude`",
                excerpt(key)
            )));
        }
        options.exclude.retain(|excluded| *excluded != column);
    }
    csv::open(source, &options)
}
