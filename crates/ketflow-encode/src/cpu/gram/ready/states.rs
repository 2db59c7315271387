//! Dense states. By a, the gradient of |<a|b>|² is 2 <b|a> b.

use std::ops::Range;

use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Buffer, DType, TensorView};

use super::Fidelities;
use super::upstream::Upstream;
use crate::cpu::batch::TASK_BYTES;
use crate::cpu::gram::products::{Matrix, Product, Scalar, fidelities, inner_products, multiply};
use crate::cpu::gram::states::is_worth_turning;
use crate::cpu::level::in_precision;
use crate::cpu::rows::{Values, native};
use crate::cpu::vector::Real;
use crate::gram::{Mirror, Region, Target};

const TILE: usize = Target::TILE;
/// The overlaps of so many rows with as many are held at a time.
const BLOCK: usize = 8 * TILE;

/// The type and the number of the terms of an inner product.
///
/// Real states, such as those of real rows' amplitudes, need no imaginary parts and no padding.
pub fn needed_parts(Fidelities { x, y, precision }: &Fidelities) -> Result<(DType, usize)> {
    let mut len = 1;
    for states in y.iter().chain([x]) {
        match in_precision!(precision, T => real_len::<T>(states))? {
            Some(own) => len = len.max(own),
            None => return Ok((x.dtype(), x.shape()[1])),
        }
    }
    Ok((x.dtype().real(), len))
}

/// The amplitudes from here on are zero. None unless all are real.
fn real_len<T: Real>(states: &TensorView) -> Result<Option<usize>> {
    let width = states.shape()[1];
    let parts = native::<T>(states, 0..states.len())?;
    let (amplitudes, _) = parts.as_chunks::<2>();
    let zero = T::default();
    let lens = threads::map(amplitudes.chunks(TILE * width), |tile| {
        let mut len = 0;
        for state in tile.chunks(width) {
            if state.iter().fold(false, |is_complex, [_, im]| is_complex | (*im != zero)) {
                return Ok(None);
            }
            len += state[len..].iter().rposition(|[re, _]| *re != zero).map_or(0, |last| last + 1);
        }
        Ok(Some(len))
    })?;
    Ok(lens.into_iter().try_fold(0, |most, len| Some(len?.max(most))))
}

/// The first `len` amplitudes of each state.
struct Side<'a, E> {
    rows: usize,
    len: usize,
    values: Values<'a, E>,
    /// The same, with each tile turned.
    turned: Option<Buffer>,
}

impl<'a, E: Scalar> Side<'a, E> {
    fn new(states: &TensorView<'a>, len: usize, partners: usize) -> Result<Self> {
        let rows = states.shape()[0];
        let mut values = native::<E>(states, 0..states.len())?;
        if !E::DTYPE.is_complex() {
            values = Values::Copied(real_parts(&values, rows, len)?);
        }
        let mut side = Self { rows, len, values, turned: None };
        if is_worth_turning(len * size_of::<E>(), partners) {
            side.turned = Some(side.turn()?);
        }
        Ok(side)
    }

    fn turn(&self) -> Result<Buffer> {
        let mut turned = Buffer::of::<E>(self.values.len())?;
        let step = TILE * self.len;
        let tiles = self.values.chunks(step).zip(turned.chunks_mut(step * size_of::<E>()));
        threads::for_each(tiles, |(tile, out)| {
            let tile = TensorView::from_slice(tile, &[tile.len() / self.len, self.len])?;
            tile.permute(&[1, 0]).map(|turned| turned.gather(0, out))
        })?;
        Ok(turned)
    }

    /// One tile, in the form that is quickest for inner products.
    fn tile(&self, rows: &Range<usize>) -> Matrix<'_, E> {
        let first = rows.start * self.len;
        match &self.turned {
            Some(turned) => Matrix::row_major(&turned.as_slice()[first..], self.len, rows.len())
                .transposed(rows.len()),
            None => Matrix::row_major(&self.values[first..], rows.len(), self.len),
        }
    }

    /// Some amplitudes of a tile, with a row for each of them.
    fn by_amplitude(&self, rows: &Range<usize>, amplitudes: &Range<usize>) -> Matrix<'_, E> {
        let values = &self.values[rows.start * self.len + amplitudes.start..];
        Matrix::row_major(values, rows.len(), self.len).transposed(amplitudes.len())
    }
}

fn real_parts<E: Scalar>(parts: &[E], rows: usize, len: usize) -> Result<Buffer> {
    let (amplitudes, _) = parts.as_chunks::<2>();
    let width = amplitudes.len() / rows;
    let mut reals = Buffer::of::<E>(rows * len)?;
    let tiles = amplitudes.chunks(TILE * width).zip(reals.as_mut_slice().chunks_mut(TILE * len));
    threads::for_each(tiles, |(tile, out): (_, &mut [E])| {
        for (state, out) in tile.chunks(width).zip(out.chunks_mut(len)) {
            for (out, [re, _]) in out.iter_mut().zip(state) {
                *out = *re;
            }
        }
        Ok(())
    })?;
    Ok(reals)
}

pub struct ReadyStates<'a, E> {
    x: Side<'a, E>,
    y: Option<Side<'a, E>>,
    /// The gradient is summed in pieces of so many amplitudes, which threads share.
    piece_len: usize,
}

/// For each pair of a tile, 2 <a|b> times the upstream gradient.
struct Coefficients<'a, E> {
    tile: Region,
    values: &'a mut [E],
}

