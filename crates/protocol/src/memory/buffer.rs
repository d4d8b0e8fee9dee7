//! The user's memory, seen as a stream of packed bytes.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::sync::atomic::{AtomicBool, Ordering};
use core::{ptr, slice};

use rankwire_datatype::{Datatype, Primitive};
use rankwire_transport::{Lasting, Source};

use crate::{DeviceMemory, DeviceTransfer};

/// Scattered data passes between two buffers through this many bytes of stack.
const BOUNCE_BYTES: usize = 4096;

/// Set in the length of a buffer whose pointer is that of a boxed [`Scattered`].
const SCATTERED: usize = 1 << (usize::BITS - 1);
/// The seven bits below that are 0, or one more than the number of the predefined type that all the data have. Reports
/// and checks need the type, and here it reaches them with no work on the way.
const TYPE_SHIFT: u32 = usize::BITS - 8;
const _: () = assert!(Primitive::ALL.len() < 127);

static KEEPS_DATATYPES: AtomicBool = AtomicBool::new(false);

/// Memory that a message is read from or written to. It owns none of it; its constructors say what is promised.
// Two words, so that it travels in registers: anything larger is copied through the stack at each call, and each
// copy waits for the stores before it, among them that of the previous message.
pub struct Buffer {
    pointer: *mut u8,
    length: usize,
}

/// Bytes that are no slice: they have gaps, or are on a device.
struct Scattered {
    base: *mut u8,
    /// Where in the packed stream of the elements at `base` the buffer starts.
    skip: usize,
    datatype: Datatype,
    device: Option<OnDevice>,
}

struct OnDevice {
    memory: Arc<dyn DeviceMemory>,
    /// Where in `memory` the buffer starts.
    offset: usize,
    /// While the buffer is that of a send or a receive. Its parts and clones have none.
    transfer: Option<RefCell<Box<dyn DeviceTransfer>>>,
    /// The receiver has been told where it lies.
    is_described: bool,
}

impl OnDevice {
    fn new(memory: Arc<dyn DeviceMemory>, offset: usize) -> Self {
        Self { memory, offset, transfer: None, is_described: false }
    }

    #[cold]
    #[inline(never)]
    fn begin_transfer(&mut self, length: usize) {
        self.transfer = Some(self.memory.transfer(self.offset, length).into());
    }

    #[inline(never)]
    fn read(&self, offset: usize, into: &mut [u8]) {
        match &self.transfer {
            Some(transfer) => transfer.borrow_mut().read(offset, into),
            None => self.memory.transfer(self.offset + offset, into.len()).read(0, into),
        }
    }

    #[inline(never)]
    fn write(&self, offset: usize, from: &[u8]) {
        match &self.transfer {
            Some(transfer) => transfer.borrow_mut().write(from),
            None => self.memory.transfer(self.offset + offset, from.len()).write(from),
        }
    }
}

// SAFETY: the constructors' promise holds for whichever thread uses the buffer.
unsafe impl Send for Buffer {}

impl Default for Buffer {
    #[inline(always)]
    fn default() -> Self {
        Self { pointer: ptr::dangling_mut(), length: 0 }
    }
}

impl Clone for Buffer {
    #[inline(always)]
    fn clone(&self) -> Self {
        self.part(0, self.len())
    }
}

impl Drop for Buffer {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn release(_: Box<Scattered>) {}

        if self.length & SCATTERED != 0 {
            // SAFETY: the flag says that this buffer owns such a box.
            release(unsafe { Box::from_raw(self.pointer.cast()) });
        }
    }
}

impl Scattered {
    #[inline(never)]
    fn part(&self, offset: usize, length: usize) -> Buffer {
        let device = self.device.as_ref().map(|device| OnDevice::new(device.memory.clone(), device.offset + offset));
        Self { base: self.base, skip: self.skip + offset, datatype: self.datatype.clone(), device }.buffer(length)
    }

    #[inline(never)]
    fn buffer(self, length: usize) -> Buffer {
        Buffer { pointer: Box::into_raw(Box::new(self)).cast(), length: length | SCATTERED }
    }
}

