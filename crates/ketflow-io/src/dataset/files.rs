//! Opening the files of a data set, and those of its labels.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ketflow_runtime::{Error, Result, excerpt, threads};
use ketflow_tensor::DType;

use super::Dataset;
use crate::formats::image;
use crate::model::columns::listed_positions;
use crate::model::{
    Entry, Format, Label, Labels, Opened, ReadOptions, Reader, SparseHeader, shielded,
};
use crate::select::partitions::{self, Partition};
use crate::select::with_labels_along;
use crate::source::{Location, Locations, Order, Source, Spool, is_image_name};

/// Files of one format, before anything is chosen from them.
pub struct Files {
    files: Vec<File>,
    order: Order,
    partitions: Vec<Partition>,
    /// The paths, folders and globs on this machine that led to them.
    paths: Vec<PathBuf>,
}

struct File {
    name: String,
    format: Format,
    source: Source,
}

impl File {
    fn open(location: &Location, format: Option<Format>, spool: &Spool) -> Result<Self> {
        let name = location.name();
        shielded(&name, || {
            let may_be_image = format.is_none_or(Format::is_image) && is_image_name(&name);
            let source = if may_be_image { location.preload(spool) } else { location.open(spool) }?;
            // Images come by the thousand, and need no search for their format.
            if may_be_image && image::recognise(&source.read_at_most(0, 8)?) {
                return Ok(Self { name: name.clone(), format: Format::IMAGE, source });
            }
            let (format, mut source) = Format::detect(&name, source, format)?;
            if format.is_read_twice() {
                source = source.nearby()?;
            }
            Ok(Self { name: name.clone(), format, source })
        })
    }
}

impl Files {
    /// Finds the files and their format. A pipe or a compressed file is copied out here.
    pub fn open(locations: impl Into<Locations>, format: Option<Format>) -> Result<Self> {
        let _stage = tracing::debug_span!("open").entered();
        let locations = locations.into();
        let (found, order) = locations.expand()?;
        let spool = if found.len() == 1 { Spool::for_one_file() } else { Spool::default() };
        let files = threads::map(found.iter(), |location| File::open(location, format, &spool))?;
        let File { name, format, .. } = &files[0];
        if let Some(other) = files.iter().find(|file| file.format != *format) {
            let kind = other.format;
            let cause =
                format!("it is {kind}, but {name} is {format}; choose one kind with a glob");
            return Err(Error::format(cause).in_file(&other.name));
        }
        let names: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
        let partitions = partitions::find(&names, locations.given());
        Ok(Self { files, order, partitions, paths: locations.local_paths() })
    }

    /// The name of each file, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.files.iter().map(|file| file.name.as_str())
    }

    /// Their format.
    pub fn format(&self) -> Format {
        self.files[0].format
    }

    /// The first file's columns or arrays. Empty if it is a bare array.
    pub fn entries(&self, options: &ReadOptions) -> Result<Vec<Entry>> {
        let File { name, format, source } = &self.files[0];
        shielded(name, || format.list(source, &self.partitions, options))
    }

    /// Their rows as one data set.
    pub fn dataset(&self, options: &ReadOptions) -> Result<Dataset> {
        self.open_dataset(self.with_label_file(options)?)
    }

    /// [`Self::dataset`] without labels from outside these files, which are those of other data.
    pub fn dataset_with_own_labels(&self, options: &ReadOptions) -> Result<Dataset> {
        let mut options = self.with_label_file(options)?;
        options.label.take_if(|label| matches!(label, Label::Files(_) | Label::Values(_)));
        self.open_dataset(options)
    }

    fn with_label_file(&self, options: &ReadOptions) -> Result<ReadOptions> {
        let is_entry = |name: &str| {
            if self.format().is_image() {
                return Ok(name.eq_ignore_ascii_case(image::FOLDER));
            }
            Ok(self.entries(options)?.iter().any(|entry| entry.name.eq_ignore_ascii_case(name)))
        };
        options.with_label_file(is_entry)
    }

    fn open_dataset(&self, options: ReadOptions) -> Result<Dataset> {
        let _stage = tracing::debug_span!("open").entered();
        match &options.label {
            Some(Label::Files(labels)) => self.order.check_labels(&labels.expand()?.1)?,
            Some(Label::Values(_)) => self.order.check_labels(&Order::default())?,
            _ => {}
        }
        let files: Vec<_> =
            self.files.iter().map(|file| (file.name.as_str(), &file.source)).collect();
        let features = self.format().open(&files, &self.partitions, &options)?;
        let label = inner_label(&*features, &options);
        let reader = shielded(&self.name(), || attach_labels(features, &options))?;
        let mut paths = self.paths.clone();
        paths.extend(options.label.iter().flat_map(Label::paths));
        let spool = Some(self.files[0].source.spool.clone());
        Ok(Dataset { name: self.name(), paths, files: self.files.len(), label, reader, spool })
    }

    fn name(&self) -> String {
        match self.files.len() {
            1 => self.files[0].name.clone(),
            files => format!("{} and {} more", self.files[0].name, files - 1),
        }
    }

    /// The files' one array as labels. `key` is its key, if the format has keys.
    fn array_of_labels(&self, key: &str) -> Result<Labels> {
        if let [File { name, format, source }] = &self.files[..]
            && let Some(labels) = shielded(name, || format.other_labels(source, key))?
        {
            return Ok(labels);
        }
        Labels::from_tensor(&self.dataset(&ReadOptions::default())?.read()?.values)
    }
}

impl SparseHeader {
    /// Reads no further than the header.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let File { name, format, source } = &Files::open(path, None)?.files[0];
        shielded(name, || format.sparse_header(source))
    }
}

/// The columns or keys of `features` that the options take its labels from.
pub(super) fn inner_label(features: &dyn Reader, options: &ReadOptions) -> Option<Label> {
    match options.label.as_ref()? {
        Label::Values(Labels::Numbers { bytes, .. }) if features.header().labels.is_some() => {
            Some(Label::Columns(listed_positions(bytes)))
        }
        Label::Values(_) | Label::Files(_) => None,
        named => Some(named.clone()),
    }
}

/// `features` with the labels that `label` gives, unless that is one of their own columns.
pub(super) fn attach_labels(features: Box<dyn Reader>, options: &ReadOptions) -> Opened {
    let axis = options.label_axis;
    let header = features.header();
    match &options.label {
        // It took a list of integers as the positions of columns.
        Some(Label::Values(_)) if header.labels.is_some() => Ok(features),
        Some(Label::Values(labels)) => {
            let origin = "`label`, which is no list of columns,";
            with_labels_along(axis, features, labels.clone(), origin)
        }
        Some(Label::Files(locations)) => {
            let rows = header.shape.get(axis).copied().unwrap_or(header.rows());
            let (labels, name) = read_labels(locations, rows)?;
            with_labels_along(axis, features, labels, &name)
        }
        _ => Ok(features),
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
            let mut rest = texts.iter();
            let Some(first) = rest.next() else { return false };
            let classes: HashSet<_> = rest.clone().collect();
            let is_usual = USUAL.iter().any(|name| name.eq_ignore_ascii_case(first));
            !classes.contains(first) && (is_usual || classes.len() < rest.len())
        }
    }
}
