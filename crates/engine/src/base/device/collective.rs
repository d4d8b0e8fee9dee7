//! How a rank runs its schedule on operands in a GPU's memory. Each rank decides alone, as the schedule stays the same.

use rankwire_collective::{self as schedule, Schedule, Step};
use rankwire_cuda::{self as cuda, Memory, Pinned};
use rankwire_protocol::Limits;

use super::memory::gpu_memory;
use super::{on_gpu, or_abort};
use crate::base::{Blocks, Buffer, Operands, Reduction};

/// More than this is not worth pinning for one run.
const LONGEST_STAGED: usize = 64 << 20;
/// Each block's copy starts on a cache line, which suits every type.
const BLOCK_ALIGNMENT: usize = 64;

/// What a run needs beside its workspace.
pub(crate) enum OnGpu {
    /// It runs on copies in the host's memory.
    Staged(Box<Staged>),
    /// It runs on the GPU, with this for its scratch.
    InPlace(Buffer),
}

pub(crate) struct Staged {
    pub operands: Operands,
    /// The copies that bring the results back.
    results: Vec<(Memory, Memory)>,
    _copies: Pinned,
}

fn blocks(operands: &Operands) -> impl Iterator<Item = &Buffer> {
    operands.send.iter().chain(operands.receive.iter())
}

fn can_reduce(operands: &Operands) -> bool {
    operands.reduction.as_ref().map(Reduction::kernel).is_none_or(|kernel| kernel.is_some_and(cuda::can_reduce))
}

fn passes_through_host(step: &Step) -> bool {
    match step {
        Step::Send { from: span, .. }
        | Step::Receive { into: span, .. }
        | Step::ReceiveReduce { into: span, .. }
        | Step::Copy { from: span, .. } => span.len <= Limits::DEVICE_EAGER,
        _ => true,
    }
}

/// Whether a GPU has all of a rank's operands, and can do their operation.
pub(crate) fn suits_gpu(operands: &Operands) -> bool {
    blocks(operands).all(|block| block.is_empty() || block.is_on_device()) && can_reduce(operands)
}

/// The buffer of memory that is the library's own.
#[allow(unsafe_code)]
fn buffer_of(memory: &Memory) -> Buffer {
    // SAFETY: the run keeps the memory, and only it uses that.
    unsafe { Buffer::bytes(memory.start().unwrap_or_default(), memory.len()) }
}

impl OnGpu {
    /// With `None` the run goes on as on the host, and each step copies what it needs.
    #[cold]
    pub fn prepare(schedule: &Schedule, operands: &Operands) -> Option<Box<Self>> {
        let first = blocks(operands).find_map(gpu_memory)?;
        let lengths = || blocks(operands).filter(|block| block.is_on_device()).map(Buffer::len);
        // If all its data would pass through the host anyway, one copy there and one back beat a copy for each step.
        let is_staged = schedule.steps().iter().all(passes_through_host) && lengths().sum::<usize>() <= LONGEST_STAGED;
        let prepared = if is_staged || !can_reduce(operands) {
            let copies = first.pinned(lengths().map(|length| length.next_multiple_of(BLOCK_ALIGNMENT)).sum()).ok()?;
            Self::Staged(Box::new(Staged::new(schedule, operands, copies)))
        } else if schedule.scratch_bytes() > 0 {
            let scratch = first.scratch(schedule.scratch_bytes()).ok()?;
            Self::InPlace(on_gpu(&buffer_of(&scratch), scratch.into()))
        } else {
            return None;
        };
        Some(Box::new(prepared))
    }

    /// For a run that is over.
    #[cold]
    pub fn finish(&self) {
        if let Self::Staged(staged) = self {
            copy_all(&staged.results);
        }
    }
}

fn copy_all(copies: &[(Memory, Memory)]) {
    if let Some((first, _)) = copies.first() {
        or_abort(first.copy_all(copies.iter().map(|(from, into)| (from, into))));
    }
}

impl Staged {
    fn new(schedule: &Schedule, operands: &Operands, copies: Pinned) -> Self {
        let (mut inputs, mut results, mut used) = (Vec::new(), Vec::new(), 0);
        let mut stage = |side: schedule::Buffer, blocks: &Blocks| {
            let (uses, mut staged) = (schedule.uses(side), blocks.clone());
            for (block, usage) in staged.as_mut_slice().iter_mut().zip(uses) {
                let Some(memory) = gpu_memory(block) else { continue };
                let copy = copies.memory().part(used, memory.len());
                used += memory.len().next_multiple_of(BLOCK_ALIGNMENT);
                inputs.extend(usage.is_input.then(|| (memory.clone(), copy.clone())));
                let written = usage.written.into_iter().filter(|range| range.end <= memory.len());
                results.extend(written.map(|it| (copy.part(it.start, it.len()), memory.part(it.start, it.len()))));
                *block = buffer_of(&copy);
            }
            staged
        };
        let (send, receive) =
            (stage(schedule::Buffer::Send, &operands.send), stage(schedule::Buffer::Receive, &operands.receive));
        copy_all(&inputs);
        Self { operands: Operands { send, receive, reduction: operands.reduction.clone() }, results, _copies: copies }
    }
}