impl Buffer {
    /// The most bytes that a buffer can have, which is more than an address space holds.
    pub const MAX_LEN: usize = (1 << TYPE_SHIFT) - 1;

    /// From now on, a buffer of mixed types remembers its datatype even if it is in one piece. That costs time.
    pub fn keep_datatypes() {
        KEEPS_DATATYPES.store(true, Ordering::Relaxed);
    }

    /// Whether [`Buffer::keep_datatypes`] has been called.
    #[inline]
    pub fn keeps_datatypes() -> bool {
        KEEPS_DATATYPES.load(Ordering::Relaxed)
    }

    /// `length` bytes at `start`, which may be null if there are none.
    ///
    /// # Safety
    /// For as long as this buffer or a part of it is used, the bytes must stay valid and nothing else may write
    /// them. If it is written to, they must be writable, valid for their owner with any contents, and not be read
    /// by anything else either.
    #[inline(always)]
    pub unsafe fn bytes(start: *const u8, length: usize) -> Self {
        let pointer = if start.is_null() { ptr::dangling_mut() } else { start.cast_mut() };
        Self { pointer, length: length & Self::MAX_LEN }
    }

    /// Like [`Buffer::bytes`], for an array of one predefined type.
    ///
    /// # Safety
    /// As for [`Buffer::bytes`].
    #[inline(always)]
    pub unsafe fn array(start: *const u8, length: usize, of: Primitive) -> Self {
        // SAFETY: passed on to the caller.
        let mut buffer = unsafe { Self::bytes(start, length) };
        buffer.length |= (of as usize + 1) << TYPE_SHIFT;
        buffer
    }

    /// `count` elements of `datatype` at `base`.
    ///
    /// # Safety
    /// As for [`Buffer::bytes`], for every byte of the elements' type maps. Their size must be within [`Buffer::MAX_LEN`].
    #[inline]
    pub unsafe fn typed(base: *const u8, count: usize, datatype: &Datatype) -> Self {
        let length = count * datatype.size();
        match (datatype.contiguous_start(count).map(|start| base.wrapping_offset(start)), datatype.uniform_primitive())
        {
            // SAFETY: these are the bytes that the caller vouches for.
            (Some(start), Some(primitive)) => unsafe { Self::array(start, length, primitive) },
            // SAFETY: as above.
            (Some(start), None) if !Self::keeps_datatypes() => unsafe { Self::bytes(start, length) },
            _ if length == 0 => Self::default(),
            _ => Scattered { base: base.cast_mut(), skip: 0, datatype: datatype.clone(), device: None }.buffer(length),
        }
    }

    /// The parts of one array as one buffer, if each begins where the one before it ends.
    pub fn joined(parts: &[Self]) -> Option<Self> {
        let mut parts = parts.iter().filter(|part| !part.is_empty()).peekable();
        let pointer = parts.peek()?.pointer;
        let length = parts.try_fold(0, |length, part| {
            (part.length & SCATTERED == 0 && part.pointer == pointer.wrapping_add(length)).then(|| length + part.len())
        })?;
        Some(Self { pointer, length })
    }

    /// The same bytes, which are on a device and are reached only through `memory`. It has no [`Buffer::start`].
    #[must_use]
    pub fn on_device(&self, memory: Arc<dyn DeviceMemory>) -> Self {
        let (base, skip, datatype) = match self.scattered() {
            Some(Scattered { base, skip, datatype, .. }) => (*base, *skip, datatype.clone()),
            None => (self.pointer, 0, Datatype::primitive(self.primitive().unwrap_or(Primitive::Byte))),
        };
        Scattered { base, skip, datatype, device: Some(OnDevice::new(memory, 0)) }.buffer(self.len())
    }

    /// For a buffer [on a device](Buffer::on_device): its memory, and where in that it begins.
    pub fn device(&self) -> Option<(&dyn DeviceMemory, usize)> {
        self.as_on_device().map(|device| (&*device.memory, device.offset))
    }

    /// Whether it is [on a device](Buffer::on_device).
    #[inline(always)]
    pub fn is_on_device(&self) -> bool {
        self.as_on_device().is_some()
    }

