use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use bytemuck::Pod;
use ketflow_runtime::{Error, Result, memory};
use memmap2::MmapMut;

const HUGE_PAGE: usize = 2 << 20;
/// Smaller buffers come from the heap, where zeroing them costs less than a trip to the kernel.
const SMALLEST_MAPPED: usize = 128 << 10;
const POOL_BYTES: usize = 256 << 20;
const POOL_BLOCKS: usize = 32;
const RECENT_BLOCKS: usize = 8;

/// Released blocks, oldest first. Nothing waits for this lock, so a `fork` cannot strand it.
static POOL: Mutex<Vec<Pages>> = Mutex::new(Vec::new());

thread_local! {
    /// The heap blocks that this thread released last. The allocator is slow for all but tiny ones,
    /// and a loop of small calls asks for the same sizes again.
    static RECENT: RefCell<VecDeque<Vec<u8>>> = const { RefCell::new(VecDeque::new()) };
}

/// Aligned bytes that are quick to fill.
///
/// The first write to a fresh 4 KiB page costs over ten times as much as a later one. So large
/// buffers ask for huge pages, and go to a bounded pool when they are dropped.
pub struct Buffer {
    block: Block,
    start: usize,
    len: usize,
}

enum Block {
    Heap(Vec<u8>),
    Mapped(Pages),
}

struct Pages {
    map: MmapMut,
    capacity: usize,
    /// The most that was ever asked of it. The pages beyond take no memory.
    touched: usize,
}

impl Buffer {
    /// Below 64 bytes, JAX copies what it is handed and TensorFlow aborts.
    pub const ALIGNMENT: usize = 256;

    /// `len` bytes for the caller to overwrite. They may hold what an earlier buffer left.
    pub fn new(len: usize) -> Result<Self> {
        if len < SMALLEST_MAPPED {
            let bytes = zeroed_block(len + Self::ALIGNMENT);
            let start = bytes.as_ptr().align_offset(Self::ALIGNMENT);
            return Ok(Self { block: Block::Heap(bytes), start, len });
        }
        let pages = Pages::obtain(len)?;
        let start = pages.start();
        Ok(Self { block: Block::Mapped(pages), start, len })
    }

    /// Room for `count` values of `T`, as [`Buffer::new`] gives it.
    pub fn of<T: Pod>(count: usize) -> Result<Self> {
        Self::new(count.saturating_mul(size_of::<T>()))
    }

    /// The bytes as values of `T`, which must divide the length.
    pub fn as_slice<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self)
    }

    /// The bytes as values of `T`, which must divide the length.
    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self)
    }

    /// Keeps at most the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

fn zeroed_block(len: usize) -> Vec<u8> {
    let recent = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        let newest = recent.iter().rposition(|block| block.len() == len)?;
        recent.swap_remove_back(newest)
    });
    let Ok(Some(mut block)) = recent else { return vec![0; len] };
    block.fill(0);
    block
}

fn release_block(block: Vec<u8>) {
    // A thread that is ending keeps nothing.
    let _ = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        if recent.len() == RECENT_BLOCKS {
            recent.pop_front();
        }
        recent.push_back(block);
    });
}

/// The bytes that get huge pages. One that is far from full would waste memory in a kept result.
#[cfg(target_os = "linux")]
fn huge_part(len: usize) -> usize {
    (len + HUGE_PAGE / 8) / HUGE_PAGE * HUGE_PAGE
}

fn alignment(capacity: usize) -> usize {
    if capacity >= HUGE_PAGE { HUGE_PAGE } else { Buffer::ALIGNMENT }
}

impl Pages {
    fn obtain(len: usize) -> Result<Self> {
        let len = memory::require(len as u128, "work on fewer rows at a time")?;
        // Few size classes make reuse likely, and pages that are never touched cost nothing.
        let capacity = if len <= POOL_BYTES {
            len.next_power_of_two()
        } else {
            len.next_multiple_of(HUGE_PAGE)
        };
        let mut pages = match Self::reuse(capacity) {
            Some(pages) => pages,
            None => {
                let map = MmapMut::map_anon(capacity + alignment(capacity)).map_err(|error| {
                    Error::Memory(format!(
                        "the system refused {len} bytes ({error}); use fewer rows"
                    ))
                })?;
                Self { map, capacity, touched: 0 }
            }
        };
        #[cfg(target_os = "linux")]
        if huge_part(len) > huge_part(pages.touched) {
            // A kernel without huge pages refuses, and the buffer works all the same.
            let _ =
                pages.map.advise_range(memmap2::Advice::HugePage, pages.start(), huge_part(len));
        }
        pages.touched = pages.touched.max(len);
        Ok(pages)
    }

    fn reuse(capacity: usize) -> Option<Self> {
        let mut pool = POOL.try_lock().ok()?;
        let newest = pool.iter().rposition(|pages| pages.capacity == capacity)?;
        Some(pool.remove(newest))
    }

    fn start(&self) -> usize {
        self.map.as_ptr().align_offset(alignment(self.capacity))
    }

    fn release(self) {
        if self.capacity <= POOL_BYTES
            && let Ok(mut pool) = POOL.try_lock()
        {
            pool.push(self);
            while pool.len() > POOL_BLOCKS
                || pool.iter().map(|pages| pages.touched).sum::<usize>() > POOL_BYTES
            {
                pool.remove(0);
            }
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        match std::mem::replace(&mut self.block, Block::Heap(Vec::new())) {
            Block::Heap(block) => release_block(block),
            Block::Mapped(pages) => pages.release(),
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let bytes: &[u8] = match &self.block {
            Block::Heap(bytes) => bytes,
            Block::Mapped(pages) => &pages.map,
        };
        &bytes[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        let bytes: &mut [u8] = match &mut self.block {
            Block::Heap(bytes) => bytes,
            Block::Mapped(pages) => &mut pages.map,
        };
        &mut bytes[self.start..][..self.len]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_is_aligned() {
        for len in [0, 1, 1000, SMALLEST_MAPPED, HUGE_PAGE - 1, HUGE_PAGE + 1, POOL_BYTES + 1] {
            let buffer = Buffer::new(len).unwrap();
            assert_eq!((buffer.len(), buffer.as_ptr().addr() % Buffer::ALIGNMENT), (len, 0));
        }
    }

    #[test]
    fn the_pool_is_bounded() {
        for len in [SMALLEST_MAPPED, 64 << 20] {
            drop((0..100).map(|_| Buffer::new(len).unwrap()).collect::<Vec<_>>());
            let pool = POOL.lock().unwrap();
            assert!(pool.len() <= POOL_BLOCKS);
            assert!(pool.iter().map(|pages| pages.touched).sum::<usize>() <= POOL_BYTES);
        }
    }

    #[test]
    fn a_small_block_is_used_again_and_few_are_kept() {
        let address = Buffer::new(3000).unwrap().as_ptr();
        let buffers = Vec::from_iter((0..100).map(|_| Buffer::new(3000).unwrap()));
        assert_eq!(buffers.iter().filter(|buffer| buffer.as_ptr() == address).count(), 1);
        drop(buffers);
        assert_eq!(RECENT.with_borrow(VecDeque::len), RECENT_BLOCKS);
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        assert!(matches!(Buffer::new(usize::MAX), Err(Error::Memory(_))));
    }
}
