use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use ketflow_runtime::{Result, interrupt, steps};
use ketflow_tensor::{DType, Indices, Tensor};
use tempfile::SpooledTempFile;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::abandonable::{Abandon, Abandonable};
use super::write_behind::WriteBehind;
use super::{AtomicFile, NpyType};
use crate::model::Labels;

/// An array that is gathered on the side stays in memory up to this size.
const SPOOLED_BYTES: usize = 1 << 20;

/// Writes an uncompressed `.npz`, one array after another.
pub struct NpzWriter<'a> {
    /// First, so that it is dropped before the zip writer.
    _abandon: Abandon,
    zip: ZipWriter<Abandonable<WriteBehind<'a>>>,
}

/// Keeps the system's own error, by whose number callers know a full disk.
fn failed(error: ZipError) -> io::Error {
    match error {
        ZipError::Io(error) => error,
        other => other.into(),
    }
}

fn rewound(scratch: BufWriter<SpooledTempFile>) -> Result<BufReader<SpooledTempFile>> {
    let mut file = scratch.into_inner().map_err(io::IntoInnerError::into_error)?;
    let len = file.stream_position()?;
    file.rewind()?;
    Ok(BufReader::with_capacity(len.clamp(1, SPOOLED_BYTES as u64) as usize, file))
}

impl<'a> NpzWriter<'a> {
    /// `comment` goes into the zip file's comment, where NumPy ignores it.
    pub fn new(file: &'a File, comment: &str) -> Result<Self> {
        let (file, _abandon) = Abandonable::new(WriteBehind::new(file));
        let mut zip = ZipWriter::new(file);
        zip.set_comment(comment).map_err(failed)?;
        Ok(Self { _abandon, zip })
    }

    /// Starts an array of `rows` rows, whose bytes the caller then [pushes](Self::push).
    pub fn start(&mut self, key: &str, row_type: &NpyType, rows: usize) -> Result<()> {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        self.zip.start_file(format!("{key}.npy"), options.large_file(true)).map_err(failed)?;
        self.push(&row_type.preamble(rows))
    }

    /// Adds bytes to the current array.
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.zip.write_all(bytes)?)
    }

    /// Adds a whole array of a NumPy type.
    pub fn add_tensor(&mut self, key: &str, tensor: &Tensor) -> Result<()> {
        let rows = tensor.shape().first().copied().unwrap_or(1);
        self.start(key, &NpyType::like(tensor.dtype(), tensor.shape()), rows)?;
        for bytes in tensor.bytes().chunks(16 << 20) {
            interrupt::poll()?;
            self.push(bytes)?;
        }
        Ok(())
    }

    /// Adds a single string, as an array without axes.
    pub fn add_text(&mut self, key: &str, text: &str) -> Result<()> {
        let mut letters: Vec<u32> = text.chars().map(u32::from).collect();
        // NumPy pads the empty string to one letter too.
        letters.resize(letters.len().max(1), 0);
        self.start(key, &NpyType::scalar(&format!("<U{}", letters.len())), 0)?;
        self.push(bytemuck::cast_slice(&letters))
    }

    /// Adds `labels`, by way of a scratch file beside `output`.
    pub fn add_labels(&mut self, key: &str, output: &AtomicFile, labels: &Labels) -> Result<()> {
        let mut array = SpooledArray::for_labels(output, labels)?;
        array.push_labels(labels)?;
        self.add(key, array)
    }

    /// Adds a whole array that was gathered on the side.
    pub fn add(&mut self, key: &str, array: SpooledArray) -> Result<()> {
        let mut file = rewound(array.file)?;
        if let Some(row_type) = &array.numbers {
            self.start(key, row_type, array.rows)?;
            while let len @ 1.. = file.fill_buf()?.len() {
                interrupt::poll()?;
                self.push(file.buffer())?;
                file.consume(len);
            }
            return Ok(());
        }
        self.start(key, &NpyType::text(array.letters), array.rows)?;
        let mut padded = vec![0; 4 * array.letters];
        let mut len = 0usize.to_ne_bytes();
        for _ in 0..array.rows {
            file.read_exact(&mut len)?;
            padded.fill(0);
            file.read_exact(&mut padded[..4 * usize::from_ne_bytes(len)])?;
            self.push(&padded)?;
        }
        Ok(())
    }

    /// [`Self::add`] for a list of integers that were gathered as `stored`, and fit `wanted`.
    pub fn add_converted(
        &mut self,
        key: &str,
        array: SpooledArray,
        stored: DType,
        wanted: DType,
    ) -> Result<()> {
        if stored == wanted {
            return self.add(key, array);
        }
        let rows = array.rows;
        let mut file = rewound(array.file)?;
        self.start(key, &NpyType::like(wanted, &[rows]), rows)?;
        for run in steps(0..rows, 1 << 18) {
            interrupt::poll()?;
            let mut numbers = Tensor::for_overwrite(stored, &[run.len()])?;
            file.read_exact(numbers.bytes_mut())?;
            self.push(Indices::convert(&numbers.view(), wanted)?.bytes())?;
        }
        Ok(())
    }

    /// Writes the zip file's directory.
    pub fn finish(self) -> Result<()> {
        let mut file = self.zip.finish().map_err(failed)?;
        file.flush()?;
        if file.is_abandoned() {
            return Err(io::Error::other("an earlier write to it failed").into());
        }
        Ok(())
    }
}

/// An array gathered in a scratch file, because a zip file takes one member at a time.
pub struct SpooledArray {
    file: BufWriter<SpooledTempFile>,
    /// None for text, which is kept with its lengths until the longest is known.
    numbers: Option<NpyType>,
    letters: usize,
    rows: usize,
}

impl SpooledArray {
    /// An array of numbers, on its way to `output`.
    pub fn new(output: &AtomicFile, row_type: NpyType) -> Result<Self> {
        Self::start(output, Some(row_type))
    }

    /// An array for labels of the same type as `like`.
    pub fn for_labels(output: &AtomicFile, like: &Labels) -> Result<Self> {
        let Labels::Numbers { dtype, shape, .. } = like else { return Self::start(output, None) };
        Self::new(output, NpyType::like(dtype.in_numpy(), shape))
    }

    fn start(output: &AtomicFile, numbers: Option<NpyType>) -> Result<Self> {
        let file = BufWriter::new(tempfile::spooled_tempfile_in(SPOOLED_BYTES, output.folder()));
        Ok(Self { file, numbers, letters: 1, rows: 0 })
    }

    /// Adds `rows` rows of numbers.
    pub fn push(&mut self, rows: usize, bytes: &[u8]) -> Result<()> {
        self.rows += rows;
        Ok(self.file.write_all(bytes)?)
    }

    /// Adds labels.
    pub fn push_labels(&mut self, labels: &Labels) -> Result<()> {
        if let Labels::Text(texts) = labels {
            for text in texts.iter() {
                let letters: Vec<u32> = text.chars().map(u32::from).collect();
                self.letters = self.letters.max(letters.len());
                self.file.write_all(&letters.len().to_ne_bytes())?;
                self.push(1, bytemuck::cast_slice(&letters))?;
            }
        }
        labels.to_tensor()?.map_or(Ok(()), |numbers| self.push(labels.len(), numbers.bytes()))
    }
}
