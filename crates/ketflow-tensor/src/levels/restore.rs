//! From levels back to entries. The arrays are public, so nothing about them is taken on trust.

use std::ops::Range;

use ketflow_runtime::{Error, Result};

use super::{LevelFormat, LevelIndex, LevelTensors, Levels, Share};
use crate::sparse::Compressed;
use crate::{SparseTensor, Tensor};

/// The entries found so far, and the place that the walk is at.
struct Found {
    place: Vec<usize>,
    coords: Vec<i64>,
    slots: Vec<usize>,
}

fn at<T: LevelIndex>(arrays: &[Option<Vec<T>>], depth: usize, position: usize) -> Option<usize> {
    (*arrays.get(depth)?.as_ref()?.get(position)?).try_into().ok()
}

impl LevelTensors {
    /// The entries, as [`Levels::to_tensor`] gives them.
    pub fn to_tensor(&self) -> Result<SparseTensor> {
        if let Some(axis) = self.spec.compressed_axis()
            && let ([_, Some(ends)], [_, Some(listed)]) =
                (&self.positions[..], &self.coordinates[..])
        {
            let values = self.values.clone();
            let runs = Compressed { pointers: ends.clone(), indices: listed.clone(), values };
            return runs.expand(&self.shape, axis);
        }
        self.clone().narrowed::<usize, usize>()?.to_tensor()
    }
}

impl<P: LevelIndex, C: LevelIndex> Levels<P, C> {
    /// The entries, in the order of storage.
    ///
    /// If the last level is dense or structured, its zeros are padding and give no entries.
    pub fn to_tensor(&self) -> Result<SparseTensor> {
        let mut found =
            Found { place: vec![0; self.spec.rank()], coords: Vec::new(), slots: Vec::new() };
        let consistent = self.shape.len() == self.spec.rank()
            && self.values.shape().len() == 1
            && self.walk(0, 0, &mut found).is_some();
        if !consistent {
            return Err(Error::Data(
                "the positions, coordinates and values do not agree with the levels".into(),
            ));
        }
        let coords = Tensor::from_slice(&found.coords, &[found.slots.len(), self.shape.len()])?;
        SparseTensor::new(coords, self.values.take_rows(&found.slots)?, &self.shape)
    }

    /// The positions at `depth` that lie under `parent`.
    fn children(&self, depth: usize, parent: usize) -> Option<Range<usize>> {
        let level = self.spec.levels()[depth];
        let position = |index| at(&self.positions, depth, index);
        let evenly = |each: usize| Some(parent.checked_mul(each)?..(parent + 1).checked_mul(each)?);
        let children = match level.format {
            LevelFormat::Dense => evenly(level.size(&self.shape))?,
            LevelFormat::Singleton => evenly(1)?,
            LevelFormat::Structured(kept) => evenly(kept)?,
            LevelFormat::Compressed => position(parent)?..position(parent + 1)?,
            LevelFormat::LooseCompressed => {
                position(parent.checked_mul(2)?)?..position(2 * parent + 1)?
            }
        };
        (children.start <= children.end).then_some(children)
    }

    fn walk(&self, depth: usize, parent: usize, found: &mut Found) -> Option<()> {
        let Some(level) = self.spec.levels().get(depth) else { return self.visit(parent, found) };
        let children = self.children(depth, parent)?;
        let block_start = found.place[level.axis];
        for child in children.clone() {
            let coordinate = match level.format {
                LevelFormat::Dense => child - children.start,
                _ => at(&self.coordinates, depth, child)
                    .filter(|at| *at < level.size(&self.shape))?,
            };
            found.place[level.axis] = match level.share {
                Share::Whole => coordinate,
                Share::FloorDiv(block) => coordinate * block,
                Share::Mod(_) => block_start + coordinate,
            };
            self.walk(depth + 1, child, found)?;
        }
        found.place[level.axis] = block_start;
        Some(())
    }

    fn visit(&self, slot: usize, found: &mut Found) -> Option<()> {
        let size = self.values.dtype().size();
        let value = self.values.bytes().get(slot.checked_mul(size)?..)?.get(..size)?;
        let last = self.spec.levels().last()?.format;
        let pads = matches!(last, LevelFormat::Dense | LevelFormat::Structured(_));
        if !pads || value.iter().any(|&byte| byte != 0) {
            found.coords.extend(found.place.iter().map(|&at| at as i64));
            found.slots.push(slot);
        }
        Some(())
    }
}
