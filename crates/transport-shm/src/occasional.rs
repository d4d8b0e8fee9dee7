//! Sends to the peers that have no ring from this process, and decides when one should get a ring.

use std::collections::VecDeque;

use crate::inbox::is_free;
use crate::memory::heap::{Block, Heap};
use crate::memory::layout::{LINE, PAGE};

/// A peer gets a ring once it has had so many frames in one period. So in an exchange of all with all, each pair gets
/// rings on up to 64 ranks, and none on more.
const OFTEN: u8 = 16;
/// In frames to peers with no ring.
const PERIOD: u32 = 1024;
/// A cell is a power of two from a line to a page.
const SIZES: usize = (PAGE / LINE).ilog2() as usize + 1;
/// How many of the cells that are out are tried before a new one is made. Two keep at least half of them in use.
const TRIES: usize = 2;

pub(crate) struct Occasional {
    /// The frames of this period, for each peer and for all.
    frames: Vec<u8>,
    all_frames: u32,
    /// All cells by size, the one that was last used or tried at the back.
    cells: [VecDeque<Block>; SIZES],
}

impl Occasional {
    pub fn new(processes: usize) -> Self {
        Self { frames: vec![0; processes], all_frames: 0, cells: Default::default() }
    }

    /// A free cell of `bytes` for a frame to peer `to`, or `None` if it is time for a ring.
    pub fn take_cell(&mut self, to: usize, bytes: usize, heap: &mut Heap) -> Option<Block> {
        self.all_frames = (self.all_frames + 1) % PERIOD;
        if self.all_frames == 0 {
            self.frames.fill(0);
        }
        self.frames[to] += 1;
        let cells = self.cells.get_mut((bytes / LINE).ilog2() as usize).filter(|_| self.frames[to] < OFTEN)?;
        for _ in 0..TRIES.min(cells.len()) {
            cells.rotate_left(1);
            if let Some(&cell) = cells.back().filter(|&&cell| is_free(cell)) {
                return Some(cell);
            }
        }
        cells.push_back(heap.allocate(bytes));
        cells.back().copied()
    }
}
