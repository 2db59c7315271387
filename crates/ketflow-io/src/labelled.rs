//! Labels that are kept apart from their rows: under another key, in another file or in memory.

use std::collections::HashSet;
use std::ops::Range;

use ketflow_runtime::{Error, Result, excerpt};
use ketflow_tensor::DType;

use crate::formats::Opened;
use crate::reader::{Batch, Batches, Header, Reader};
use crate::{Files, Label, Labels, Locations, ReadOptions, SparseBatch};

pub(crate) struct Labelled {
    features: Box<dyn Reader>,
    labels: Labels,
    header: Header,
}

impl Labelled {
    pub fn wrap(features: Box<dyn Reader>, labels: Labels, origin: &str) -> Opened {
        let rows = features.header().rows();
        if rows != labels.len() {
            let cause = format!("it has {rows} rows, but {origin} has {} labels", labels.len());
            return Err(Error::format(cause));
        }
        labels.refuse_nan(0)?;
        let header = Header { labels: Some(labels.slice(0..0)), ..features.header().clone() };
        Ok(Box::new(Self { features, labels, header }))
    }

    /// `features` with the labels that `label` gives, unless that is one of their own columns.
    pub fn attach(features: Box<dyn Reader>, label: Option<&Label>) -> Opened {
        match label {
            // It took a list of integers as the positions of columns.
            Some(Label::Values(_)) if features.header().labels.is_some() => Ok(features),
            Some(Label::Values(labels)) => {
                Self::wrap(features, labels.clone(), "`label`, which is no list of columns,")
            }
            Some(Label::Files(locations)) => {
                let (labels, name) = read_labels(locations, features.header().rows())?;
                Self::wrap(features, labels, &name)
            }
            _ => Ok(features),
        }
    }
}

/// The labels in files of their own, and those files' name. They are meant for `rows` rows.
fn read_labels(locations: &Locations, rows: usize) -> Result<(Labels, String)> {
    let files = Files::open(locations.clone(), None)?;
    let read = |header| -> Result<Labels> {
        let options = ReadOptions { header, label: Some(0.into()), ..ReadOptions::default() };
        match &files.entries(&options)?[..] {
            [] => files.array_of_labels(""),
            [only] if files.format().has_keys() => files.array_of_labels(&only.name),
            [_] => Ok(files.dataset(&options)?.read()?.labels.expect("the column is the label")),
            _ => Err(Error::format(
                "a file of labels holds one column or array, and this has several",
            )),
        }
    };
    let labels = read(None).or_else(|doubt| {
        // The cells leave open whether the first line is a header, so the number of rows must tell.
        let all = read(Some(false)).map_err(|_| doubt)?;
        match &all {
            _ if !could_start_with_name(&all) => Ok(all),
            _ if all.len() == rows + 1 => Ok(all.slice(1..rows + 1)),
            Labels::Text(texts) if all.len() == rows => Err(Error::format(format!(
                "its first line, {}, is either a label, or a header above one label too few; if it is a label, put a header above it",
                excerpt(&texts[0])
            ))),
            _ => Ok(all),
        }
    });
    let labels = labels.map_err(|error| error.in_file(&files.name()))?;
    Ok((labels, files.name()))
}

/// Whether the first label is pandas' name `0` above fractions, or a text that stands alone and is
/// a usual name or is above classes that recur.
fn could_start_with_name(labels: &Labels) -> bool {
    const USUAL: [&str; 7] = ["label", "labels", "class", "target", "category", "name", "0"];
    match labels {
        Labels::Numbers { dtype, bytes, .. } => *dtype == DType::F64 && bytes.starts_with(&[0; 8]),
        Labels::Text(texts) => {
            let Some((first, rest)) = texts.split_first() else { return false };
            let classes: HashSet<_> = rest.iter().collect();
            let is_usual = USUAL.iter().any(|name| name.eq_ignore_ascii_case(first));
            !classes.contains(first) && (is_usual || classes.len() < rest.len())
        }
    }
}

impl Reader for Labelled {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        self.features.part_end(start)
    }

    fn has_random_access(&self) -> bool {
        self.features.has_random_access()
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        let mut next = part.start;
        Box::new(self.features.batches(part).map(move |batch| {
            let Batch { values, .. } = batch?;
            let rows = next..next + values.shape()[0];
            next = rows.end;
            Ok(Batch { values, labels: Some(self.labels.slice(rows)) })
        }))
    }

    fn sparse(&self) -> Result<Option<SparseBatch>> {
        let sparse = self.features.sparse()?;
        Ok(sparse.map(|all| SparseBatch { labels: Some(self.labels.clone()), ..all }))
    }

    fn file_of(&self, row: usize) -> Option<&str> {
        self.features.file_of(row)
    }

    fn locate(&self, row: usize) -> Option<String> {
        self.features.locate(row)
    }
}