    #[inline(always)]
    fn as_on_device(&self) -> Option<&OnDevice> {
        self.scattered()?.device.as_ref()
    }

    #[inline(always)]
    fn as_on_device_mut(&mut self) -> Option<&mut OnDevice> {
        // SAFETY: the flag says that this buffer owns such a box.
        (self.length & SCATTERED != 0).then(|| unsafe { &mut *self.pointer.cast::<Scattered>() })?.device.as_mut()
    }

    /// From now on the first `length` bytes are only read, or else only written and in their order.
    #[inline(always)]
    pub(crate) fn begin_transfer(&mut self, length: usize) {
        if let Some(device) = self.as_on_device_mut() {
            device.begin_transfer(length);
        }
    }

    /// Waits until the device has left the bytes alone.
    pub(crate) fn end_transfer(&mut self) {
        self.as_on_device_mut().map(|device| device.transfer.take());
    }

    pub(crate) fn device_transfer(&mut self) -> Option<&mut dyn DeviceTransfer> {
        Some(&mut **self.as_on_device_mut()?.transfer.as_mut()?.get_mut())
    }

    pub(crate) fn mark_described(&mut self) {
        self.as_on_device_mut().into_iter().for_each(|device| device.is_described = true);
    }

    #[inline(always)]
    pub(crate) fn is_described(&self) -> bool {
        self.as_on_device().is_some_and(|device| device.is_described)
    }

