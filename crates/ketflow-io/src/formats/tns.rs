//! FROSTT's `.tns`: plain, or with MLIR's two lines of header.

use ketflow_runtime::{Error, Result};
use ketflow_tensor::{MAX_RANK, SparseTensor};

use super::Opened;
use crate::source::Source;
use crate::sparse::{SparseHeader, SparseReader, Symmetry, ValueKind};
use crate::text::{CHUNK_BYTES, Fault, Fields, Head, Syntax, Text, Value, at_line, entries};

const SYNTAX: Syntax = Syntax { comments: b"#;", count_items: None };

pub(super) fn header(source: &Source) -> Result<SparseHeader> {
    Ok(preamble(source)?.0)
}

/// The header, and the offset and line at which the entries start.
fn preamble(source: &Source) -> Result<(SparseHeader, (u64, u64))> {
    let mut head = Head::new(source)?;
    let top = head.next;
    let (line, first) =
        head.record(&SYNTAX)?.ok_or_else(|| Error::format("it holds no entries and no header"))?;
    let (second, after_second) = (head.record(&SYNTAX)?, head.next);
    let third = head.record(&SYNTAX)?;
    fn fields(text: &[u8]) -> Fields<'_> {
        Fields::new(text, SYNTAX.comments)
    }
    let counts = |text: &[u8]| -> Result<Vec<usize>, Fault> {
        let mut fields = fields(text);
        let sizes = std::iter::from_fn(|| (!fields.is_done()).then(|| fields.whole("size")));
        sizes.take(MAX_RANK + 1).collect()
    };
    let announced =
        memchr::memmem::find(&source.read_at_most(0, 64)?, b"extended FROSTT").is_some();
    // A plain file never changes its number of fields, and a header's two lines do.
    let (sizes, entries, body) = match (counts(&first).as_deref(), second, third) {
        (Ok(&[rank, nnz]), Some((line, sizes)), third)
            if fields(&sizes).count() == rank
                && third.as_ref().map_or(announced || nnz == 0 || rank != 2, |(_, entry)| {
                    announced || rank != 2 || fields(entry).count() != 2
                }) =>
        {
            let sizes = counts(&sizes).map_err(|cause| at_line(line, cause))?;
            (sizes.into_iter().map(Some).collect(), Some(nnz as u128), after_second)
        }
        _ => (vec![None; fields(&first).take(MAX_RANK + 2).count() - 1], None, top),
    };
    if !(1..=MAX_RANK).contains(&sizes.len()) {
        return Err(at_line(
            line,
            format!("an entry has from 1 to {MAX_RANK} indices and then a value"),
        ));
    }
    Ok((
        SparseHeader { sizes, entries, values: ValueKind::Real, symmetry: Symmetry::General },
        body,
    ))
}

pub(super) fn open(source: &Source) -> Opened {
    let (header, body) = preamble(source)?;
    let text = Text::survey(source, SYNTAX, body, CHUNK_BYTES)?;
    header.entries.map_or(Ok(()), |declared| text.expect(declared))?;
    let mut shape: Vec<_> = header.sizes.iter().map(|size| size.unwrap_or(usize::MAX)).collect();
    let (coords, values) = entries::read(&text, &shape, f64::take)?;
    if header.entries.is_none() {
        shape.fill(0);
        for place in bytemuck::cast_slice::<u8, usize>(coords.bytes()).chunks_exact(shape.len()) {
            shape.iter_mut().zip(place).for_each(|(size, at)| *size = (*size).max(at + 1));
        }
    }
    SparseReader::of_file(SparseTensor::new(coords, values, &shape))
}
