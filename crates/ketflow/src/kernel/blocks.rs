//! Working through a Gram matrix in blocks that fit the working space.

use ketflow_encode::gram::{Method, Target};
use ketflow_runtime::steps;

use super::output::{Mirror, Output};
use super::side::Loaded;
use crate::{Error, Result, interrupt, memory};

/// With this many, preparing a block again for each pair costs next to nothing, and the pages of a
/// memory-mapped matrix are filled soon after they are first touched.
const MOST_ROWS: usize = 2048;
/// The default working space is this, or room for [`LEAST_ROWS`] if that is more.
const DEFAULT_BYTES: u128 = 1 << 30;
const LEAST_ROWS: usize = 1024;

pub struct Blocks<'a> {
    pub x: Loaded<'a>,
    pub y: Option<Loaded<'a>>,
    pub memory: Option<usize>,
    pub output: &'a mut dyn Output,
}

impl Blocks<'_> {
    pub fn run<M: Method>(self, method: &M) -> Result<()> {
        let (x, y, symmetric) = (&self.x, self.y.as_ref().unwrap_or(&self.x), self.y.is_none());
        let ([x_step, y_step], x_count, y_count) =
            (self.rows_per_block(method)?, x.rows.count(), y.rows.count());
        let _stage = tracing::debug_span!("compare").entered();
        let (mut x_block, mut y_block) = Default::default();
        // A bad row should not turn up hours in. The first block of x meets all rows of y anyway.
        if !symmetric && x_count > x_step && y_count > y_step {
            steps(0..x_count, x_step).try_for_each(|rows| x.prepare(method, rows, &mut x_block))?;
        }
        let mut in_y_block = None;
        for rows in steps(0..x_count, x_step) {
            x.prepare(method, rows.clone(), &mut x_block)?;
            if symmetric {
                let compare = &|target: &Target| method.compare(&x_block, &x_block, target);
                self.output.fill(rows.clone(), rows.clone(), Mirror::Within, compare)?;
            }
            let (first, mirror) =
                if symmetric { (rows.end, Mirror::Below) } else { (0, Mirror::None) };
            for columns in steps(first..y_count, y_step) {
                interrupt::poll()?;
                if in_y_block.replace(columns.clone()) != Some(columns.clone()) {
                    y.prepare(method, columns.clone(), &mut y_block)?;
                }
                let compare = &|target: &Target| method.compare(&x_block, &y_block, target);
                self.output.fill(rows.clone(), columns.clone(), mirror, compare)?;
            }
        }
        Ok(())
    }

    /// For x and for y. Blocks of x get most of the room, since each prepares all of y again.
    fn rows_per_block(&self, method: &impl Method) -> Result<[usize; 2]> {
        let sides = [&self.x, self.y.as_ref().unwrap_or(&self.x)].map(|side| &side.rows);
        let bytes_of = |side: usize, count| method.block_bytes(sides[side], count);
        let [x, y] = sides.map(|rows| rows.count().clamp(1, MOST_ROWS));
        let bytes = match self.memory {
            Some(bytes) => bytes as u128,
            // Asking what is free takes longer than a small job does.
            None if bytes_of(0, x) + bytes_of(1, y) <= DEFAULT_BYTES / 16 => DEFAULT_BYTES,
            None => {
                bytes_of(0, LEAST_ROWS).max(DEFAULT_BYTES).min(method.free_bytes()? as u128 / 2)
            }
        };
        let least = bytes_of(0, 1) + bytes_of(1, 1) + method.pair_bytes() as u128;
        let Some(spare) = bytes.checked_sub(least) else {
            return Err(Error::Memory(format!(
                "comparing two rows takes {least} bytes ({}), and `memory` is {}; raise it, or use fewer qubits or complex64",
                memory::readable(least),
                memory::readable(bytes)
            )));
        };
        let pair_bytes = |x: usize, y: usize| (x * y * method.pair_bytes()) as u128;
        let side = most(MOST_ROWS, |side| pair_bytes(side, side) <= spare / 4);
        let [x, y] = [x.min(side), y.min(side)];
        let room = bytes - pair_bytes(x, y);
        if self.y.is_none() && x == sides[0].count() && bytes_of(0, x) <= room {
            return Ok([x, 1]);
        }
        let few = most(y, |y| bytes_of(1, y) <= (room / 4).min(room - bytes_of(0, 1)));
        let x = most(x, |x| bytes_of(0, x) + bytes_of(1, few) <= room);
        Ok([x, most(y, |y| bytes_of(0, x) + bytes_of(1, y) <= room)])
    }
}

/// The largest count up to `limit` that `fits`, or 1.
fn most(limit: usize, fits: impl Fn(usize) -> bool) -> usize {
    (0..=limit.ilog2())
        .rev()
        .fold(0, |count, bit| {
            Some(count | 1 << bit).filter(|&more| more <= limit && fits(more)).unwrap_or(count)
        })
        .max(1)
}