    /// The number of packed bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length & Self::MAX_LEN
    }

    /// The type of a buffer that is in one piece, if it is known.
    pub fn primitive(&self) -> Option<Primitive> {
        Primitive::ALL.get((self.length >> TYPE_SHIFT).checked_sub(1)?).copied()
    }

    /// For a buffer with no [`Buffer::start`]: the address and type of its elements, and where in their packed stream
    /// it begins.
    pub fn elements(&self) -> Option<(usize, &Datatype, usize)> {
        self.scattered().map(|Scattered { base, skip, datatype, .. }| (base.addr(), datatype, *skip))
    }

    /// Whether it has no bytes.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The first byte, if all lie in one piece of the host's memory.
    #[inline(always)]
    pub fn start(&self) -> Option<*mut u8> {
        (self.length & SCATTERED == 0).then_some(self.pointer)
    }

    /// The same, on the host or on a device.
    #[inline(always)]
    pub fn address(&self) -> Option<usize> {
        let Some(Scattered { base, skip, datatype, device }) = self.scattered() else {
            return Some(self.pointer.addr());
        };
        let start = device.as_ref().and_then(|_| datatype.contiguous_start(2))?;
        Some(base.addr().wrapping_add_signed(start).wrapping_add(*skip))
    }

    #[inline(always)]
    fn scattered(&self) -> Option<&Scattered> {
        // SAFETY: the flag says that this buffer owns such a box.
        (self.length & SCATTERED != 0).then(|| unsafe { &*self.pointer.cast() })
    }

    #[inline(always)]
    fn check(&self, offset: usize, length: usize) {
        assert!(offset <= self.len() && length <= self.len() - offset, "access outside a message buffer");
    }

    /// `length` of the packed bytes, from `offset`. Panics if they are not all there, as the next three do.
    #[inline(always)]
    pub fn part(&self, offset: usize, length: usize) -> Self {
        self.check(offset, length);
        match self.scattered() {
            None => Self { pointer: self.pointer.wrapping_add(offset), length: length | self.length & !Self::MAX_LEN },
            Some(scattered) => scattered.part(offset, length),
        }
    }

    /// Packs the bytes from `offset` on until `into` is full.
    #[inline(always)]
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        self.check(offset, into.len());
        match self.scattered() {
            // SAFETY: the range is inside the bytes promised to the constructor.
            None => unsafe { rankwire_transport::copy(self.pointer.add(offset), into.as_mut_ptr(), into.len()) },
            Some(Scattered { device: Some(device), .. }) => device.read(offset, into),
            // SAFETY: as above.
            Some(Scattered { base, skip, datatype, .. }) => unsafe { datatype.pack(*base, skip + offset, into) },
        }
    }

    /// Unpacks `from` to the bytes from `offset` on.
    #[inline(always)]
    pub fn write(&self, offset: usize, from: &[u8]) {
        self.check(offset, from.len());
        match self.scattered() {
            // SAFETY: the range is inside the bytes promised to the constructor.
            None => unsafe { rankwire_transport::copy(from.as_ptr(), self.pointer.add(offset), from.len()) },
            Some(Scattered { device: Some(device), .. }) => device.write(offset, from),
            // SAFETY: as above.
            Some(Scattered { base, skip, datatype, .. }) => unsafe { datatype.unpack(*base, skip + offset, from) },
        }
    }

    /// Like [`Buffer::write`], for bytes that would not stay in the caches anyway.
    pub(crate) fn write_past_caches(&mut self, offset: usize, from: &[u8]) {
        match self.as_mut_slice() {
            Some(bytes) => rankwire_transport::stream(from, &mut bytes[offset..][..from.len()]),
            None => self.write(offset, from),
        }
    }

    /// `length` bytes from `offset`, as a transport takes them.
    #[inline(always)]
    pub fn source(&self, offset: usize, length: usize) -> impl Source {
        self.check(offset, length);
        Reader { buffer: self, position: offset, end: offset + length }
    }

    /// All the bytes, packed.
    pub fn to_vec(&self) -> Vec<u8> {
        if let Some(bytes) = self.as_slice() {
            return bytes.to_vec();
        }
        let mut packed = vec![0; self.len()];
        self.read(0, &mut packed);
        packed
    }

    /// Copies all of `from` to the start of this buffer. Two contiguous buffers may overlap.
    #[inline]
    pub fn copy_from(&self, from: &Self) {
        self.check(0, from.len());
        match (from.as_slice(), self.start()) {
            (Some(_), Some(start)) if start.addr().abs_diff(from.pointer.addr()) < from.len() => {
                // SAFETY: both ranges are inside the bytes promised to the constructors.
                unsafe { ptr::copy(from.pointer, start, from.len()) }
            }
            (Some(bytes), _) => self.write(0, bytes),
            // SAFETY: as above, and a buffer that is written is not otherwise in use.
            (None, Some(start)) => from.read(0, unsafe { slice::from_raw_parts_mut(start, from.len()) }),
            (None, None) => self.bounce_from(from),
        }
    }

    #[inline(never)]
    fn bounce_from(&self, from: &Self) {
        match (self.device(), from.device()) {
            (Some((memory, offset)), Some(source)) => return memory.copy(offset, source, from.len()),
            // Each copy to or from a device takes microseconds, however short it is.
            (Some(_), None) | (None, Some(_)) => return self.write(0, &from.to_vec()),
            (None, None) => {}
        }
        let mut bounce = [0; BOUNCE_BYTES];
        for offset in (0..from.len()).step_by(BOUNCE_BYTES) {
            let piece = &mut bounce[..BOUNCE_BYTES.min(from.len() - offset)];
            from.read(offset, piece);
            self.write(offset, piece);
        }
    }

    /// The bytes, if all lie in one piece of the host's memory.
    #[inline(always)]
    pub fn as_slice(&self) -> Option<&[u8]> {
        // SAFETY: these are the bytes promised to the constructor.
        self.start().map(|start| unsafe { slice::from_raw_parts(start, self.len()) })
    }

    #[inline(always)]
    pub(crate) fn as_mut_slice(&mut self) -> Option<&mut [u8]> {
        // SAFETY: these are the bytes promised to the constructor, and only a receive asks for them.
        self.start().map(|start| unsafe { slice::from_raw_parts_mut(start, self.len()) })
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

    fn lasting(&self) -> Option<Lasting> {
        // SAFETY: a send whose frame is partly out ends only with its peer, which is then abandoned, or by a pull, which
        // a transport with remote memory does not allow.
        self.contiguous().map(|bytes| unsafe { Lasting::new(ptr::from_ref(bytes).cast_mut()) })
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
