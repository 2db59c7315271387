//! Opening the files of a data set.

use std::path::PathBuf;

use ketflow_runtime::{Error, Result, threads};

use crate::dataset::shielded;
use crate::formats::partitions::{self, Partition};
use crate::labelled::Labelled;
use crate::source::{Location, Order, Source, Spool};
use crate::{Dataset, Entry, Format, Label, Labels, Locations, ReadOptions, SparseHeader};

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
            let mut source = location.open(spool)?.gunzipped()?;
            let format = Format::detect(&name, &source, format)?;
            if format.is_read_twice() {
                source = source.nearby()?;
            }
            Ok(Self { name: name.clone(), format, source })
        })
    }
}

impl Files {
    /// Finds the files and their format. A pipe or a gzip file is copied out here.
    pub fn open(locations: impl Into<Locations>, format: Option<Format>) -> Result<Self> {
        let _stage = tracing::debug_span!("open").entered();
        let locations = locations.into();
        let (found, order) = locations.expand()?;
        let spool = Spool::default();
        let files = threads::map(found.iter(), |location| File::open(location, format, &spool))?;
        let first = &files[0];
        if let Some(other) = files.iter().find(|file| file.format != first.format) {
            let cause = format!(
                "it is {}, but {} is {}; choose one kind with a glob",
                other.format, first.name, first.format
            );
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
        let File { name, format, source, .. } = &self.files[0];
        shielded(name, || format.list(source, &self.partitions, options))
    }

    /// Their rows as one data set.
    pub fn dataset(&self, options: &ReadOptions) -> Result<Dataset> {
        let _stage = tracing::debug_span!("open").entered();
        let is_entry = |name: &str| {
            Ok(self.entries(options)?.iter().any(|entry| entry.name.eq_ignore_ascii_case(name)))
        };
        let options = options.with_label_file(is_entry)?;
        match &options.label {
            Some(Label::Files(labels)) => self.order.check_labels(&labels.expand()?.1)?,
            Some(Label::Values(_)) => self.order.check_labels(&Order::default())?,
            _ => {}
        }
        let files: Vec<_> =
            self.files.iter().map(|file| (file.name.as_str(), &file.source)).collect();
        let features = self.format().open(&files, &self.partitions, &options)?;
        let reader = shielded(&self.name(), || Labelled::attach(features, options.label.as_ref()))?;
        let mut paths = self.paths.clone();
        paths.extend(options.label.iter().flat_map(Label::paths));
        Ok(Dataset { name: self.name(), paths, files: self.files.len(), reader })
    }

    pub(crate) fn sparse_header(&self) -> Result<SparseHeader> {
        let File { name, format, source, .. } = &self.files[0];
        shielded(name, || format.sparse_header(source))
    }

    pub(crate) fn name(&self) -> String {
        match self.files.len() {
            1 => self.files[0].name.clone(),
            files => format!("{} and {} more", self.files[0].name, files - 1),
        }
    }

    /// The files' one array as labels. `key` is its key, if the format has keys.
    pub(crate) fn array_of_labels(&self, key: &str) -> Result<Labels> {
        if let [File { name, format, source, .. }] = &self.files[..]
            && let Some(labels) = shielded(name, || format.other_labels(source, key))?
        {
            return Ok(labels);
        }
        Labels::from_tensor(&self.dataset(&ReadOptions::default())?.read()?.values)
    }
}
