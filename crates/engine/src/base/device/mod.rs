//! Buffers in a GPU's memory.
//!
//! A binding passes each of the program's buffers through [`locate`]. One on a GPU then has no [`Buffer::start`], so every
//! shortcut passes it by, and it is read and written only through `memory.rs`.

pub(crate) mod collective;
mod memory;

use std::sync::Arc;

use rankwire_cuda::{self as cuda, Destination, Memory};
use rankwire_datatype::Kernel;

use crate::base::{Buffer, Error, ErrorClass, Result, abort};
use memory::{GpuMemory, gpu_memory};

/// Whether buffers may be on NVIDIA's GPUs: this host has their driver.
pub fn is_supported() -> bool {
    cuda::is_installed()
}

/// Whether the program has loaded the CUDA driver by now. If not, all its buffers are on the host.
#[inline(always)]
pub fn is_in_use() -> bool {
    cuda::may_be_loaded() && cuda::is_loaded()
}

/// Whether the byte at `address` is on a GPU, or is managed memory.
pub fn holds(address: *const u8) -> bool {
    is_in_use() && Memory::is_at(address)
}

/// A buffer that was made from an address of the program's, in the form that reaches its memory wherever that is.
#[inline]
pub fn locate(buffer: Buffer) -> Result<Buffer> {
    if is_in_use() { locate_anywhere(buffer) } else { Ok(buffer) }
}

#[inline(never)]
#[allow(unsafe_code)]
fn locate_anywhere(buffer: Buffer) -> Result<Buffer> {
    // SAFETY: the memory lives no longer than the buffer's parts, and is used as they are.
    let found = unsafe {
        match (buffer.start(), buffer.elements()) {
            (Some(start), _) => Memory::find(start, buffer.len()),
            (_, Some((base, datatype, skip))) => {
                let count = (skip + buffer.len()).div_ceil(datatype.size());
                let found = Memory::find_elements(std::ptr::without_provenance(base), count, datatype);
                found.map(|found| found.map(|all| all.part(skip, buffer.len())))
            }
            (None, None) => None,
        }
    };
    let found = found.transpose().map_err(|cause| Error::new(ErrorClass::Buffer, cause))?;
    Ok(found.map(|memory| on_gpu(&buffer, memory.into())).unwrap_or(buffer))
}

/// For a buffer that was located at an earlier call, as that of a persistent request was.
#[inline(always)]
pub(crate) fn await_copies(buffer: &Buffer) {
    if buffer.is_on_device() {
        gpu_memory(buffer).into_iter().for_each(|memory| or_abort(memory.await_copies()));
    }
}

fn on_gpu(buffer: &Buffer, destination: Destination) -> Buffer {
    buffer.on_device(Arc::new(GpuMemory(destination)))
}

/// Like a fault in the host's memory, a GPU's failure in the middle of a copy ends the job.
fn or_abort<T>(outcome: cuda::Result<T>) -> T {
    outcome.unwrap_or_else(|cause| abort(1, &format!("a buffer on a GPU cannot be reached: {cause}")))
}

/// A buffer to receive into, which stores `incoming op operand` or the reverse in `into`, if a GPU can do that.
pub(crate) fn reducing(kernel: Kernel, operand: &Buffer, into: &Buffer, incoming_first: bool) -> Option<Buffer> {
    let (operand, memory) = gpu_memory(operand).zip(gpu_memory(into)).filter(|_| cuda::can_reduce(kernel))?;
    Some(on_gpu(into, Destination::reducing(memory, kernel, operand, incoming_first)))
}

/// Stores `left op right` in `into` on a GPU, and says whether it could.
pub(crate) fn reduce(kernel: Kernel, left: &Buffer, right: &Buffer, into: &Buffer) -> bool {
    let (incoming, reducing) = match left.is_on_device() {
        true => (right, reducing(kernel, left, into, false)),
        false => (left, reducing(kernel, right, into, true)),
    };
    reducing.map(|reducing| reducing.copy_from(incoming)).is_some()
}
