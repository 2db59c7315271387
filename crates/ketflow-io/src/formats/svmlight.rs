//! svmlight and LIBSVM: `label index:value ...`. A set of files shares one width and index base.

use std::ops::Range;

use ketflow_runtime::{Error, Result, memory, threads};
use ketflow_tensor::{DType, SparseTensor, Tensor, TensorView};

use super::Opened;
use crate::columns::MatrixColumns;
use crate::dataset::shielded;
use crate::labelled::Labelled;
use crate::reader::{Batches, Header, Reader};
use crate::source::Source;
use crate::sparse::{SparseBatch, SparseReader};
use crate::text::{CHUNK_BYTES, Chunk, Fault, Fields, Head, Syntax, Text, Value, at_line};
use crate::{Labels, ReadOptions};

const SYNTAX: Syntax = Syntax { comments: b"#", count_items: Some(count_features) };

const ENTRY_BYTES: u128 = 24;
/// What a line's number and its label, as text and then typed, take while the file is parsed.
const LINE_BYTES: u128 = 160;

/// Takes what stands before a line's features, and gives the label.
fn take_label<'a>(fields: &mut Fields<'a>) -> &'a [u8] {
    let label = if fields.peek().contains(&b':') { None } else { fields.next() };
    if fields.peek().starts_with(b"qid:") {
        fields.next();
    }
    label.unwrap_or_default()
}

fn count_features(line: &[u8]) -> usize {
    let mut fields = Fields::new(line, SYNTAX.comments);
    take_label(&mut fields);
    fields.count()
}

/// A number and then `index:value` pairs, which a table of numbers never has.
pub(super) fn recognise(start: &[u8]) -> bool {
    let mut fields = Fields::new(start, SYNTAX.comments);
    let label = str::from_utf8(take_label(&mut fields)).unwrap_or_default();
    label.parse::<f64>().is_ok()
        && (0..2).all(|_| fields.pair_index().is_ok() && f64::take(&mut fields).is_ok())
}

/// What a chunk's lines say beside their features.
struct Notes {
    file: usize,
    lines: Vec<u64>,
    labels: Vec<String>,
    /// The first line with an index 0.
    zero: Option<u64>,
    /// The largest index, and its line.
    largest: Option<(usize, u64)>,
}

pub(super) fn open(files: &[(&str, &Source)], options: &ReadOptions) -> Opened {
    if options.index_base.is_some_and(|base| base > 1) {
        return Err(Error::Argument("index_base is 0 or 1".into()));
    }
    if options.label_column().is_some() {
        return Err(Error::Argument(
            "an svmlight file's labels are not a column, and come with its states; leave `label` out".into(),
        ));
    }
    let texts = threads::map(files.iter(), |(name, source)| {
        shielded(name, || Text::survey(source, SYNTAX, Head::new(source)?.next, CHUNK_BYTES))
    })?;
    let chunks = || {
        texts
            .iter()
            .enumerate()
            .flat_map(|(file, text)| text.chunks.iter().map(move |chunk| (file, chunk)))
    };
    let nnz = chunks().map(|(_, chunk)| chunk.items).sum();
    let lines = chunks().map(|(_, chunk)| chunk.records as u128).sum::<u128>();
    memory::require(nnz as u128 * ENTRY_BYTES + lines * LINE_BYTES, "read fewer rows at a time")?;
    let (mut coords, mut values) =
        (Tensor::for_overwrite(DType::I64, &[nnz, 2])?, Tensor::for_overwrite(DType::F64, &[nnz])?);
    let (mut places, mut numbers, mut rows) = (
        bytemuck::cast_slice_mut(coords.bytes_mut()),
        bytemuck::cast_slice_mut(values.bytes_mut()),
        0,
    );
    let tasks = chunks().map(|(file, chunk)| {
        rows += chunk.records;
        let out = (
            places.split_off_mut(..chunk.items).unwrap_or_default(),
            numbers.split_off_mut(..chunk.items).unwrap_or_default(),
        );
        (file, chunk, rows - chunk.records, out)
    });
    let notes = threads::map(tasks, |(file, chunk, first, out)| {
        shielded(files[file].0, || parse(&texts[file], file, chunk, first, out))
    })?;

    let base = if options.index_base.is_some() { options.index_base } else { stated_base(files)? };
    let (base, width) = base_and_width(&notes, base, options.features)
        .map_err(|(file, error)| error.in_file(files[file].0))?;
    bytemuck::cast_slice_mut::<u8, [i64; 2]>(coords.bytes_mut())
        .iter_mut()
        .for_each(|place| place[1] -= base as i64);
    let mut rows = MatrixColumns::select(
        SparseReader::of_file(SparseTensor::new(coords, values, &[rows, width]))?,
        options,
    )?;
    let places =
        notes.iter().flat_map(|notes| notes.lines.iter().map(|&line| (notes.file, line))).collect();
    if options.label.is_none() {
        rows = Labelled::wrap(
            rows,
            typed(notes.into_iter().flat_map(|notes| notes.labels).collect())?,
            "it",
        )?;
    }
    Ok(Box::new(Located {
        header: Header { index_base: Some(base), ..rows.header().clone() },
        rows,
        places,
        names: files.iter().map(|(name, _)| name.to_string()).collect(),
    }))
}

