//! Reading the members of an `.npz` file one by one.

use std::path::Path;

use ketflow_runtime::Result;
use ketflow_tensor::Tensor;

use crate::formats::common::archive::Archive;
use crate::formats::npy;
use crate::model::{Labels, shielded, under_key};
use crate::source::{Location, Source, Spool};

/// An `.npz` file on this machine, whose members are read as they are stored.
pub struct NpzFile {
    name: String,
    archive: Archive,
}

impl NpzFile {
    /// Reads the zip file's directory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let location = Location::Local(path.as_ref().to_owned());
        let name = location.name();
        let archive = shielded(&name, || Archive::new(&location.open(&Spool::for_one_file())?))?;
        Ok(Self { name, archive })
    }

    /// The zip file's comment, which is empty if it has none.
    pub fn comment(&self) -> &str {
        &self.archive.comment
    }

    /// Whether it has a member under this key.
    pub fn has(&self, key: &str) -> bool {
        self.archive.member(&format!("{key}.npy")).is_ok()
    }

    /// An array of numbers, which may be one of the parts of a SciPy matrix.
    pub fn tensor(&self, key: &str) -> Result<Tensor> {
        self.read(key, |member| npy::open(member)?.tensor())
    }

    /// An array of numbers or of strings, as a label for each row.
    pub fn labels(&self, key: &str) -> Result<Labels> {
        self.read(key, |member| match npy::texts(member)? {
            Some(texts) => Ok(texts),
            None => Labels::from_tensor(&npy::open(member)?.tensor()?),
        })
    }

    /// A single string.
    pub fn text(&self, key: &str) -> Result<String> {
        self.read(key, npy::text)
    }

    fn read<T>(&self, key: &str, decode: impl FnOnce(&Source) -> Result<T>) -> Result<T> {
        shielded(&self.name, || {
            let member = self.archive.member(&format!("{key}.npy"))?;
            member
                .open(true)
                .and_then(|bytes| decode(&bytes))
                .map_err(|error| under_key(key, error))
        })
    }
}
