//! Working through a Gram matrix in blocks that fit the workspace.

use std::ops::Range;

use ketflow_runtime::{Error, Result, interrupt, memory, steps};

use super::{Entries, Gram, Method, Mirror, Region, Side};
use crate::Rows;
use crate::plan::FEWER_FEATURES;

/// The default workspace is this, or room for [`LEAST_ROWS`] if that is more.
const DEFAULT_BYTES: u128 = 1 << 30;
const LEAST_ROWS: usize = 1024;
/// Against few rows, a larger block than this saves no work.
const AMPLE_BYTES: u128 = 8 << 20;

impl Side<'_> {
    fn prepare<M: Method>(
        &self,
        method: &M,
        rows: Range<usize>,
        block: &mut M::Block,
    ) -> Result<()> {
        match method.prepare(&self.rows.slice(rows.clone()), block)? {
            Some(invalid) => Err((self.error)(rows.start + invalid)),
            None => Ok(()),
        }
    }
}

impl Gram<'_> {
    /// Fills the matrix.
    pub fn run<M: Method>(self, method: &M) -> Result<()> {
        let [x_step, y_step] = self.rows_per_block(method)?;
        let [x_count, y_count] = self.sides().map(Rows::count);
        let x = &self.x;
        let y = self.y.as_ref().unwrap_or(x);
        let symmetric = self.y.is_none();
        let _stage = tracing::debug_span!("compare").entered();
        let mut x_block = M::Block::default();
        let mut y_block = M::Block::default();
        // A bad row should not turn up hours in. The first block of x meets all rows of y anyway.
        if y_count == 0 || (!symmetric && x_count > x_step && y_count > y_step) {
            steps(0..x_count, x_step).try_for_each(|rows| x.prepare(method, rows, &mut x_block))?;
        }
        let mut in_x_block = 0..0;
        let mut in_y_block = 0..0;
        for region in Region::all([x_count, y_count], [x_step, y_step], symmetric) {
            interrupt::poll()?;
            if in_x_block != region.rows {
                in_x_block = region.rows.clone();
                x.prepare(method, region.rows.clone(), &mut x_block)?;
            }
            let is_diagonal = region.mirror == Mirror::Within;
            if !is_diagonal && in_y_block != region.columns {
                in_y_block = region.columns.clone();
                y.prepare(method, region.columns.clone(), &mut y_block)?;
            }
            let other = if is_diagonal { &x_block } else { &y_block };
            self.output.fill(region, &|target| method.compare(&x_block, other, target))?;
        }
        Ok(())
    }

    fn rows_per_block(&self, method: &impl Method) -> Result<[usize; 2]> {
        let sides = self.sides();
        let blocks = Blocks {
            counts: sides.map(Rows::count),
            symmetric: self.y.is_none(),
            entries: self.entries,
            most_rows: Blocks::MOST_ROWS,
            memory: self.memory,
            block_bytes: &|side, count| method.block_bytes(sides[side], count),
            pair_bytes: method.pair_bytes(),
            free_bytes: &|| method.free_bytes(),
        };
        blocks.rows()
    }
}

/// What decides the size of the blocks.
pub struct Blocks<'a> {
    /// The rows of x and of y.
    pub counts: [usize; 2],
    /// Whether y is x.
    pub symmetric: bool,
    /// As in [`Gram::entries`].
    pub entries: Entries<'a>,
    /// No block has more.
    pub most_rows: usize,
    /// As in [`Gram::memory`].
    pub memory: Option<usize>,
    /// [`Method::block_bytes`], for side 0 or 1 and a count.
    pub block_bytes: &'a dyn Fn(usize, usize) -> u128,
    /// [`Method::pair_bytes`].
    pub pair_bytes: usize,
    /// [`Method::free_bytes`].
    pub free_bytes: &'a dyn Fn() -> Result<usize>,
}

impl Blocks<'_> {
    /// With this many, preparing a block again for each pair costs next to nothing, and the pages of
    /// a memory-mapped matrix are filled soon after they are first touched.
    pub const MOST_ROWS: usize = 2048;

    /// For x and for y. Blocks of x get most of the room, since each prepares all of y again.
    pub fn rows(&self) -> Result<[usize; 2]> {
        let bytes_of = self.block_bytes;
        let [x, y] = self.counts.map(|count| count.clamp(1, self.most_rows));
        let ample = |side, count| most(count, |count| bytes_of(side, count) <= AMPLE_BYTES);
        let [x, y] = if x < y { [x, ample(1, y).max(x)] } else { [ample(0, x).max(y), y] };
        let bytes = match self.memory {
            Some(bytes) => bytes as u128,
            // Asking what is free takes longer than a small job does.
            None if bytes_of(0, x) + bytes_of(1, y) <= DEFAULT_BYTES / 16 => DEFAULT_BYTES,
            None => {
                bytes_of(0, LEAST_ROWS).max(DEFAULT_BYTES).min((self.free_bytes)()? as u128 / 2)
            }
        };
        let least = bytes_of(0, 1) + bytes_of(1, 1) + self.pair_bytes as u128;
        let Some(spare) = bytes.checked_sub(least) else {
            return Err(self.too_little(least, bytes));
        };
        let pair_bytes = |x: usize, y: usize| (x * y * self.pair_bytes) as u128;
        let side = most(self.most_rows, |side| pair_bytes(side, side) <= spare / 4);
        let [x, y] = [x.min(side), y.min(side)];
        let room = bytes - pair_bytes(x, y);
        if self.symmetric && x == self.counts[0] && bytes_of(0, x) <= room {
            return Ok([x, 1]);
        }
        let few = most(y, |y| bytes_of(1, y) <= (room / 4).min(room - bytes_of(0, 1)));
        let x = most(x, |x| bytes_of(0, x) + bytes_of(1, few) <= room);
        Ok([x, most(y, |y| bytes_of(0, x) + bytes_of(1, y) <= room)])
    }

    fn too_little(&self, needed: u128, allowed: u128) -> Error {
        let way_out = match self.entries {
            Entries::Fidelities(plan) if plan.doubles_with_each_feature() => {
                format!("{FEWER_FEATURES}, or else raise `memory` or use complex64")
            }
            _ => "raise it, or use fewer qubits or complex64".into(),
        };
        Error::Memory(format!(
            "comparing two rows takes {needed} bytes ({}), and `memory` is {}; {way_out}",
            memory::readable(needed),
            memory::readable(allowed)
        ))
    }
}

/// The largest count up to `limit` that `fits`, or 1.
fn most(limit: usize, fits: impl Fn(usize) -> bool) -> usize {
    let mut count = 0;
    for bit in (0..=limit.ilog2()).rev() {
        let more = count | 1 << bit;
        if more <= limit && fits(more) {
            count = more;
        }
    }
    count.max(1)
}