fn parse(
    text: &Text,
    file: usize,
    chunk: &Chunk,
    first: usize,
    (places, numbers): (&mut [[i64; 2]], &mut [f64]),
) -> Result<Notes> {
    let mut notes =
        Notes { file, lines: Vec::new(), labels: Vec::new(), zero: None, largest: None };
    let mut out = places.iter_mut().zip(numbers);
    text.parse(chunk, |record, line, fields| -> Result<(), Fault> {
        let label = take_label(fields);
        notes
            .labels
            .push(String::from_utf8(label.to_vec()).map_err(|_| "the label is not UTF-8 text")?);
        notes.lines.push(line);
        while !fields.is_done() {
            let (index, value) = (fields.pair_index()?, f64::take(fields)?);
            let (place, number) = out.next().ok_or("the file changed while it was being read")?;
            (*place, *number) = ([(first + record) as i64, index as i64], value);
            notes.zero = notes.zero.or((index == 0).then_some(line));
            notes.largest = notes.largest.max(Some((index, line)));
        }
        Ok(())
    })?;
    Ok(notes)
}

/// The index base that scikit-learn notes in the comment at the top, if any file has that.
fn stated_base(files: &[(&str, &Source)]) -> Result<Option<usize>> {
    let mut first = None;
    for (name, source) in files {
        let start = shielded(name, || source.read_at_most(0, 4096))?;
        let start = String::from_utf8_lossy(&start);
        let stated =
            start.lines().find_map(|line| match line.trim_start_matches('\u{feff}').trim_end() {
                "# Column indices are zero-based" => Some(0),
                "# Column indices are one-based" => Some(1),
                _ => None,
            });
        let Some(base) = stated else { continue };
        let (other, other_name) = *first.get_or_insert((base, name));
        if other != base {
            return Err(Error::format(format!(
                "its comment says that indices count from {base}, but {other_name} counts from {other}; read them apart"
            )).in_file(name));
        }
    }
    Ok(first.map(|(base, _)| base))
}

/// Fails with the number of the file at fault.
fn base_and_width(
    notes: &[Notes],
    base: Option<usize>,
    features: Option<usize>,
) -> Result<(usize, usize), (usize, Error)> {
    let zero = notes.iter().find_map(|notes| Some((notes.file, notes.zero?)));
    let base = base.unwrap_or(usize::from(zero.is_none()));
    if let (1, Some((file, line))) = (base, zero) {
        return Err((
            file,
            at_line(line, "an index is 0, and `index_base` is 1 or a comment says so"),
        ));
    }
    let largest = notes.iter().filter_map(|notes| Some((notes.largest?, notes.file))).max();
    match (largest, features) {
        (Some(((index, line), file)), Some(features)) if index - base >= features => Err((
            file,
            at_line(
                line,
                format!(
                    "the index {index} is beyond the {features} `features`, counted from {base}"
                ),
            ),
        )),
        (_, Some(features)) => Ok((base, features)),
        (largest, None) => Ok((base, largest.map_or(0, |((index, _), _)| index + 1 - base))),
    }
}

/// Integers if all labels are, else floats if that rounds none, else text such as `1,3` for several classes.
fn typed(labels: Vec<String>) -> Result<Labels> {
    fn numbers<T: ketflow_tensor::Element + std::str::FromStr>(
        labels: &[String],
    ) -> Option<Result<Labels>> {
        let numbers: Vec<T> =
            labels.iter().map(|label| label.parse().ok()).collect::<Option<_>>()?;
        Some(
            TensorView::from_slice(&numbers, &[numbers.len()]).map(|view| Labels::from_view(&view)),
        )
    }
    let is_long = |label: &String| {
        label.parse::<i128>().is_ok_and(|integer| integer as f64 as i128 != integer)
    };
    let floats = || if labels.iter().any(is_long) { None } else { numbers::<f64>(&labels) };
    numbers::<i64>(&labels).or_else(floats).unwrap_or(Ok(Labels::Text(labels)))
}

/// Rows that know their file and line.
struct Located {
    header: Header,
    rows: Box<dyn Reader>,
    places: Vec<(usize, u64)>,
    names: Vec<String>,
}

impl Reader for Located {
    fn header(&self) -> &Header {
        &self.header
    }

    fn has_random_access(&self) -> bool {
        self.rows.has_random_access()
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        self.rows.batches(part)
    }

    fn sparse(&self) -> Result<Option<SparseBatch>> {
        self.rows.sparse()
    }

    fn file_of(&self, row: usize) -> Option<&str> {
        Some(&self.names[self.places[row].0])
    }

    fn locate(&self, row: usize) -> Option<String> {
        Some(format!("line {}", self.places[row].1))
    }
}
