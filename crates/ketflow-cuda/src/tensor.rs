//! Tensors in a GPU's memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ketflow_encode::Precision;
use ketflow_runtime::{Error, Result};
use ketflow_tensor::{DType, Tensor, TensorView};

use crate::card::{Card, Memory};
use crate::driver::{Current, LEGACY_STREAM};
use crate::plan::{Launch, Params};

/// The bytes of one store, to which states are aligned.
pub(crate) const PACK_BYTES: usize = 16;

#[derive(Clone)]
enum Owner {
    Own(Arc<Memory>),
    Foreign {
        /// Whatever keeps another library's memory alive.
        _loan: Arc<dyn Send + Sync>,
        /// All work on it is ordered before the legacy stream, which holds only just after a loan.
        ordered: bool,
    },
}

/// A tensor on a GPU, with any strides. Cloning it copies nothing.
#[derive(Clone)]
pub struct CudaTensor {
    pub(crate) card: &'static Card,
    owner: Owner,
    address: u64,
    dtype: DType,
    shape: Vec<usize>,
    strides: Vec<isize>,
}

impl CudaTensor {
    /// Another library's tensor. `strides` count bytes.
    ///
    /// # Safety
    /// All its elements are memory of GPU `ordinal` for as long as `loan` lives, and the work that
    /// writes them is ordered before whatever comes next on the legacy default stream.
    #[allow(unsafe_code)]
    pub unsafe fn from_raw(
        ordinal: usize,
        address: u64,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        loan: Arc<dyn Send + Sync>,
    ) -> Result<Self> {
        TensorView::reach(dtype, shape, strides)?;
        let size = dtype.real().size();
        if !address.is_multiple_of(size as u64)
            || strides.iter().any(|stride| stride % size as isize != 0)
        {
            return Err(Error::Data(format!(
                "the tensor's values are not aligned to their {size} bytes"
            )));
        }
        Ok(Self {
            card: Card::get(ordinal)?,
            owner: Owner::Foreign { _loan: loan, ordered: true },
            address,
            dtype,
            shape: shape.into(),
            strides: strides.into(),
        })
    }

    pub(crate) fn row_major(
        card: &'static Card,
        memory: Memory,
        dtype: DType,
        shape: &[usize],
    ) -> Self {
        let (address, strides) = (memory.address, TensorView::row_major_strides(dtype, shape));
        Self {
            card,
            owner: Owner::Own(memory.into()),
            address,
            dtype,
            shape: shape.into(),
            strides,
        }
    }

