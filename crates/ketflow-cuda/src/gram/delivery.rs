//! Taking a region's entries to their places in the matrix.

use ketflow_encode::gram::{Mirror, Output, Progress, Region, Target};
use ketflow_encode::{Input, Precision};
use ketflow_runtime::Result;
use ketflow_tensor::DType;

use super::Work;
use crate::CudaTensor;
use crate::backend::{check_apart, check_results};
use crate::compiler::Module;
use crate::gpu::{Gpu, STAGING_BYTES};
use crate::queue::Queue;

/// The side of the squares that `place_tile` transposes.
const SQUARE: usize = 32;

/// Where a Gram matrix goes.
pub enum Destination<'a> {
    /// To main memory or a file.
    Host(&'a mut dyn Output),
    /// To a row-major matrix on any GPU.
    Device(&'a CudaTensor, &'a Progress<'a>),
}

impl Destination<'_> {
    pub(super) fn gpu(&self) -> Option<&'static Gpu> {
        if let Self::Device(out, _) = self { Some(out.gpu()) } else { None }
    }

    pub(super) fn is_reached_from(&self, queue: &Queue) -> bool {
        self.gpu().is_none_or(|gpu| gpu.ordinal == queue.gpu.ordinal)
    }

    /// Fails unless it can be written to, and waits until it can.
    pub(super) fn prepare(&self, work: &Work) -> Result<()> {
        let Self::Device(out, _) = self else { return Ok(()) };
        assert!(out.shape() == work.counts() && out.dtype() == work.precision.dtype().real());
        check_results(out, out.ordinal())?;
        for side in work.sides {
            if let Input::Device(rows) = side {
                check_apart(rows, out)?;
            }
        }
        out.queue()?.finish()
    }

    /// `entries` are on the queue's GPU, and follow its work so far.
    pub(super) fn take(
        &mut self,
        queue: &Queue,
        region: &Region,
        entries: &CudaTensor,
    ) -> Result<()> {
        match self {
            Self::Host(output) => {
                output.fill(region.clone(), &|target| bring_down(queue, entries, target))
            }
            Self::Device(out, progress) => {
                place(queue, region, entries, out)?;
                let copies = if region.mirror == Mirror::Below { 2 } else { 1 };
                progress(copies * region.rows.len() * region.columns.len())
            }
        }
    }
}

fn bring_down(queue: &Queue, from: &CudaTensor, target: &Target) -> Result<()> {
    let rows = from.shape()[0];
    let columns = from.shape()[1];
    let row_bytes = columns * from.dtype().size();
    let band = (STAGING_BYTES / row_bytes / Target::TILE * Target::TILE) * row_bytes;
    queue.download_in_pieces(from.address(), rows * row_bytes, band, |start, bytes| {
        let band = start / row_bytes..(start + bytes.len()) / row_bytes;
        target.for_each_tile(band.clone(), columns, |rows, tile| {
            let at = (rows.start - band.start) * columns + tile.start;
            if from.dtype() == DType::F32 {
                target.put::<f32>(rows, tile, &bytemuck::cast_slice(bytes)[at..], columns);
            } else {
                target.put::<f64>(rows, tile, &bytemuck::cast_slice(bytes)[at..], columns);
            }
            Ok(())
        })
    })
}

/// Does on the GPU what a [`Target`] does in main memory.
fn place(queue: &Queue, region: &Region, entries: &CudaTensor, out: &CudaTensor) -> Result<()> {
    let Region { rows, columns, mirror } = region;
    let stride = out.shape()[1];
    let address = |row: usize, column: usize| {
        out.address() + ((row * stride + column) * out.dtype().size()) as u64
    };
    let block = address(rows.start, columns.start);
    let transposed = if *mirror == Mirror::None { 0 } else { address(columns.start, rows.start) };
    let precision =
        if out.dtype() == DType::F32 { Precision::Complex64 } else { Precision::Complex128 };
    queue.launch(
        (Module::Gram, precision),
        "place_tile",
        rows.len().div_ceil(SQUARE) * columns.len().div_ceil(SQUARE),
        &[&entries.address(), &rows.len(), &columns.len(), &block, &transposed, &stride],
    )
}