impl<'a, E: Scalar> ReadyStates<'a, E> {
    pub fn new(fidelities: &Fidelities<'a>, len: usize) -> Result<Self> {
        let [rows, columns] = fidelities.shape();
        let side = |states| Side::new(states, len, rows.min(columns));
        Ok(Self {
            x: side(&fidelities.x)?,
            y: fidelities.y.as_ref().map(side).transpose()?,
            piece_len: TASK_BYTES / size_of::<E>() / rows.max(columns).min(TILE),
        })
    }

    fn y(&self) -> &Side<'a, E> {
        self.y.as_ref().unwrap_or(&self.x)
    }

    pub fn compare(&self, target: &Target) -> Result<()> {
        target.for_each_tile(0..self.x.rows, self.y().rows, |rows, columns| {
            let tile = fidelities(&self.x.tile(&rows), &self.y().tile(&columns), self.x.len)?;
            target.put(rows, columns.clone(), &tile, columns.len());
            Ok(())
        })
    }

    /// `out` has whole amplitudes, also where `E` is real.
    pub fn gradient(&self, upstream: &Upstream, out: &mut [E]) -> Result<()> {
        let shape = [self.x.rows, self.y().rows];
        // Tile by tile, and within a tile piece by piece.
        let mut sums = Buffer::of::<E>(self.x.values.len())?;
        crate::cpu::fill(&mut sums)?;
        let tile_len = shape[0].min(TILE) * shape[1].min(TILE);
        let most_tiles = shape[0].min(BLOCK).div_ceil(TILE) * shape[1].min(BLOCK).div_ceil(TILE);
        let mut memory = Buffer::of::<E>(most_tiles * tile_len)?;
        for block in Region::all(shape, [BLOCK; 2], self.y.is_none()) {
            let places = memory.as_mut_slice().chunks_mut(tile_len);
            let mut coefficients = Vec::from_iter(
                tiles_of(&block).zip(places).map(|(tile, values)| Coefficients { tile, values }),
            );
            threads::for_each(coefficients.iter_mut(), |tile| self.find(tile, upstream))?;
            self.add(&coefficients, sums.as_mut_slice())?;
        }
        self.write(sums.as_slice(), out)
    }

    fn find(&self, coefficients: &mut Coefficients<E>, upstream: &Upstream) -> Result<()> {
        let Region { rows, columns, .. } = &coefficients.tile;
        let overlaps = inner_products(&self.x.tile(rows), &self.y().tile(columns), self.x.len)?;
        let upstream = upstream.tile(rows.clone(), columns.clone())?;
        let pairs = overlaps.as_slice::<E>().iter().zip(&*upstream);
        for (value, (overlap, upstream)) in coefficients.values.iter_mut().zip(pairs) {
            *value = E::narrowed(overlap.widened() * (2.0 * upstream));
        }
        Ok(())
    }

    /// Each sum takes its terms in a fixed order, so threads change no result.
    fn add(&self, coefficients: &[Coefficients<E>], sums: &mut [E]) -> Result<()> {
        let len = self.x.len;
        let tiles = steps(0..self.x.rows, TILE).zip(sums.chunks_mut(TILE * len));
        let pieces = tiles.flat_map(|(rows, sums)| {
            let pieces =
                steps(0..len, self.piece_len).zip(sums.chunks_mut(rows.len() * self.piece_len));
            pieces.map(move |(amplitudes, sums)| (rows.clone(), amplitudes, sums))
        });
        threads::for_each(Vec::from_iter(pieces).into_iter(), |(own, amplitudes, sums)| {
            for Coefficients { tile: Region { rows, columns, mirror }, values } in coefficients {
                let tile = Matrix::row_major(values, rows.len(), columns.len());
                if *rows == own {
                    let states = self.y().by_amplitude(columns, &amplitudes);
                    let product = Product { conjugates: true, adds: true };
                    multiply(&tile, &states, 0..columns.len(), sums, product);
                } else if *columns == own && *mirror == Mirror::Below {
                    let states = self.x.by_amplitude(rows, &amplitudes);
                    let product = Product { conjugates: false, adds: true };
                    multiply(&tile.transposed(own.len()), &states, 0..rows.len(), sums, product);
                }
            }
            Ok(())
        })
    }

    fn write(&self, sums: &[E], out: &mut [E]) -> Result<()> {
        let len = self.x.len;
        let width = out.len() / self.x.rows;
        let tiles = sums.chunks(TILE * len).zip(out.chunks_mut(TILE * width));
        threads::for_each(tiles, |(sums, out)| {
            let rows = sums.len() / len;
            for (row, out) in out.chunks_mut(width).enumerate() {
                if !E::DTYPE.is_complex() {
                    out.fill(E::zeroed());
                }
                for amplitudes in steps(0..len, self.piece_len) {
                    let first = rows * amplitudes.start + row * amplitudes.len();
                    let sums = &sums[first..][..amplitudes.len()];
                    if E::DTYPE.is_complex() {
                        out[amplitudes].copy_from_slice(sums);
                    } else {
                        for ([re, _], sum) in out.as_chunks_mut().0[amplitudes].iter_mut().zip(sums)
                        {
                            *re = *sum;
                        }
                    }
                }
            }
            Ok(())
        })
    }
}

/// Those of a block on the diagonal leave out its lower triangle.
fn tiles_of(block: &Region) -> impl Iterator<Item = Region> {
    let shifted =
        |part: Range<usize>, whole: &Range<usize>| whole.start + part.start..whole.start + part.end;
    let is_diagonal = block.mirror == Mirror::Within;
    let shape = [block.rows.len(), block.columns.len()];
    Region::all(shape, [TILE; 2], is_diagonal).map(move |tile| Region {
        rows: shifted(tile.rows, &block.rows),
        columns: shifted(tile.columns, &block.columns),
        mirror: if is_diagonal { tile.mirror } else { block.mirror },
    })
}
