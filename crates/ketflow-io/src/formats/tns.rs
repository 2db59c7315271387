//! FROSTT's `.tns`: plain, or with MLIR's two lines of header.

use ketflow_runtime::{Error, Result};
use ketflow_tensor::{MAX_RANK, SparseTensor};

use super::common::sparse_file;
use super::common::text::{
    CHUNK_BYTES, Fault, Fields, Head, Position, Syntax, Text, at_line, entries,
};
use crate::model::{Opened, SparseHeader, Symmetry, ValueKind};
use crate::source::Source;

const SYNTAX: Syntax = Syntax { comments: b"#;", count_items: None };

/// The header, and where the entries start.
pub(super) fn preamble(source: &Source) -> Result<(SparseHeader, Position)> {
    let mut head = Head::new(source)?;
    let mut body = head.next;
    let (line, first) =
        head.record(&SYNTAX)?.ok_or_else(|| Error::format("it holds no entries and no header"))?;
    let second = head.record(&SYNTAX)?;
    let after_second = head.next;
    let third = head.record(&SYNTAX)?;
    let is_announced =
        memchr::memmem::find(&source.read_at_most(0, 64)?, b"extended FROSTT").is_some();
    let mut sizes = vec![None; fields(&first).take(MAX_RANK + 2).count() - 1];
    let mut entries = None;
    if let Ok(&[rank, nnz]) = whole_numbers(&first).as_deref()
        && let Some((line, second)) = second
        && fields(&second).count() == rank
    {
        // A plain file never changes its number of fields. With two axes, only a third line can.
        let differs = third.map_or(nnz == 0, |(_, entry)| fields(&entry).count() != 2);
        if is_announced || rank != 2 || differs {
            let declared = whole_numbers(&second).map_err(|cause| at_line(line, cause))?;
            sizes = declared.into_iter().map(Some).collect();
            entries = Some(nnz as u128);
            body = after_second;
        }
    }
    if !(1..=MAX_RANK).contains(&sizes.len()) {
        let cause = format!("an entry has from 1 to {MAX_RANK} indices and then a value");
        return Err(at_line(line, cause));
    }
    let header =
        SparseHeader { sizes, entries, values: ValueKind::Real, symmetry: Symmetry::General };
    Ok((header, body))
}

fn fields(line: &[u8]) -> Fields<'_> {
    Fields::new(line, SYNTAX.comments)
}

fn whole_numbers(line: &[u8]) -> Result<Vec<usize>, Fault> {
    let mut fields = fields(line);
    let mut numbers = Vec::new();
    while !fields.is_done() && numbers.len() <= MAX_RANK {
        numbers.push(fields.whole("size")?);
    }
    Ok(numbers)
}

pub(super) fn open(source: &Source) -> Opened {
    let (header, body) = preamble(source)?;
    let text = Text::survey(source, SYNTAX, body, CHUNK_BYTES)?;
    if let Some(declared) = header.entries {
        text.expect(declared)?;
    }
    let mut shape: Vec<_> = header.sizes.iter().map(|size| size.unwrap_or(usize::MAX)).collect();
    let (coords, values) = entries::read(&text, &shape, |fields| fields.float())?;
    if header.entries.is_none() {
        shape.fill(0);
        for place in bytemuck::cast_slice::<u8, usize>(coords.bytes()).chunks_exact(shape.len()) {
            shape.iter_mut().zip(place).for_each(|(size, at)| *size = (*size).max(at + 1));
        }
    }
    sparse_file(SparseTensor::new(coords, values, &shape))
}
