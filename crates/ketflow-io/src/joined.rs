//! Many files as one data set.

use std::collections::HashSet;
use std::ops::Range;

use ketflow_runtime::{Error, Result, listing, threads};
use ketflow_tensor::{DType, SparseTensor, element_count};

use crate::formats::Opened;
use crate::reader::{Batch, Batches, Header, Reader};
use crate::{Column, Labels, ReadOptions, Sparse, SparseBatch};

pub(crate) struct Joined {
    members: Vec<Member>,
    header: Header,
    has_random_access: bool,
}

struct Member {
    name: String,
    rows: Range<usize>,
    reader: Box<dyn Reader>,
}

impl Joined {
    /// `open` opens the file at a position in `names`.
    pub fn open(
        names: Vec<String>,
        options: &ReadOptions,
        open: impl Fn(usize, &ReadOptions) -> Opened + Sync,
    ) -> Opened {
        let readers = threads::map(0..names.len(), |file| open(file, options))?;
        // A file without rows says little about its types and lists, so only its names count.
        let model = readers.iter().position(|reader| reader.header().rows() > 0).unwrap_or(0);
        let (mut header, mut members) = (readers[model].header().clone(), Vec::new());
        let mut end = 0usize;
        for (file, mut reader) in readers.into_iter().enumerate() {
            let (wanted, found) = (header.column_names(), reader.header().column_names());
            if wanted != found && HashSet::<&&str>::from_iter(&wanted) == HashSet::from_iter(&found)
            {
                let columns = Some(wanted.iter().map(|&name| Column::from(name)).collect());
                reader =
                    open(file, &ReadOptions { columns, exclude: Vec::new(), ..options.clone() })?;
            }
            if let Some((found, wanted)) = difference(reader.header(), &header) {
                let cause = format!("it has {found}, but {} has {wanted}", names[model]);
                return Err(Error::format(cause).in_file(&names[file]));
            }
            if reader.header().rows() == 0 {
                continue;
            }
            let rows = end..end.saturating_add(reader.header().rows());
            end = rows.end;
            members.push(Member { name: names[file].clone(), rows, reader });
        }
        if !members.is_empty() {
            let headers = || members.iter().map(|member| member.reader.header());
            header.dtype = DType::common(&headers().map(|header| header.dtype).collect::<Vec<_>>());
            header.shape = header.batch_shape(end);
            header.entries = headers().map(|header| header.entries).sum();
            if let Some(Labels::Numbers { dtype, .. }) = &mut header.labels {
                *dtype = DType::common(
                    &headers()
                        .filter_map(|header| header.labels.as_ref()?.dtype())
                        .collect::<Vec<_>>(),
                );
            }
        }
        if header.entries.is_none() {
            element_count(&header.shape)
                .map_err(|error| Error::format(error).in_file(&names[model]))?;
        }
        let has_random_access = members.iter().all(|member| member.reader.has_random_access());
        Ok(Box::new(Self { members, header, has_random_access }))
    }

    fn member(&self, row: usize) -> &Member {
        &self.members[self.members.partition_point(|member| member.rows.end <= row)]
    }
}

/// The first way in which two files disagree, in words for each.
fn difference(one: &Header, other: &Header) -> Option<(String, String)> {
    let columns = |header: &Header, beside: &Header| {
        let (own, theirs) =
            (header.column_names(), HashSet::<&str>::from_iter(beside.column_names()));
        let extra: Vec<_> = own.iter().filter(|name| !theirs.contains(*name)).collect();
        match (own.len(), extra.len()) {
            (0, _) => "no column names".to_owned(),
            (count, 0) => format!("{count} columns, all of them shared"),
            _ => format!("the columns {}", listing(extra)),
        }
    };
    if one.column_names() != other.column_names() {
        return Some((columns(one, other), columns(other, one)));
    }
    if one.rows() == 0 {
        return None;
    }
    let facts: [fn(&Header) -> String; 5] = [
        |header| format!("rows of shape {:?}", header.shape.get(1..).unwrap_or_default()),
        |header| {
            format!(
                "columns of widths {:?}",
                header.columns.iter().map(|column| column.1).collect::<Vec<_>>()
            )
        },
        |header| format!("{} empty columns at its left", header.margin),
        |header| format!("its labels in {}", listing(&header.label_column)),
        |header| match &header.labels {
            Some(Labels::Numbers { shape, .. }) if shape.len() == 1 => "numbers as labels".into(),
            Some(Labels::Numbers { shape, .. }) => {
                format!("numbers of shape {:?} as labels", &shape[1..])
            }
            _ => "text as labels".into(),
        },
    ];
    facts.iter().map(|fact| (fact(one), fact(other))).find(|(one, other)| one != other)
}

impl Reader for Joined {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        let Member { rows, reader, .. } = self.member(start);
        rows.start + reader.part_end(start - rows.start)
    }

    fn has_random_access(&self) -> bool {
        self.has_random_access
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        let Member { rows, reader, .. } = self.member(part.start);
        let label_type = self.header.labels.as_ref().and_then(Labels::dtype);
        Box::new(reader.batches(part.start - rows.start..part.end - rows.start).map(move |batch| {
            let Batch { values, mut labels } = batch?;
            if let (Some(labels), Some(dtype)) = (&mut labels, label_type) {
                labels.widen(dtype)?;
            }
            Ok(Batch { values: values.widen(self.header.dtype)?, labels })
        }))
    }

    fn sparse(&self) -> Result<Option<SparseBatch>> {
        let (mut tensors, mut labels) = (Vec::new(), self.header.labels.clone());
        for member in &self.members {
            let Some(own) = member.reader.sparse()? else { return Ok(None) };
            tensors.push(own.values.to_tensor()?);
            if let (Some(all), Some(mut more)) = (&mut labels, own.labels) {
                all.dtype().map_or(Ok(()), |dtype| more.widen(dtype))?;
                all.append(more);
            }
        }
        let joined =
            (!tensors.is_empty()).then(|| SparseTensor::concat(&tensors, 0)).transpose()?;
        Ok(joined.map(|tensor| SparseBatch { values: Sparse::Tensor(tensor), labels }))
    }

    fn file_of(&self, row: usize) -> Option<&str> {
        Some(&self.member(row).name)
    }

    fn locate(&self, row: usize) -> Option<String> {
        let Member { rows, reader, .. } = self.member(row);
        reader.locate(row - rows.start).or_else(|| Some(format!("its row {}", row - rows.start)))
    }
}
