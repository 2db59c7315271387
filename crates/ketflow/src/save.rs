//! Streaming states to a file.

use std::path::Path;

use ketflow_io::write::{AtomicFile, NpyType, NpyWriter, NpzWriter, SpooledArray, ending};

use crate::saved::{Description, start_npz};
use crate::step::Batches;
use crate::{DType, Encoder, Invalid, Labels, Plan, Result, RowInfo};

impl Encoder<'_> {
    /// Writes the states to a `.npy` or `.npz` file in bounded memory, and says how many there are.
    ///
    /// `.npz` is what [`SavedStates::load`](crate::SavedStates::load) opens. The file is
    /// replaced only once it is complete.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<usize> {
        let path = path.as_ref();
        let is_npy = ending(path, &["npy", "npz"])? == "npy";
        if let Some(dataset) = self.source.dataset {
            dataset.refuse_as_output(path)?;
        }
        let mut written = 0;
        AtomicFile::write(path, |file| {
            if self.options().invalid == Invalid::Error {
                file.require_room(self.bytes())?;
                file.reserve(self.bytes());
            }
            written = if is_npy { self.write_npy(file) } else { self.write_npz(file) }?;
            Ok(())
        })?;
        Ok(written)
    }

    fn state_type(&self) -> NpyType {
        NpyType::like(self.plan().precision.dtype(), &self.shape())
    }

    /// Gives `write` the states in main memory, and counts them.
    fn write_all(&self, mut write: impl FnMut(&[u8], RowInfo) -> Result<()>) -> Result<usize> {
        let mut written = 0;
        self.stream(|states| {
            written += states.rows.numbers.len();
            (self.progress)(states.rows.numbers.len());
            write(states.amplitudes.into_host()?.bytes(), states.rows)
        })?;
        Ok(written)
    }

    fn write_npy(&self, file: &AtomicFile) -> Result<usize> {
        let mut npy = NpyWriter::new(file.file(), self.state_type())?;
        let written = self.write_all(|states, rows| npy.push(rows.numbers.len(), states))?;
        npy.finish().map(|()| written)
    }

    fn write_npz(&self, file: &AtomicFile) -> Result<usize> {
        let mut npz = start_npz(file, &Description::of(self.plan(), &self.encoding))?;
        // A member states its shape first, and skipping leaves the number of rows open.
        let mut amplitudes = None;
        match self.options().invalid {
            Invalid::Skip => amplitudes = Some(SpooledArray::new(file, self.state_type())?),
            Invalid::Error => npz.start("states", &self.state_type(), self.rows())?,
        }
        let mut facts = SpooledRows::new(file, self.plan(), self.source.empty_labels())?;
        let written = self.write_all(|states, rows| {
            match &mut amplitudes {
                Some(spool) => spool.push(rows.numbers.len(), states)?,
                None => npz.push(states)?,
            }
            facts.push(&rows)
        })?;
        if let Some(amplitudes) = amplitudes {
            npz.add("states", amplitudes)?;
        }
        facts.add_to(&mut npz)?;
        npz.finish().map(|()| written)
    }
}

/// The numbers, labels and norms of rows, on their way to a `.npz`.
pub(crate) struct SpooledRows {
    numbers: SpooledArray,
    labels: Option<SpooledArray>,
    norms: Option<SpooledArray>,
}

impl SpooledRows {
    /// For labels of the same type as `labels`.
    pub fn new(file: &AtomicFile, plan: &Plan, labels: Option<Labels>) -> Result<Self> {
        let spool = |dtype| SpooledArray::new(file, NpyType::like(dtype, &[0]));
        Ok(Self {
            numbers: spool(DType::I64)?,
            labels: labels.map(|like| SpooledArray::for_labels(file, &like)).transpose()?,
            norms: if plan.normalises() { Some(spool(DType::F64)?) } else { None },
        })
    }

    pub fn push(&mut self, rows: &RowInfo) -> Result<()> {
        let count = rows.numbers.len();
        if let (Some(spool), Some(more)) = (&mut self.norms, &rows.norms) {
            spool.push(count, more.bytes())?;
        }
        if let (Some(spool), Some(more)) = (&mut self.labels, &rows.labels) {
            spool.push_labels(more)?;
        }
        self.numbers.push(count, bytemuck::cast_slice(&rows.numbers.to_vec()))
    }

    pub fn add_to(self, npz: &mut NpzWriter) -> Result<()> {
        npz.add("rows", self.numbers)?;
        for (key, array) in [("labels", self.labels), ("norms", self.norms)] {
            if let Some(array) = array {
                npz.add(key, array)?;
            }
        }
        Ok(())
    }
}
