//! From entries to levels, one level at a time.

use std::sync::Arc;

use ketflow_runtime::{Error, Result, interrupt, memory};

use super::{LevelFormat, LevelIndex, LevelSpec, LevelTensors, Levels, Share};
use crate::sparse::Compressed;
use crate::{SparseTensor, Tensor};

const WAY_OUT: &str = "make fewer levels dense";

/// The entries, sorted by level, part of the way down.
struct Descent {
    entries: SparseTensor,
    /// Each entry's position in the last level that is done.
    slots: Vec<usize>,
    /// How many positions that level has.
    count: usize,
}

impl SparseTensor {
    /// Duplicates are summed unless the last level is `nonunique`. Blocks are padded with zeros.
    ///
    /// Fails if a position does not fit `P` or a coordinate `C`, or the entries do not have the
    /// structure that a singleton or structured level needs.
    pub fn to_levels<P: LevelIndex, C: LevelIndex>(
        &self,
        spec: &LevelSpec,
    ) -> Result<Levels<P, C>> {
        self.to_level_tensors(spec)?.narrowed()
    }

    /// [`Self::to_levels`] for int64, in tensors.
    pub fn to_level_tensors(&self, spec: &LevelSpec) -> Result<LevelTensors> {
        let rank = spec.rank();
        let shape = self.shape().to_vec();
        if rank != shape.len() {
            return Err(Error::Argument(format!("the levels are for rank {rank}, not {shape:?}")));
        }
        if let Some(axis) = spec.compressed_axis() {
            return self.compressed_matrix(spec, axis);
        }
        let entries = self.by_level(spec)?;
        let mut descent = Descent { slots: vec![0; entries.nnz()], count: 1, entries };
        let (mut positions, mut coordinates) = (Vec::new(), Vec::new());
        for (depth, level) in spec.levels().iter().enumerate() {
            interrupt::poll()?;
            let (ends, listed) = match level.format {
                LevelFormat::Dense => descent.dense(depth).map(|()| (None, None))?,
                LevelFormat::Singleton => (None, Some(descent.singleton(depth)?)),
                LevelFormat::Structured(kept) => (None, Some(descent.structured(depth, kept)?)),
                format => {
                    // A level that may repeat a coordinate gives each entry a position of its own.
                    let (mut ends, listed) = descent.compressed(depth, level.unique)?;
                    if format == LevelFormat::LooseCompressed {
                        ends = ends.windows(2).flatten().copied().collect();
                    }
                    (Some(ends), Some(listed))
                }
            };
            positions.push(as_tensor(ends)?);
            coordinates.push(as_tensor(listed)?);
        }
        let values = descent.values()?;
        Ok(LevelTensors { spec: spec.clone(), shape, positions, coordinates, values })
    }

    /// CSR and CSC, for which sorted entries need no sorting again.
    fn compressed_matrix(&self, spec: &LevelSpec, axis: usize) -> Result<LevelTensors> {
        // Room for the positions and their narrowed copy.
        memory::require(self.shape()[axis] as u128 * 16, WAY_OUT)?;
        let Compressed { pointers, indices, values } = self.compress(axis)?;
        Ok(LevelTensors {
            spec: spec.clone(),
            shape: self.shape().to_vec(),
            positions: vec![None, Some(pointers)],
            coordinates: vec![None, Some(indices)],
            values,
        })
    }

    /// The tensor whose axes are the levels, in row-major order.
    fn by_level(&self, spec: &LevelSpec) -> Result<Self> {
        let levels = spec.levels();
        let moved = if levels.iter().all(|level| level.share == Share::Whole) {
            self.transpose(&Vec::from_iter(levels.iter().map(|level| level.axis)))?
        } else {
            let shape = levels.iter().map(|level| level.size(self.shape())).collect();
            self.moved(shape, None, |old, new| {
                for (new, level) in new.iter_mut().zip(levels) {
                    *new = match level.share {
                        Share::Whole => old[level.axis],
                        Share::FloorDiv(block) => old[level.axis] / block as i64,
                        Share::Mod(block) => old[level.axis] % block as i64,
                    };
                }
            })?
        };
        // A singleton has room for a duplicate only under a level that may repeat itself.
        let mut repeating = levels.iter().rev().take_while(|level| !level.unique);
        let keeps_duplicates = repeating.any(|level| level.format != LevelFormat::Singleton);
        match levels[levels.len() - 1].format {
            LevelFormat::Structured(_) => moved.coalesce()?.without_zeros(),
            _ if keeps_duplicates => moved.reorder(&Vec::from_iter(0..levels.len())),
            _ => moved.coalesce(),
        }
    }
}

fn as_tensor(values: Option<Vec<usize>>) -> Result<Option<Arc<Tensor>>> {
    let Some(values) = values else { return Ok(None) };
    Ok(Some(Tensor::from_slice::<i64>(bytemuck::cast_slice(&values), &[values.len()])?.into()))
}

