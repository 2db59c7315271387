//! What the targets share. libFuzzer aborts on any panic, even one that a reader would catch.

use std::io::Write;

use ketflow_io::{Column, Files, Nulls, ReadOptions};
use ketflow_runtime::{Error, Result};

/// A valid file may describe far more than is worth filling.
const MOST_VALUES: usize = 1 << 16;

/// Reads the bytes as a file, under the defaults and under the options that every format takes.
pub fn read(format: &str, bytes: &[u8]) {
    let chosen = ReadOptions {
        columns: Some(vec![Column::Position(-1)]),
        label: Some(Column::Position(0).into()),
        nulls: Nulls::Zero,
        ..ReadOptions::default()
    };
    read_with(format, bytes, &[ReadOptions::default(), chosen]);
}

/// Reads the bytes as a file under each of the options. The file may be refused, by name.
pub fn read_with(format: &str, bytes: &[u8], options: &[ReadOptions]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let Ok(files) = Files::open(file.path(), Some(format.parse().unwrap())) else { return };
    for options in options {
        let keys = match files.entries(options) {
            Ok(entries) if files.format().has_keys() => {
                entries.into_iter().take(3).map(|entry| Some(entry.name)).collect()
            }
            _ => vec![None],
        };
        for key in keys {
            match read_all(&files, &ReadOptions { key, ..options.clone() }) {
                Ok(rows) if rows > MOST_VALUES => return,
                Ok(_) | Err(Error::Format { file: Some(_), .. } | Error::Memory(_)) => {}
                Err(Error::Argument(_) | Error::Data(_)) if options.label.is_some() => {}
                Err(error) => panic!("an error of the wrong kind: {error:?}"),
            }
        }
    }
}

/// Gives the number of rows.
fn read_all(files: &Files, options: &ReadOptions) -> Result<usize> {
    let dataset = files.dataset(options)?;
    let header = dataset.header();
    dataset.sparse()?;
    if header.rows() > 0 {
        dataset.locate(header.rows() - 1);
    }
    if header.rows().max(1).saturating_mul(header.width().max(1)) <= MOST_VALUES {
        let all = dataset.read()?;
        assert_eq!(all.values.shape(), header.shape);
        assert!(all.labels.is_none_or(|labels| labels.len() == header.rows()));
    }
    Ok(header.rows())
}
