//! Streaming states to a file.

use std::path::Path;

use ketflow_io::write::{AtomicFile, NpyType, NpyWriter, NpzWriter, SpooledArray, ending};

use crate::{DType, Encoder, Invalid, Result, SparseStates, States, Tensor};

/// The version of the `.npz` layout, kept in the zip file's comment.
const NPZ_COMMENT: &str = "ketflow states, version 1";

impl Encoder<'_> {
    /// Writes the states to a `.npy` or `.npz` file in bounded memory, and says how many there are.
    ///
    /// `.npz` holds `states`, `rows`, and `labels` and `norms` where there are any. The file is
    /// replaced only once it is complete. `progress` is told how many more states are written.
    pub fn save(&self, path: impl AsRef<Path>, mut progress: impl FnMut(usize)) -> Result<usize> {
        let path = path.as_ref();
        let write =
            if ending(path, &["npy", "npz"])? == "npy" { Self::write_npy } else { Self::write_npz };
        self.source.dataset().map_or(Ok(()), |dataset| dataset.refuse_as_output(path))?;
        let mut written = 0;
        AtomicFile::write(path, |file| {
            if self.options().invalid == Invalid::Error {
                file.require_room(self.bytes())?;
            }
            write(self, file, &mut |states| {
                written += states.rows.numbers.len();
                progress(states.rows.numbers.len());
            })
        })?;
        Ok(written)
    }

    fn state_type(&self) -> NpyType {
        NpyType::like(self.options().dtype.dtype(), &self.shape())
    }

    fn write_npy(&self, file: &AtomicFile, report: &mut dyn FnMut(&States)) -> Result<()> {
        let mut npy = NpyWriter::new(file.file(), self.state_type())?;
        self.stream(|states| {
            report(&states);
            npy.push(states.rows.numbers.len(), states.amplitudes.bytes())
        })?;
        npy.finish()
    }

    fn write_npz(&self, file: &AtomicFile, report: &mut dyn FnMut(&States)) -> Result<()> {
        let mut npz = NpzWriter::new(file.file(), NPZ_COMMENT)?;
        let spool = |row_type| SpooledArray::new(file, row_type);
        // A member states its shape first, and skipping leaves the number of rows open.
        let mut amplitudes = match self.options().invalid {
            Invalid::Skip => Some(spool(self.state_type())?),
            Invalid::Error => {
                npz.start("states", &self.state_type(), self.rows()).map(|()| None)?
            }
        };
        let mut numbers = spool(NpyType::like(DType::I64, &[0]))?;
        let mut norms =
            self.plan().has_norms().then(|| spool(NpyType::like(DType::F64, &[0]))).transpose()?;
        let mut labels =
            self.source.no_labels().map(|like| SpooledArray::for_labels(file, like)).transpose()?;
        self.stream(|states| {
            report(&states);
            let count = states.rows.numbers.len();
            match &mut amplitudes {
                Some(spool) => spool.push(count, states.amplitudes.bytes())?,
                None => npz.push(states.amplitudes.bytes())?,
            }
            if let (Some(spool), Some(more)) = (&mut norms, &states.rows.norms) {
                spool.push(count, more.bytes())?;
            }
            if let (Some(spool), Some(more)) = (&mut labels, &states.rows.labels) {
                spool.push_labels(more)?;
            }
            numbers.push(count, bytemuck::cast_slice(&states.rows.numbers.to_vec()))
        })?;
        for (key, array) in
            [("states", amplitudes), ("rows", Some(numbers)), ("labels", labels), ("norms", norms)]
        {
            array.map_or(Ok(()), |array| npz.add(key, array))?;
        }
        npz.finish()
    }
}

impl SparseStates {
    /// Writes a `.npz` that `scipy.sparse.load_npz` opens, with `rows`, `labels` and `norms` beside
    /// the matrix. The file is replaced only once it is complete.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, count) = (path.as_ref(), self.rows.numbers.len());
        ending(path, &["npz"])?;
        AtomicFile::write(path, |file| {
            let mut npz = NpzWriter::new(file.file(), NPZ_COMMENT)?;
            npz.describe_sparse(b"csr", &[count, 1 << self.qubits])?;
            npz.add_tensor("indptr", &self.pointers)?;
            npz.add_tensor("indices", &self.indices)?;
            npz.add_tensor("data", &self.amplitudes)?;
            npz.add_tensor("rows", &Tensor::from_slice(&self.rows.numbers.to_vec(), &[count])?)?;
            self.rows.labels.as_ref().map_or(Ok(()), |labels| npz.add_labels(file, labels))?;
            self.rows.norms.as_ref().map_or(Ok(()), |norms| npz.add_tensor("norms", norms))?;
            npz.finish()
        })
    }
}
