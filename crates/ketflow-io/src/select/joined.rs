//! Many files as one data set.

use std::any::Any;
use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use ketflow_runtime::{Error, Result, listing, threads};
use ketflow_tensor::{DType, SparseTensor, Tensor, element_count};

use super::table::share_channels;
use crate::formats::csv::{self, Csv};
use crate::model::{
    Batch, Batches, Header, Labels, Opened, ReadOptions, Reader, Sparse, SparseBatch, rounding,
};

pub(crate) struct Joined {
    members: Vec<Member>,
    header: Header,
    has_random_access: bool,
    exact: bool,
}

struct Member {
    name: String,
    rows: Range<usize>,
    reader: Box<dyn Reader>,
}

impl Member {
    fn as_csv(&self) -> Option<(&str, &Csv)> {
        let reader: &dyn Any = &*self.reader;
        Some((&self.name, reader.downcast_ref()?))
    }
}

impl Joined {
    /// `open` opens the file at a position in `names`.
    pub fn open(
        names: &[&str],
        options: &ReadOptions,
        open: impl Fn(usize, &ReadOptions) -> Opened + Sync,
    ) -> Opened {
        let mut readers = threads::map(0..names.len(), |file| open(file, options))?;
        // A file without rows says little about its types and lists, so only its names count.
        let model = readers.iter().position(|reader| reader.header().rows() > 0).unwrap_or(0);
        let header = readers[model].header().clone();
        for (file, reader) in readers.iter_mut().enumerate() {
            let is_reordered = reader.header().column_names() != header.column_names()
                && name_set(reader.header()) == name_set(&header);
            if is_reordered {
                let columns =
                    Some(header.column_names().iter().map(|name| name.as_ref().into()).collect());
                *reader =
                    open(file, &ReadOptions { columns, exclude: Vec::new(), ..options.clone() })?;
            }
        }
        share_channels(&mut readers);
        let mut header = readers[model].header().clone();
        let mut members = Vec::new();
        let mut end = 0usize;
        for (file, reader) in readers.into_iter().enumerate() {
            if let Some((found, wanted)) = difference(reader.header(), &header) {
                let cause = format!("it has {found}, but {} has {wanted}", names[model]);
                return Err(Error::format(cause).in_file(names[file]));
            }
            if reader.header().rows() == 0 {
                continue;
            }
            let rows = end..end.saturating_add(reader.header().rows());
            end = rows.end;
            members.push(Member { name: names[file].into(), rows, reader });
        }
        csv::refuse_merging(&Vec::from_iter(members.iter().filter_map(Member::as_csv)))?;
        if !members.is_empty() {
            let headers = || members.iter().map(|member| member.reader.header());
            header.dtype = DType::common(&headers().map(|header| header.dtype).collect::<Vec<_>>());
            header.shape = header.batch_shape(end);
            header.entries = headers().map(|header| header.entries).sum();
            if let Some(Labels::Numbers { dtype, .. }) = &mut header.labels {
                let types = headers().filter_map(|header| header.labels.as_ref()?.dtype());
                *dtype = DType::common(&types.collect::<Vec<_>>());
            }
        }
        if header.entries.is_none() {
            element_count(&header.shape)
                .map_err(|error| Error::format(error).in_file(names[model]))?;
        }
        let has_random_access = members.iter().all(|member| member.reader.has_random_access());
        Ok(Box::new(Self { members, header, has_random_access, exact: options.exact }))
    }

    /// A file's labels in the type of all the files'.
    fn widened(&self, mut labels: Option<Labels>) -> Result<Option<Labels>> {
        let common = self.header.labels.as_ref().and_then(Labels::dtype);
        if let (Some(labels), Some(dtype)) = (&mut labels, common) {
            labels.widen(dtype)?;
        }
        Ok(labels)
    }

    fn in_common_types(&self, Batch { values, labels }: Batch) -> Result<Batch> {
        self.refuse_rounding(&values)?;
        Ok(Batch { values: values.widen(self.header.dtype)?, labels: self.widened(labels)? })
    }

    fn refuse_rounding(&self, values: &Tensor) -> Result<()> {
        let rounded = || rounding::first_rounded(values.dtype(), values.bytes(), self.header.dtype);
        if self.exact
            && let Some((_, value)) = rounded()
        {
            return Err(Error::format(format!("it {}", rounding::cause(value))));
        }
        Ok(())
    }

    fn member(&self, row: usize) -> &Member {
        &self.members[self.members.partition_point(|member| member.rows.end <= row)]
    }
}

fn name_set(header: &Header) -> HashSet<Cow<'_, str>> {
    header.column_names().into_iter().collect()
}