impl LevelTensors {
    pub(super) fn narrowed<P: LevelIndex, C: LevelIndex>(self) -> Result<Levels<P, C>> {
        let mut positions = Vec::new();
        let mut coordinates = Vec::new();
        for (depth, (ends, listed)) in self.positions.iter().zip(&self.coordinates).enumerate() {
            positions.push(narrowed(ends.as_deref(), "position", depth)?);
            coordinates.push(narrowed(listed.as_deref(), "coordinate", depth)?);
        }
        let values = Arc::try_unwrap(self.values).or_else(|shared| shared.view().to_tensor())?;
        Ok(Levels { spec: self.spec, shape: self.shape, positions, coordinates, values })
    }
}

fn narrowed<T: LevelIndex>(
    values: Option<&Tensor>,
    what: &str,
    depth: usize,
) -> Result<Option<Vec<T>>> {
    let Some(values) = values else { return Ok(None) };
    let name = std::any::type_name::<T>();
    let narrow = |&value: &usize| {
        T::try_from(value).map_err(|_| {
            Error::Data(format!("the {what} {value} at level {depth} does not fit {name}"))
        })
    };
    values.cast().iter().map(narrow).collect::<Result<_>>().map(Some)
}

impl Descent {
    fn coordinate(&self, entry: usize, depth: usize) -> usize {
        self.entries.place(entry)[depth] as usize
    }

    /// Gives each position `each` below it. Positions are not yet memory, but must be countable.
    fn multiply(&mut self, each: usize) -> Result<()> {
        let count = self.count as u128 * each as u128;
        self.count = memory::require(count, WAY_OUT)?;
        Ok(())
    }

    fn dense(&mut self, depth: usize) -> Result<()> {
        let size = self.entries.shape()[depth];
        self.multiply(size)?;
        for entry in 0..self.slots.len() {
            self.slots[entry] = self.slots[entry] * size + self.coordinate(entry, depth);
        }
        Ok(())
    }

    fn compressed(&mut self, depth: usize, unique: bool) -> Result<(Vec<usize>, Vec<usize>)> {
        // Room for the positions, their doubling in a loose level, and their narrowed copy.
        memory::require(self.count as u128 * 32, WAY_OUT)?;
        let mut ends = vec![0; self.count + 1];
        let mut listed = Vec::new();
        let mut before = None;
        for entry in 0..self.slots.len() {
            let parent = self.slots[entry];
            let coordinate = self.coordinate(entry, depth);
            if !unique || before != Some((parent, coordinate)) {
                ends[parent + 1] += 1;
                listed.push(coordinate);
            }
            before = Some((parent, coordinate));
            self.slots[entry] = listed.len() - 1;
        }
        (1..ends.len()).for_each(|parent| ends[parent] += ends[parent - 1]);
        self.count = listed.len();
        Ok((ends, listed))
    }

    fn singleton(&self, depth: usize) -> Result<Vec<usize>> {
        if self.count != self.slots.len() {
            return Err(Error::Data(format!(
                "level {depth} is a singleton, but entries share a parent; make the levels above nonunique"
            )));
        }
        Ok((0..self.count).map(|entry| self.coordinate(entry, depth)).collect())
    }

    /// A block with fewer entries than it keeps is filled up with its first unused coordinates.
    fn structured(&mut self, depth: usize, kept: usize) -> Result<Vec<usize>> {
        let blocks = self.count;
        self.multiply(kept)?;
        memory::require(self.count as u128 * 16, WAY_OUT)?;
        let mut listed = Vec::with_capacity(self.count);
        let mut entry = 0;
        for block in 0..blocks {
            let found = self.slots[entry..].iter().take_while(|&&slot| slot == block).count();
            let Some(mut spare) = kept.checked_sub(found) else {
                let place = &self.entries.place(entry)[..depth];
                let cause =
                    format!("the block at {place:?} has {found} non-zeros, and may have {kept}");
                return Err(Error::Data(cause));
            };
            let end = entry + found;
            let mut next = 0;
            while entry < end || spare > 0 {
                if entry < end && (spare == 0 || self.coordinate(entry, depth) == next) {
                    next = self.coordinate(entry, depth);
                    self.slots[entry] = listed.len();
                    entry += 1;
                } else {
                    spare -= 1;
                }
                listed.push(next);
                next += 1;
            }
        }
        Ok(listed)
    }

    fn values(&self) -> Result<Arc<Tensor>> {
        let stored = self.entries.values();
        if self.slots.iter().copied().eq(0..self.count) {
            return Ok(stored.clone());
        }
        let size = stored.dtype().size();
        memory::require(self.count as u128 * size as u128, WAY_OUT)?;
        let mut values = Tensor::for_overwrite(stored.dtype(), &[self.count])?;
        let out = values.bytes_mut();
        out.fill(0);
        for (&slot, value) in self.slots.iter().zip(stored.bytes().chunks_exact(size)) {
            out[slot * size..][..size].copy_from_slice(value);
        }
        Ok(values.into())
    }
}
