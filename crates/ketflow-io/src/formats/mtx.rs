//! Matrix Market: `coordinate` files are sparse, and `array` files dense.

use ketflow_runtime::{Error, Result, excerpt};
use ketflow_tensor::{Complex64, DType, Element, SparseTensor, Tensor};

use super::Opened;
use crate::in_memory::InMemory;
use crate::source::Source;
use crate::sparse::{SparseHeader, SparseReader, Symmetry, ValueKind};
use crate::text::{CHUNK_BYTES, Fault, Fields, Head, Syntax, Text, Value, at_line, entries};

const BANNER: &[u8] = b"%%MatrixMarket";
const SYNTAX: Syntax = Syntax { comments: b"%", count_items: None };

struct Preamble {
    dense: bool,
    values: ValueKind,
    symmetry: Symmetry,
    shape: [usize; 2],
    entries: u128,
    body: (u64, u64),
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
        #[expect(clippy::redundant_closure, reason = "passed by name, it is not inlined")]
        ValueKind::Real => preamble.entries(
            &text,
            #[inline(always)]
            |fields| f64::take(fields),
        ),
        ValueKind::Integer => preamble.entries(&text, i64::take),
        ValueKind::UnsignedInteger => preamble.entries(&text, u64::take),
        ValueKind::Complex => preamble.entries(&text, Complex64::take),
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
            fields.end().map(|()| (shape, entries))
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
        let negated = self.symmetry == Symmetry::SkewSymmetric;
        let (coords, values) =
            entries::read(text, if self.dense { &[] } else { &self.shape }, |fields| match value(
                fields,
            )? {
                value if V::DTYPE == DType::I64 && negated && value.to_parts().0 == i64::MIN => {
                    Err("the value's negative does not fit 64 bits".into())
                }
                value => Ok(value),
            })?;
        match (self.dense, self.symmetry) {
            (false, Symmetry::General) => {
                SparseReader::of_file(SparseTensor::new(coords, values, &self.shape))
            }
            (false, _) => SparseReader::of_file(self.mirrored::<V>(coords, values)),
            (true, _) => Ok(Box::new(InMemory::new(self.dense::<V>(values)?))),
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
        let stored = values.shape()[0];
        let off_diagonal = |&(row, column): &(i64, i64)| row != column;
        let pairs = |coords: &Tensor| {
            bytemuck::cast_slice::<u8, [i64; 2]>(coords.bytes())
                .iter()
                .filter(|place| off_diagonal(&(place[0], place[1])))
                .count()
        };
        let nnz = stored + pairs(&coords);
        let (mut coords, mut values) = (coords.extended(nnz)?, values.extended(nnz)?);
        let (places, new_places) =
            bytemuck::cast_slice_mut::<u8, [i64; 2]>(coords.bytes_mut()).split_at_mut(stored);
        let (numbers, new_numbers) =
            bytemuck::cast_slice_mut::<u8, V>(values.bytes_mut()).split_at_mut(stored);
        let sources = places.iter().zip(&*numbers).filter(|([row, column], _)| row != column);
        for ((&[row, column], &value), (place, number)) in
            sources.zip(new_places.iter_mut().zip(new_numbers))
        {
            (*place, *number) = ([column, row], self.mirror(value));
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
        let (out, below) = (
            bytemuck::cast_slice_mut::<u8, V>(matrix.bytes_mut()),
            usize::from(self.symmetry == Symmetry::SkewSymmetric),
        );
        let places =
            (0..columns).flat_map(|column| (column + below..rows).map(move |row| (row, column)));
        for ((row, column), &value) in places.zip(bytemuck::cast_slice(values.bytes())) {
            out[column * columns + row] = self.mirror(value);
            out[row * columns + column] = value;
        }
        Ok(matrix)
    }
}

fn parse_banner(banner: &str) -> Result<(bool, ValueKind, Symmetry), Fault> {
    let lower = banner.to_lowercase();
    let [
        "%%matrixmarket" | "%matrixmarket",
        "matrix",
        layout @ ("coordinate" | "array"),
        values,
        symmetry,
    ] = lower.split_whitespace().take(6).collect::<Vec<_>>()[..]
    else {
        return Err(format!(
            "{} is no banner such as \"%%MatrixMarket matrix coordinate real general\"",
            excerpt(banner.trim())
        ));
    };
    let values = if values == "double" { Ok(ValueKind::Real) } else { values.parse() };
    let words = values.and_then(|values| Ok((layout == "array", values, symmetry.parse()?)));
    match words.map_err(|error: Error| error.to_string())? {
        (true, ValueKind::Pattern, _) => {
            Err("an array has values, so it cannot be a pattern".into())
        }
        (_, ValueKind::UnsignedInteger, Symmetry::SkewSymmetric) => {
            Err("unsigned values cannot be skew-symmetric".into())
        }
        words => Ok(words),
    }
}
