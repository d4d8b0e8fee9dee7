//! Memory of the library's own, on a GPU or pinned on the host. Allocating it takes up to milliseconds, and freeing it
//! waits for the program's kernels, so it is used again.

use std::sync::{Arc, Mutex};

use crate::Memory;
use crate::driver::Result;
use crate::gpu::{Gpu, lock};
use crate::layout::Layout;

/// Sizes are rounded up to a power of two and to at least this, so that few kinds of block serve all.
const SMALLEST_BLOCK: usize = 16 << 10;
/// How much idle memory of each kind is kept. A longer block is allocated exactly, and freed at once.
const KEPT_BYTES: usize = 256 << 20;

/// The idle blocks on the GPU and on the host: their starts and sizes, oldest first.
#[derive(Default)]
pub(crate) struct Pool([Mutex<Vec<(u64, usize)>>; 2]);

/// It returns to its pool when it is dropped.
pub(crate) struct Block {
    gpu: &'static Gpu,
    start: u64,
    size: usize,
    is_pinned: bool,
}

impl Block {
    pub fn take(gpu: &'static Gpu, length: usize, is_pinned: bool) -> Result<Memory> {
        let size = if length > KEPT_BYTES { length } else { length.next_power_of_two().max(SMALLEST_BLOCK) };
        let mut idle = lock(&gpu.pool.0[usize::from(is_pinned)]);
        let start = match idle.iter().rposition(|block| block.1 == size) {
            Some(index) => idle.remove(index).0,
            None => gpu.enter().and_then(|_context| gpu.driver.allocate(size, is_pinned))?,
        };
        Ok(Memory::new(gpu, Layout::run(start), length, Arc::new(Self { gpu, start, size, is_pinned })))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Self { gpu, start, size, is_pinned } = *self;
        let free = |start| _ = gpu.enter_if_alive().map(|_context| gpu.driver.free(start, is_pinned));
        if size > KEPT_BYTES {
            return free(start);
        }
        let mut idle = lock(&gpu.pool.0[usize::from(is_pinned)]);
        idle.push((start, size));
        while idle.iter().map(|block| block.1).sum::<usize>() > KEPT_BYTES {
            free(idle.remove(0).0);
        }
    }
}
