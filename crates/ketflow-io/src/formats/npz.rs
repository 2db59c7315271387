//! NumPy's `.npz`: a zip file of `.npy` members.

use ketflow_runtime::Result;

use super::common::archive::{Archive, Member};
use super::common::sparse_file;
use super::npy::{self, Preamble};
use super::scipy;
use crate::model::{Container, Labels, Opened};
use crate::source::Source;

/// Enough for the header of any array that is not structured.
const HEADER_BYTES: u64 = 4096;

/// The key that stands for a SciPy matrix, which is made of several members.
const MATRIX: &str = "";

struct Npz(Archive);

pub(super) fn open(source: &Source) -> Result<Box<dyn Container>> {
    Ok(Box::new(Npz(Archive::new(source)?)))
}

impl Npz {
    fn member(&self, key: &str) -> Result<&Member> {
        self.0.member(&format!("{key}.npy"))
    }

    fn is_sparse(&self) -> bool {
        ["shape", "data"].iter().all(|key| self.member(key).is_ok())
            && self.preamble("format").is_ok_and(|format| format.is_text())
    }

    fn dense(&self, key: &str) -> Opened {
        npy::open(&self.member(key)?.open(true)?)
    }

    fn preamble(&self, key: &str) -> Result<Preamble> {
        Preamble::read(&self.member(key)?.peek(HEADER_BYTES)?)
    }
}

impl Container for Npz {
    fn keys(&self) -> Result<Vec<String>> {
        if self.is_sparse() {
            return Ok(vec![MATRIX.into()]);
        }
        let keys = self.0.members.keys().filter_map(|name| name.strip_suffix(".npy"));
        Ok(keys.map(String::from).collect())
    }

    fn has(&self, key: &str) -> Result<bool> {
        Ok(self.member(key).is_ok())
    }

    fn array(&self, key: &str) -> Opened {
        if key != MATRIX || !self.is_sparse() {
            return self.dense(key);
        }
        let format = self.member("format")?.open(true)?;
        let letters = format.read_at_most(Preamble::read(&format)?.len, 12)?;
        let format = String::from_utf8_lossy(&letters).replace('\0', "");
        let member = |key: &str| self.dense(key)?.tensor();
        sparse_file(scipy::read(&format, |key| self.member(key).is_ok(), member))
    }

    fn other_labels(&self, key: &str) -> Result<Option<Labels>> {
        if !self.preamble(key)?.is_text() {
            return Ok(None);
        }
        npy::texts(&self.member(key)?.open(true)?)
    }

    fn describe(&self, key: &str) -> Result<String> {
        if key == MATRIX && self.is_sparse() {
            return Ok("a SciPy sparse array".into());
        }
        let preamble = self.preamble(key)?;
        if preamble.is_text() {
            return Ok(format!("text {:?}", preamble.shape));
        }
        Ok(preamble.numbers()?.0.describe())
    }
}
