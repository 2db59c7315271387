//! Working through a Gram matrix in blocks that fit the working space.

use std::ops::Range;

use ketflow_encode::gram::{Method, Target};

use super::output::{Mirror, Output};
use super::side::Loaded;
use crate::{Error, Result, interrupt, memory};

/// With this many, preparing a block again for each pair costs next to nothing, and the pages of a
/// memory-mapped matrix are filled soon after they are first touched.
const MOST_ROWS: usize = 2048;
/// The default working space is this, or room for [`LEAST_ROWS`] if that is more.
const DEFAULT_BYTES: usize = 1 << 30;
const LEAST_ROWS: usize = 1024;

pub struct Blocks<'a> {
    pub x: Loaded<'a>,
    pub y: Option<Loaded<'a>>,
    pub memory: Option<usize>,
    pub output: &'a mut dyn Output,
    pub progress: &'a mut dyn FnMut(usize) -> Result<()>,
}

impl Blocks<'_> {
    pub fn run<M: Method>(self, method: &M) -> Result<()> {
        let (x, y, symmetric) = (&self.x, self.y.as_ref().unwrap_or(&self.x), self.y.is_none());
        let ([x_step, y_step], x_count, y_count) =
            (self.rows_per_block(method)?, x.rows.count(), y.rows.count());
        let (mut x_block, mut y_block) = Default::default();
        // A bad row should not turn up hours in. The first block of x meets all rows of y anyway.
        if !symmetric && x_count > x_step && y_count > y_step {
            cut(0..x_count, x_step).try_for_each(|rows| x.prepare(method, rows, &mut x_block))?;
        }
        let mut in_y_block = None;
        for rows in cut(0..x_count, x_step) {
            x.prepare(method, rows.clone(), &mut x_block)?;
            if symmetric {
                let compare = &|target: &Target| method.compare(&x_block, &x_block, target);
                self.output.fill(rows.clone(), rows.clone(), Mirror::Within, compare)?;
                (self.progress)(rows.len() * rows.len())?;
            }
            let (first, mirror) =
                if symmetric { (rows.end, Mirror::Below) } else { (0, Mirror::None) };
            for columns in cut(first..y_count, y_step) {
                interrupt::poll()?;
                if in_y_block.replace(columns.clone()) != Some(columns.clone()) {
                    y.prepare(method, columns.clone(), &mut y_block)?;
                }
                let compare = &|target: &Target| method.compare(&x_block, &y_block, target);
                self.output.fill(rows.clone(), columns.clone(), mirror, compare)?;
                (self.progress)((rows.len() * columns.len()) << usize::from(symmetric))?;
            }
        }
        Ok(())
    }

    /// For x and for y. Blocks of x get most of the room, since each prepares all of y again.
    fn rows_per_block(&self, method: &impl Method) -> Result<[usize; 2]> {
        let sides = [&self.x, self.y.as_ref().unwrap_or(&self.x)].map(|side| &side.rows);
        let row_bytes = sides.map(|rows| method.row_bytes(rows)).into_iter().fold(1, usize::max);
        let [x, y] = sides.map(|rows| rows.count().clamp(1, MOST_ROWS));
        let least = 2 * (row_bytes as u128 + method.pair_bytes() as u128);
        let bytes = match self.memory {
            Some(bytes) => bytes,
            // Asking what is free takes longer than a small job does.
            None if row_bytes <= DEFAULT_BYTES / 16 / (x + y) => DEFAULT_BYTES,
            None => DEFAULT_BYTES
                .max(row_bytes.saturating_mul(LEAST_ROWS))
                .min(method.free_bytes()? / 2),
        };
        if (bytes as u128) < least {
            return Err(Error::Memory(format!(
                "comparing two rows takes {least} bytes ({}), and `memory` is {}; raise it, or use fewer qubits or complex64",
                memory::readable(least),
                memory::readable(bytes as u128)
            )));
        }
        let spare = bytes - least as usize;
        let side = (spare / 4).checked_div(method.pair_bytes()).map_or(MOST_ROWS, usize::isqrt);
        let [x, y] = [x, y].map(|rows| rows.min(side.max(1)));
        let room = (bytes - x * y * method.pair_bytes()) / row_bytes;
        if self.y.is_none() && x <= room && x == sides[0].count() {
            return Ok([x, 1]);
        }
        let x = x.min(room - y.min(room.div_ceil(4)));
        Ok([x, y.min(room - x)])
    }
}

fn cut(all: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let end = all.end;
    all.step_by(step).map(move |start| start..end.min(start + step))
}
