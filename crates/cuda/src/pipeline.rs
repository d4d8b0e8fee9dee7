//! Streams between a GPU and the host, through two pinned chunks: the GPU works on one while the host has the other.

use std::collections::VecDeque;

use crate::driver::Result;
use crate::{Destination, Memory, Pending, Pinned};

/// Starting a copy takes about as long as 256 KiB take to cross PCIe 4, and a chunk should stay in the host's cache.
/// It holds whole elements of every reduction.
const CHUNK: usize = 512 << 10;

struct Chunk {
    /// Before the bytes, so that it is waited for first.
    work: Option<Pending>,
    pinned: Pinned,
}

impl Chunk {
    fn new(whole: &Memory) -> Result<Self> {
        Ok(Self { work: None, pinned: whole.pinned(CHUNK.min(whole.len()))? })
    }

    /// Once the GPU is done with them.
    fn bytes(&mut self) -> Result<&mut [u8]> {
        self.work.take().map_or(Ok(()), |mut work| work.wait())?;
        Ok(self.pinned.bytes().expect("only work shares a chunk"))
    }
}

/// Reads memory that does not change meanwhile, best from its start to its end.
pub struct Download {
    from: Memory,
    /// By their numbers, in order.
    chunks: VecDeque<(usize, Chunk)>,
}

impl Download {
    /// Nothing is copied yet.
    pub fn new(from: Memory) -> Self {
        Self { from, chunks: VecDeque::new() }
    }

    /// Fills `into` with the bytes from `offset` on.
    pub fn read(&mut self, mut offset: usize, mut into: &mut [u8]) -> Result<()> {
        while !into.is_empty() {
            let number = offset / CHUNK;
            while self.chunks.pop_front_if(|chunk| chunk.0 != number).is_some() {}
            for number in number + self.chunks.len()..self.from.len().div_ceil(CHUNK).min(number + 2) {
                let part = self.from.part(number * CHUNK, CHUNK.min(self.from.len() - number * CHUNK));
                let mut chunk = Chunk::new(&part)?;
                chunk.work = Some(Destination::from(chunk.pinned.memory().clone()).start(&part)?);
                self.chunks.push_back((number, chunk));
            }
            let bytes = &self.chunks[0].1.bytes()?[offset % CHUNK..];
            let length = bytes.len().min(into.len());
            rankwire_transport::copy_slice(&bytes[..length], &mut into[..length]);
            (offset, into) = (offset + length, &mut into[length..]);
        }
        // The transfer may be kept long after its last byte has left.
        if offset == self.from.len() {
            self.chunks.clear();
        }
        Ok(())
    }
}

/// Writes memory from its start to its end.
pub struct Upload {
    destination: Destination,
    taken: usize,
    /// The last is being filled, unless it is full.
    chunks: VecDeque<Chunk>,
}

impl Upload {
    /// Nothing is copied yet.
    pub fn new(destination: Destination) -> Self {
        Self { destination, taken: 0, chunks: VecDeque::new() }
    }

    /// Takes the next bytes. When it has taken the last, all have arrived.
    ///
    /// # Panics
    /// If there are too many.
    pub fn write(&mut self, mut from: &[u8]) -> Result<()> {
        let total = self.destination.into.len();
        assert!(from.len() <= total - self.taken, "access outside a GPU's buffer");
        while !from.is_empty() {
            let (filled, start) = (self.taken % CHUNK, self.taken - self.taken % CHUNK);
            if filled == 0 {
                let oldest = if self.chunks.len() < 2 { None } else { self.chunks.pop_front() };
                self.chunks.push_back(oldest.map_or_else(|| Chunk::new(&self.destination.into), Ok)?);
            }
            let (newest, length) = (self.chunks.len() - 1, CHUNK.min(total - start));
            let (chunk, piece) = (&mut self.chunks[newest], from.len().min(length - filled));
            rankwire_transport::copy_slice(&from[..piece], &mut chunk.bytes()?[filled..][..piece]);
            (self.taken, from) = (self.taken + piece, &from[piece..]);
            if filled + piece == length {
                chunk.work = Some(self.destination.part(start, length).start(chunk.pinned.memory())?);
            }
        }
        if self.taken == total {
            self.chunks.drain(..).try_for_each(|mut chunk| chunk.bytes().map(drop))?;
        }
        Ok(())
    }
}
