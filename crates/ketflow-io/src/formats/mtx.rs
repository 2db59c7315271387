//! Matrix Market: `coordinate` files are sparse, and `array` files dense.

use bytemuck::{cast_slice, cast_slice_mut};
use ketflow_runtime::{Error, Result, excerpt};
use ketflow_tensor::{DType, Element, SparseTensor, Tensor};

use super::common::text::{
    CHUNK_BYTES, Fault, Fields, Head, Position, Syntax, Text, at_line, entries,
};
use super::common::{in_memory, sparse_file};
use crate::model::{Opened, SparseHeader, Symmetry, ValueKind};
use crate::source::Source;

const BANNER: &[u8] = b"%%MatrixMarket";
const SYNTAX: Syntax = Syntax { comments: b"%", count_items: None };

struct Preamble {
    dense: bool,
    values: ValueKind,
    symmetry: Symmetry,
    shape: [usize; 2],
    entries: u128,
    body: Position,
}

pub(super) fn recognise(start: &[u8]) -> bool {
    start.get(..BANNER.len()).is_some_and(|start| start.eq_ignore_ascii_case(BANNER))
}

pub(super) fn header(source: &Source) -> Result<SparseHeader> {
    let Preamble { values, symmetry, shape, entries, .. } = Preamble::read(source)?;
    Ok(SparseHeader { sizes: shape.map(Some).into(), entries: Some(entries), values, symmetry })
}

pub(super) fn open(source: &Source) -> Opened {
    let preamble = Preamble::read(source)?;
    let text = Text::survey(source, SYNTAX, preamble.body, CHUNK_BYTES)?;
    text.expect(preamble.entries)?;
    match preamble.values {
        ValueKind::Real => preamble.entries(
            &text,
            #[inline(always)]
            |fields| fields.float(),
        ),
        ValueKind::Integer => preamble.entries(&text, |fields| fields.integer()),
        ValueKind::UnsignedInteger => preamble.entries(&text, |fields| fields.unsigned()),
        ValueKind::Complex => preamble.entries(&text, |fields| fields.complex()),
        ValueKind::Pattern => preamble.entries(&text, |_| Ok(1.0)),
    }
}

impl Preamble {
    fn read(source: &Source) -> Result<Self> {
        let mut head = Head::new(source)?;
        let (line, banner) =
            head.record(&Syntax { comments: b"", ..SYNTAX })?.unwrap_or((1, Vec::new()));
        let (dense, values, symmetry) = parse_banner(&String::from_utf8_lossy(&banner))
            .map_err(|cause| at_line(line, cause))?;
        let (line, sizes) = head
            .record(&SYNTAX)?
            .ok_or_else(|| Error::format("it ends before the line of sizes"))?;
        let parse = |mut fields: Fields| {
            let shape = [fields.whole("number of rows")?, fields.whole("number of columns")?];
            let [rows, columns] = shape.map(|size| size as u128);
            let entries = match symmetry {
                _ if !dense => fields.whole("number of entries")? as u128,
                Symmetry::General => rows * columns,
                Symmetry::SkewSymmetric => rows * rows.saturating_sub(1) / 2,
                _ => rows * (rows + 1) / 2,
            };
            if symmetry != Symmetry::General && rows != columns {
                return Err(format!("a {symmetry} matrix is square, not {rows} x {columns}"));
            }
            fields.end()?;
            Ok((shape, entries))
        };
        let (shape, entries) =
            parse(Fields::new(&sizes, SYNTAX.comments)).map_err(|cause| at_line(line, cause))?;
        Ok(Self { dense, values, symmetry, shape, entries, body: head.next })
    }