/// The first way in which two files disagree, in words for each.
fn difference(one: &Header, other: &Header) -> Option<(String, String)> {
    if one.column_names() != other.column_names() {
        return Some((extra_columns(one, other), extra_columns(other, one)));
    }
    if one.rows() == 0 {
        return None;
    }
    facts(one).into_iter().zip(facts(other)).find(|(one, other)| one != other)
}

fn extra_columns(header: &Header, beside: &Header) -> String {
    let shared = name_set(beside);
    let mut extra = header.column_names();
    extra.retain(|name| !shared.contains(name));
    match header.columns.len() {
        0 => "no column names".to_owned(),
        count if extra.is_empty() => format!("{count} columns, all of them shared"),
        _ => format!("the columns {}", listing(extra)),
    }
}

/// What files with the same column names must agree in.
fn facts(header: &Header) -> [String; 5] {
    let widths: Vec<_> = header.columns.widths().collect();
    let labels = match &header.labels {
        Some(Labels::Numbers { shape, .. }) if shape.len() == 1 => "numbers".into(),
        Some(Labels::Numbers { shape, .. }) => format!("numbers of shape {:?}", &shape[1..]),
        _ => "text".into(),
    };
    [
        format!("rows of shape {:?}", header.shape.get(1..).unwrap_or_default()),
        format!("columns of widths {widths:?}"),
        format!("{} empty columns at its left", header.margin),
        format!("its labels in {}", listing(&header.label_column)),
        format!("{labels} as labels"),
    ]
}

impl Reader for Joined {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        let Member { rows, reader, .. } = self.member(start);
        rows.start + reader.part_end(start - rows.start)
    }

    fn task_end(&self, start: usize) -> usize {
        let Member { rows, reader, .. } = self.member(start);
        rows.start + reader.task_end(start - rows.start)
    }

    fn has_random_access(&self) -> bool {
        self.has_random_access
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        let Member { rows, reader, .. } = self.member(part.start);
        let batches = reader.batches(part.start - rows.start..part.end - rows.start);
        Box::new(batches.map(|batch| self.in_common_types(batch?)))
    }

    fn take(&self, rows: &[usize]) -> Result<Option<Batch>> {
        let mut sorted: Vec<_> = rows.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let mut values =
            Tensor::for_overwrite(self.header.dtype, &self.header.batch_shape(rows.len()))?;
        let row_bytes = self.header.row_bytes();
        let mut labels = self.header.labels.clone();
        let mut left = &sorted[..];
        while let Some(&(first, _)) = left.first() {
            let member = self.member(first);
            let own;
            (own, left) = left.split_at(left.partition_point(|(row, _)| *row < member.rows.end));
            let numbers: Vec<_> = own.iter().map(|(row, _)| row - member.rows.start).collect();
            let Some(batch) = member.reader.take(&numbers)? else { return Ok(None) };
            let batch = self.in_common_types(batch)?;
            for (row, (_, at)) in batch.values.bytes().chunks(row_bytes.max(1)).zip(own) {
                values.bytes_mut()[at * row_bytes..][..row_bytes].copy_from_slice(row);
            }
            if let (Some(all), Some(more)) = (&mut labels, batch.labels) {
                all.append(more);
            }
        }
        let mut ranks = vec![0; rows.len()];
        sorted.iter().enumerate().for_each(|(rank, &(_, at))| ranks[at] = rank);
        Ok(Some(Batch { values, labels: labels.map(|labels| labels.pick(ranks.into_iter())) }))
    }

    fn sparse(&self) -> Result<Option<SparseBatch>> {
        let mut tensors = Vec::new();
        let mut labels = self.header.labels.clone();
        for member in &self.members {
            let Some(batch) = member.reader.sparse()? else { return Ok(None) };
            let tensor = batch.values.to_tensor()?;
            self.refuse_rounding(tensor.values()).map_err(|error| error.in_file(&member.name))?;
            tensors.push(tensor);
            if let (Some(all), Some(more)) = (&mut labels, self.widened(batch.labels)?) {
                all.append(more);
            }
        }
        if tensors.is_empty() {
            return Ok(None);
        }
        Ok(Some(SparseBatch { values: Sparse::Tensor(SparseTensor::concat(&tensors, 0)?), labels }))
    }

    fn file_of(&self, row: usize) -> Option<&str> {
        Some(&self.member(row).name)
    }

    fn locate(&self, row: usize) -> Option<String> {
        let Member { rows, reader, .. } = self.member(row);
        reader.locate(row - rows.start).or_else(|| Some(format!("its row {}", row - rows.start)))
    }
}