    /// The number of its GPU.
    pub fn ordinal(&self) -> usize {
        self.card.ordinal
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The device address of its first element, to hand to another library.
    ///
    /// ketflow's own work on it is complete. The memory is from then on reused only after a wait
    /// for the whole GPU, so the other library may drop it with work still queued.
    pub fn share(&self) -> u64 {
        if let Owner::Own(memory) = &self.owner {
            memory.shared.store(true, Relaxed);
        }
        self.address
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    /// The addresses that its elements lie in.
    pub(crate) fn span(&self) -> Range<u64> {
        let reach = TensorView::reach(self.dtype, &self.shape, &self.strides).unwrap_or(0..0);
        self.address.wrapping_add_signed(reach.start as i64)
            ..self.address.wrapping_add_signed(reach.end as i64)
    }

    pub(crate) fn is_row_major(&self) -> bool {
        let wanted = TensorView::row_major_strides(self.dtype, &self.shape);
        self.shape.contains(&0)
            || (0..self.shape.len())
                .all(|axis| self.shape[axis] == 1 || self.strides[axis] == wanted[axis])
    }

    /// The tensor whose axis `i` is this one's axis `axes[i]`.
    ///
    /// # Panics
    /// Unless `axes` is a permutation of its axes.
    pub fn permute(&self, axes: &[usize]) -> Self {
        assert!(axes.len() == self.shape.len() && (0..axes.len()).all(|axis| axes.contains(&axis)));
        let (shape, strides) =
            axes.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        Self { shape, strides, ..self.clone() }
    }

    /// The tensor with a new first axis of size 1.
    pub fn as_one_row(&self) -> Self {
        Self {
            shape: [&[1], &*self.shape].concat(),
            strides: [&[0], &*self.strides].concat(),
            ..self.clone()
        }
    }

    /// Some rows of the same memory. None if they are not all there.
    pub fn rows(&self, rows: Range<usize>) -> Option<Self> {
        (rows.start <= rows.end && rows.end <= *self.shape.first()?).then(|| Self {
            address: self.address.wrapping_add_signed(rows.start as i64 * self.strides[0] as i64),
            shape: [&[rows.len()], &self.shape[1..]].concat(),
            ..self.clone()
        })
    }

    pub(crate) fn reading(&self) -> Result<Params> {
        Params::reading(self.address, self.dtype, &self.shape, &self.strides)
    }

    /// Makes ketflow's next kernels wait for whatever other libraries have queued on this tensor.
    pub(crate) fn await_others(&self, gpu: &Current) -> Result<()> {
        match &self.owner {
            Owner::Foreign { ordered: true, .. } => {
                gpu.follow(self.card.compute, &gpu.mark(LEGACY_STREAM)?)
            }
            Owner::Own(memory) if !memory.shared.load(Relaxed) => Ok(()),
            _ => gpu.finish(None),
        }
    }

    /// The same tensor, for a time when its owner may have queued work on any stream.
    pub(crate) fn outlasting_the_call(&self) -> Self {
        let mut tensor = self.clone();
        if let Owner::Foreign { ordered, .. } = &mut tensor.owner {
            *ordered = false;
        }
        tensor
    }

    /// A copy in main memory.
    pub fn to_host(&self) -> Result<Tensor> {
        let mut tensor = Tensor::for_overwrite(self.dtype, &self.shape)?;
        self.copy_to(tensor.bytes_mut())?;
        Ok(tensor)
    }

    /// Copies the values, in row-major order, to `out`.
    ///
    /// # Panics
    /// Unless `out` has their size.
    pub fn copy_to(&self, out: &mut [u8]) -> Result<()> {
        let (card, gpu, count) =
            (self.card, self.card.context.enter()?, self.shape.iter().product::<usize>());
        assert_eq!(out.len(), count * self.dtype.size());
        if out.is_empty() {
            return Ok(());
        }
        let _stage = tracing::debug_span!("copy").entered();
        self.await_others(&gpu)?;
        if self.is_row_major() {
            return gpu.download(out, self.address, card.compute);
        }
        let packed = card.allocate(&gpu, out.len() as u128, card.compute)?;
        let params = Params { out: packed.address, ..self.reading()? };
        card.launch(&gpu, &Launch::moving("gather", count, params), Precision::default())?;
        gpu.download(out, packed.address, card.compute)
    }

    /// A copy of some of a matrix of states, in this order.
    pub fn take_states(&self, rows: &[usize]) -> Result<Self> {
        let (card, gpu) = (self.card, self.card.context.enter()?);
        self.await_others(&gpu)?;
        let taken = self.queue_take(&gpu, rows);
        gpu.finish(Some(card.compute)).and(taken)
    }

    pub(crate) fn queue_take(&self, gpu: &Current, rows: &[usize]) -> Result<Self> {
        let (card, &[count, width]) = (self.card, &self.shape[..]) else {
            return Err(Error::Argument("states are a matrix".into()));
        };
        let row_bytes = width * self.dtype.size();
        if !self.is_row_major()
            || !(self.address | row_bytes as u64).is_multiple_of(PACK_BYTES as u64)
            || rows.iter().any(|&row| row >= count)
        {
            return Err(Error::Argument(
                "these are no rows of a contiguous, aligned matrix of states".into(),
            ));
        }
        let out = card.allocate(gpu, rows.len() as u128 * row_bytes as u128, card.compute)?;
        let (table, packs) =
            (card.upload_bytes(gpu, bytemuck::cast_slice(rows))?, row_bytes / PACK_BYTES);
        let params = Params {
            input: self.address,
            out: out.address,
            table: table.address,
            rows: rows.len() as u64,
            width: packs as u64,
            ..Params::default()
        };
        card.launch(
            gpu,
            &Launch::moving("take_states", rows.len() * packs, params),
            Precision::default(),
        )?;
        Ok(Self::row_major(card, out, self.dtype, &[rows.len(), width]))
    }
}
