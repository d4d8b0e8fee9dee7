//! One call of a collective: who makes it, how its arguments become buffers, and the three ways to carry it out.

use crate::abi::*;
use crate::argument::slice;
use crate::calls::{communicator, datatype, request};
use crate::failure::{Failure, Result, fail};
use rankwire_engine::{Access, Blocks, Buffer, Collective, CommId, Neighbors, Operands, Reduction, Root};
use std::sync::Arc;

/// What the engine needs to know of a collective.
pub(super) type Description = (Collective, Operands);

pub(super) struct Call {
    engine: Access,
    comm: CommId,
    pub rank: usize,
    /// Of the local group.
    pub size: usize,
    /// How many ranks this one exchanges blocks with: the remote group, if there is one.
    pub peers: usize,
    pub is_inter: bool,
}

/// What a rank does in a rooted collective. The root of an intracommunicator is a member too.
pub(super) struct Role {
    pub root: Root,
    pub is_root: bool,
    pub is_member: bool,
}

/// The send or the receive side. The default is a side that this rank does not use.
#[derive(Default)]
pub(super) struct Side<Sizes> {
    pub blocks: Blocks,
    /// The bytes in a block, or in each.
    pub sizes: Sizes,
}

#[inline(always)]
pub(super) fn is_in_place(buffer: *const c_void) -> bool {
    buffer.addr() == IN_PLACE
}

/// Reads a side only where the standard gives its arguments a meaning.
#[inline(always)]
pub(super) fn only_if<T: Default>(is_used: bool, read: impl FnOnce() -> Result<T>) -> Result<T> {
    if is_used { read() } else { Ok(T::default()) }
}

/// Scattered buffers never count as overlapping, since they may interleave.
#[inline(always)]
fn overlap(one: &Buffer, other: &Buffer) -> bool {
    let (Some(first), Some(second)) = (one.address(), other.address()) else { return false };
    first.max(second) < first.wrapping_add(one.len()).min(second.wrapping_add(other.len()))
}

#[cold]
pub(super) fn aliased() -> Failure {
    Failure::new(ERR_BUFFER, "the send and receive buffers overlap: use separate memory, or MPI_IN_PLACE")
}

/// Joins the two sides, unless they overlap. Two lists are compared only block by block, which takes linear time.
#[inline(always)]
pub(super) fn operands(send: Blocks, receive: Blocks, reduction: Option<Reduction>) -> Result<Operands> {
    let is_aliased = match (&send, &receive) {
        (Blocks::One(one), Blocks::One(other)) => overlap(one, other),
        (Blocks::One(one), Blocks::Many(many)) | (Blocks::Many(many), Blocks::One(one)) => {
            many.iter().any(|other| overlap(one, other))
        }
        (Blocks::Many(many), Blocks::Many(others)) => many.iter().zip(others).any(|(one, other)| overlap(one, other)),
    };
    if is_aliased { Err(aliased()) } else { Ok(Operands { send, receive, reduction }) }
}

impl Side<Vec<usize>> {
    fn of(blocks: impl Iterator<Item = Result<Buffer>>) -> Result<Self> {
        let blocks = blocks.collect::<Result<Vec<_>>>()?;
        Ok(Self { sizes: blocks.iter().map(Buffer::len).collect(), blocks: Blocks::Many(blocks) })
    }
}

impl Call {
    /// # Safety
    /// The pointers given to the methods are the program's, for memory that it lends as the standard says. This
    /// thread does not hold the engine.
    #[inline(always)]
    pub(super) unsafe fn on(comm: CommHandle) -> Result<Self> {
        let (comm, engine) = (communicator::id(comm)?, request::engine()?);
        let (rank, size, remote) = (engine.rank(comm)?.0 as usize, engine.size(comm)?, engine.remote_size(comm)?);
        let peers = remote.unwrap_or(size) as usize;
        Ok(Self { engine, comm, rank, size: size as usize, peers, is_inter: remote.is_some() })
    }

    #[inline(always)]
    pub(super) fn run(mut self, (collective, operands): Description) -> Result {
        Ok(self.engine.collective(self.comm, &collective, operands)?)
    }

    pub(super) fn start(mut self, (collective, operands): Description, made: &Cell<RequestHandle>) -> Result {
        made.set(request::handle(self.engine.start_collective(self.comm, &collective, operands)?));
        Ok(())
    }

    pub(super) fn prepare(mut self, (collective, operands): Description, made: &Cell<RequestHandle>) -> Result {
        made.set(request::handle(self.engine.prepare_collective(self.comm, &collective, operands)?));
        Ok(())
    }

