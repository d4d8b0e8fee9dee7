//! The user's memory, seen as a stream of packed bytes.

use alloc::vec;
use alloc::vec::Vec;
use core::{ptr, slice};

use rankwire_datatype::Datatype;
use rankwire_transport::Source;

/// Scattered data passes between two buffers through this many bytes of stack.
const BOUNCE_BYTES: usize = 4096;

/// Memory that a message is read from or written to. It owns nothing; its constructors say what is promised.
#[derive(Clone)]
pub struct Buffer {
    base: *mut u8,
    length: usize,
    /// For scattered data, where in the packed stream of the elements at `base` this buffer starts.
    skip: usize,
    layout: Option<Datatype>,
}

// SAFETY: the constructors' promise holds for whichever thread uses the buffer.
unsafe impl Send for Buffer {}

impl Default for Buffer {
    #[inline]
    fn default() -> Self {
        Self { base: ptr::dangling_mut(), length: 0, skip: 0, layout: None }
    }
}

impl Buffer {
    /// `length` bytes at `start`, which may be null if there are none.
    ///
    /// # Safety
    /// For as long as this buffer or a part of it is used, the bytes must stay valid and nothing else may write
    /// them. If it is written to, they must be writable, valid for their owner with any contents, and not be read
    /// by anything else either.
    #[inline]
    pub unsafe fn bytes(start: *const u8, length: usize) -> Self {
        let base = if start.is_null() { ptr::dangling_mut() } else { start.cast_mut() };
        Self { base, length, skip: 0, layout: None }
    }

    /// `count` elements of `datatype` at `base`.
    ///
    /// # Safety
    /// As for [`Buffer::bytes`], for every byte of the elements' type maps. Their size must fit a `usize`.
    #[inline]
    pub unsafe fn typed(base: *const u8, count: usize, datatype: &Datatype) -> Self {
        let length = count * datatype.size();
        match datatype.contiguous_start(count) {
            // SAFETY: these are the bytes that the caller vouches for.
            Some(start) => unsafe { Self::bytes(base.wrapping_offset(start), length) },
            None if length == 0 => Self::default(),
            None => Self { base: base.cast_mut(), length, skip: 0, layout: Some(datatype.clone()) },
        }
    }

    /// The number of packed bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The first byte, if all lie in one piece.
    #[inline]
    pub fn start(&self) -> Option<*mut u8> {
        self.layout.is_none().then_some(self.base)
    }

    #[inline]
    fn check(&self, offset: usize, length: usize) {
        assert!(offset <= self.length && length <= self.length - offset, "access outside a message buffer");
    }

    /// `length` of the packed bytes, from `offset`. Panics if they are not all there, as the next two do.
    #[inline(always)]
    pub fn part(&self, offset: usize, length: usize) -> Self {
        self.check(offset, length);
        match &self.layout {
            None => Self { base: self.base.wrapping_add(offset), length, skip: 0, layout: None },
            layout => Self { base: self.base, length, skip: self.skip + offset, layout: layout.clone() },
        }
    }

    /// Packs the bytes from `offset` on until `into` is full.
    #[inline(always)]
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        self.check(offset, into.len());
        match &self.layout {
            // SAFETY: the range is inside the bytes promised to the constructor.
            None => unsafe { rankwire_transport::copy(self.base.add(offset), into.as_mut_ptr(), into.len()) },
            // SAFETY: as above.
            Some(layout) => unsafe { layout.pack(self.base, self.skip + offset, into) },
        }
    }

    /// Unpacks `from` to the bytes from `offset` on.
    #[inline(always)]
    pub fn write(&self, offset: usize, from: &[u8]) {
        self.check(offset, from.len());
        match &self.layout {
            // SAFETY: the range is inside the bytes promised to the constructor.
            None => unsafe { rankwire_transport::copy(from.as_ptr(), self.base.add(offset), from.len()) },
            // SAFETY: as above.
            Some(layout) => unsafe { layout.unpack(self.base, self.skip + offset, from) },
        }
    }

    /// `length` bytes from `offset`, as a transport takes them.
    #[inline]
    pub fn source(&self, offset: usize, length: usize) -> impl Source {
        self.check(offset, length);
        Reader { buffer: self, position: offset, end: offset + length }
    }

    /// All the bytes, packed.
    pub fn to_vec(&self) -> Vec<u8> {
        if let Some(bytes) = self.as_slice() {
            return bytes.to_vec();
        }
        let mut packed = vec![0; self.length];
        self.read(0, &mut packed);
        packed
    }

    /// Copies all of `from` to the start of this buffer. Two contiguous buffers may overlap.
    pub fn copy_from(&self, from: &Self) {
        self.check(0, from.length);
        match (from.as_slice(), self.start()) {
            // SAFETY: both ranges are inside the bytes promised to the constructors.
            (Some(_), Some(start)) => unsafe { ptr::copy(from.base, start, from.length) },
            (Some(bytes), None) => self.write(0, bytes),
            // SAFETY: as above, and a buffer that is written is not otherwise in use.
            (None, Some(start)) => from.read(0, unsafe { slice::from_raw_parts_mut(start, from.length) }),
            (None, None) => {
                let mut bounce = [0; BOUNCE_BYTES];
                for offset in (0..from.length).step_by(BOUNCE_BYTES) {
                    let piece = &mut bounce[..BOUNCE_BYTES.min(from.length - offset)];
                    from.read(offset, piece);
                    self.write(offset, piece);
                }
            }
        }
    }

    /// Lets go of the datatype.
    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.length = 0;
        if self.layout.is_some() {
            self.layout = None;
        }
    }

    #[inline]
    pub(crate) fn as_slice(&self) -> Option<&[u8]> {
        // SAFETY: these are the bytes promised to the constructor.
        self.start().map(|start| unsafe { slice::from_raw_parts(start, self.length) })
    }

    #[inline]
    pub(crate) fn as_mut_slice(&mut self) -> Option<&mut [u8]> {
        // SAFETY: these are the bytes promised to the constructor, and only a receive asks for them.
        self.start().map(|start| unsafe { slice::from_raw_parts_mut(start, self.length) })
    }
}

/// A range of a buffer as the payload of a frame.
pub(crate) struct Reader<'a> {
    pub buffer: &'a Buffer,
    pub position: usize,
    pub end: usize,
}

impl Source for Reader<'_> {
    #[inline]
    fn remaining(&self) -> usize {
        self.end - self.position
    }

    #[inline]
    fn contiguous(&self) -> Option<&[u8]> {
        self.buffer.as_slice().map(|bytes| &bytes[self.position..self.end])
    }

    #[inline]
    fn advance(&mut self, bytes: usize) {
        self.position += bytes;
    }

    #[inline]
    fn fill(&mut self, into: &mut [u8]) {
        self.buffer.read(self.position, into);
        self.position += into.len();
    }
}