    fn entries<V: Element>(
        &self,
        text: &Text,
        value: impl Fn(&mut Fields) -> Result<V, Fault> + Sync,
    ) -> Opened {
        let is_negated = self.symmetry == Symmetry::SkewSymmetric;
        let indexed: &[usize] = if self.dense { &[] } else { &self.shape };
        let (coords, values) = entries::read(text, indexed, |fields| {
            let value = value(fields)?;
            if V::DTYPE == DType::I64 && is_negated && value.to_parts().0 == i64::MIN {
                return Err("the value's negative does not fit 64 bits".into());
            }
            Ok(value)
        })?;
        if self.dense {
            Ok(in_memory(self.dense::<V>(values)?))
        } else if self.symmetry == Symmetry::General {
            sparse_file(SparseTensor::new(coords, values, &self.shape))
        } else {
            sparse_file(self.mirrored::<V>(coords, values))
        }
    }

    /// The entry across the diagonal from `value`.
    fn mirror<V: Element>(&self, value: V) -> V {
        let (int, re, im) = value.to_parts();
        match self.symmetry {
            Symmetry::SkewSymmetric => V::from_parts((int.wrapping_neg(), -re, -im)),
            Symmetry::Hermitian => V::from_parts((int, re, -im)),
            _ => value,
        }
    }

    fn mirrored<V: Element>(&self, coords: Tensor, values: Tensor) -> Result<SparseTensor> {
        let places: &[[i64; 2]] = cast_slice(coords.bytes());
        let stored = places.len();
        let nnz = stored + places.iter().filter(|[row, column]| row != column).count();
        let mut coords = coords.extended(nnz)?;
        let mut values = values.extended(nnz)?;
        let places: &mut [[i64; 2]] = cast_slice_mut(coords.bytes_mut());
        let numbers: &mut [V] = cast_slice_mut(values.bytes_mut());
        let mut next = stored;
        for entry in 0..stored {
            let [row, column] = places[entry];
            if row != column {
                places[next] = [column, row];
                numbers[next] = self.mirror(numbers[entry]);
                next += 1;
            }
        }
        SparseTensor::new(coords, values, &self.shape)
    }

    /// The values go column by column, and under a symmetry only from the diagonal down.
    fn dense<V: Element>(&self, values: Tensor) -> Result<Tensor> {
        let [rows, columns] = self.shape;
        if self.symmetry == Symmetry::General {
            return values.reshape(&[columns, rows]).map_err(Error::format)?.permute(&[1, 0]);
        }
        let mut matrix = Tensor::for_overwrite(V::DTYPE, &self.shape)?;
        matrix.bytes_mut().fill(0);
        let out: &mut [V] = cast_slice_mut(matrix.bytes_mut());
        let below = usize::from(self.symmetry == Symmetry::SkewSymmetric);
        let places =
            (0..columns).flat_map(|column| (column + below..rows).map(move |row| (row, column)));
        for ((row, column), &value) in places.zip(cast_slice(values.bytes())) {
            out[column * columns + row] = self.mirror(value);
            out[row * columns + column] = value;
        }
        Ok(matrix)
    }
}

fn parse_banner(banner: &str) -> Result<(bool, ValueKind, Symmetry), Fault> {
    let lower = banner.to_lowercase();
    let words: Vec<_> = lower.split_whitespace().take(6).collect();
    let ["%%matrixmarket" | "%matrixmarket", "matrix", "coordinate" | "array", _, _] = words[..]
    else {
        let example = "%%MatrixMarket matrix coordinate real general";
        return Err(format!("{} is no banner such as {example:?}", excerpt(banner.trim())));
    };
    let dense = words[2] == "array";
    let values = if words[3] == "double" { "real" } else { words[3] };
    let values = values.parse().map_err(|error: Error| error.to_string())?;
    let symmetry = words[4].parse().map_err(|error: Error| error.to_string())?;
    if dense && values == ValueKind::Pattern {
        return Err("an array has values, so it cannot be a pattern".into());
    }
    if values == ValueKind::UnsignedInteger && symmetry == Symmetry::SkewSymmetric {
        return Err("unsigned values cannot be skew-symmetric".into());
    }
    Ok((dense, values, symmetry))
}