    /// The engine refuses a root that does not exist.
    #[inline(always)]
    pub(super) fn role(&self, root: c_int) -> Role {
        match root {
            ROOT => Role { root: Root::Here, is_root: self.is_inter, is_member: false },
            PROC_NULL => Role { root: Root::Bystander, is_root: false, is_member: false },
            _ => {
                let is_root = !self.is_inter && root as usize == self.rank;
                Role { root: Root::Rank(root.cast_unsigned()), is_root, is_member: true }
            }
        }
    }

    pub(super) fn neighbors(&self) -> Result<Arc<Neighbors>> {
        Ok(self.engine.neighbors(self.comm)?)
    }

    pub(super) fn array<T>(&self, pointer: *const T, length: usize, name: &'static str) -> Result<&[T]> {
        // SAFETY: the promise to `on`.
        unsafe { slice(pointer, length, name) }
    }

    #[inline(always)]
    pub(super) fn buffer(&self, base: *const c_void, count: i64, datatype: DatatypeHandle) -> Result<Buffer> {
        // SAFETY: the promise to `on`.
        unsafe { datatype::buffer(base, count, datatype) }
    }

    /// A side of one block.
    #[inline(always)]
    pub(super) fn single(&self, base: *const c_void, count: i64, datatype: DatatypeHandle) -> Result<Side<usize>> {
        self.buffer(base, count, datatype).map(|buffer| Side { sizes: buffer.len(), blocks: Blocks::One(buffer) })
    }

    /// A side of `times` equal blocks, as one stream.
    #[inline(always)]
    pub(super) fn repeated(
        &self,
        times: usize,
        base: *const c_void,
        count: i64,
        datatype: DatatypeHandle,
    ) -> Result<Side<usize>> {
        let sizes = self.buffer(base, count, datatype)?.len();
        let Some(total) = count.checked_mul(times as i64) else {
            fail!(ERR_COUNT, "{times} blocks of {count} elements exceed the address space")
        };
        Ok(Side { sizes, blocks: Blocks::One(self.buffer(base, total, datatype)?) })
    }

    /// A side of `times` equal blocks, each a buffer of its own.
    pub(super) fn divided(
        &self,
        times: usize,
        base: *const c_void,
        count: i64,
        datatype: DatatypeHandle,
    ) -> Result<Side<usize>> {
        let Side { sizes, blocks } = only_if(times > 0, || self.repeated(times, base, count, datatype))?;
        let Blocks::One(whole) = &blocks else { return Ok(Side { sizes, blocks }) };
        Ok(Side { sizes, blocks: Blocks::Many((0..times).map(|index| whole.part(index * sizes, sizes)).collect()) })
    }

    /// A side of a v form: its displacements count extents.
    pub(super) fn varying(
        &self,
        length: usize,
        base: *const c_void,
        counts: *const impl Width,
        displacements: *const impl Width,
        datatype: DatatypeHandle,
    ) -> Result<Side<Vec<usize>>> {
        let counts = self.array(counts, length, "the array of counts")?;
        let displacements = self.array(displacements, length, "the array of displacements")?;
        Side::of(counts.iter().zip(displacements).map(|(&count, &displacement)| {
            let (count, displacement): (i64, i64) = (count.into(), displacement.into());
            only_if(count != 0, || {
                // SAFETY: the reference is not kept.
                let extent = unsafe { datatype::elements(base, count, datatype) }?.0.extent();
                let Some(offset) = (displacement as isize).checked_mul(extent) else {
                    fail!(ERR_ARG, "a displacement of {displacement} times {extent} bytes exceeds the address space")
                };
                self.buffer(base.wrapping_byte_offset(offset), count, datatype)
            })
        }))
    }

    /// A side of a w form: its displacements count bytes, and so are addresses if `base` is `MPI_BOTTOM`.
    pub(super) fn mixed(
        &self,
        length: usize,
        base: *const c_void,
        counts: *const impl Width,
        displacements: *const impl Width,
        datatypes: *const DatatypeHandle,
    ) -> Result<Side<Vec<usize>>> {
        let counts = self.array(counts, length, "the array of counts")?;
        let displacements = self.array(displacements, length, "the array of displacements")?;
        let datatypes = self.array(datatypes, length, "the array of datatypes")?;
        Side::of(counts.iter().zip(displacements).zip(datatypes).map(|((&count, &displacement), &datatype)| {
            let (count, displacement): (i64, i64) = (count.into(), displacement.into());
            let start = if is_in_place(base) { base } else { base.wrapping_byte_offset(displacement as isize) };
            only_if(count != 0, || self.buffer(start, count, datatype))
        }))
    }
}
