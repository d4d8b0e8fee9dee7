//! Messages whose parts leave, and can be used, one by one.

use std::ops::{Deref, DerefMut};
use std::{ptr, slice};

use rankwire_engine::{self as engine, Access, CommId, Party, RequestId, Tag};

use crate::data::buffer::{Raw, raw};
use crate::data::types::{require_any_bytes, require_known_layout};
use crate::error::refuse;
use crate::message::address::destination;
use crate::runtime::lifecycle::Permit;
use crate::{Comm, Data, Receivable, Request, Result, Status};

type Prepare = fn(&mut engine::Access, CommId, Party, Tag, usize, Raw) -> engine::Result<RequestId>;

/// A vector in equal partitions, and the request that moves it.
#[derive(Debug)]
struct Partitioned<'m, T> {
    request: Request<'m, Vec<T>>,
    /// The only way to the items while the request lives.
    start: *mut T,
    partitions: usize,
    /// The items of one partition.
    length: usize,
}

impl<'m, T: Data> Partitioned<'m, T> {
    fn new(
        comm: &Comm<'m>,
        mut items: Vec<T>,
        partitions: usize,
        peer: Party,
        tag: u32,
        prepare: Prepare,
    ) -> Result<Self> {
        if partitions == 0 || !items.len().is_multiple_of(partitions) {
            refuse!(Count, "{} items cannot be cut into {partitions} equal partitions", items.len());
        }
        let (start, length) = (items.as_mut_ptr(), items.len() / partitions);
        // SAFETY: the request keeps the vector, and a partition is lent only while the engine leaves it alone.
        let memory = unsafe { raw(start, items.len()) };
        let id = prepare(&mut comm.engine()?, comm.id, peer, Tag(tag), partitions, memory)?;
        Ok(Self { request: Request::holding(comm.permit, id, items), start, partitions, length })
    }

    fn engine(&self) -> Result<Access> {
        self.request.permit.engine()
    }

    fn start(&self) -> Result<()> {
        Ok(self.engine()?.start(self.request.id)?)
    }

    fn wait(&self) -> Result<Status> {
        Ok(Status(self.engine()?.wait(self.request.id)?.into_result()?))
    }
}

/// A persistent send whose partitions leave as each is ready.
///
/// ```
/// rankwire::run(|world| {
///     let me = world.rank();
///     let mut send = world.prepare_partitioned_send(vec![0usize; 4], 2, me, 0)?;
///     let mut receive = world.prepare_partitioned_receive(vec![0usize; 4], 1, me, 0)?;
///     receive.start()?;
///     send.start()?;
///     for mut partition in send.partitions() {
///         let index = partition.index();
///         partition.fill(index);
///         partition.ready()?;
///     }
///     send.wait()?;
///     assert_eq!(receive.wait()?, [0, 0, 1, 1]);
///     Ok(())
/// });
/// ```
#[derive(Debug)]
pub struct PartitionedSend<'m, T> {
    partitioned: Partitioned<'m, T>,
    /// Which partitions the engine has.
    ready: Vec<bool>,
    active: bool,
}

impl<T: Data> PartitionedSend<'_, T> {
    /// Begins a round, in which every partition must be marked [ready](Partition::ready).
    pub fn start(&mut self) -> Result<()> {
        self.partitioned.start()?;
        self.active = true;
        Ok(())
    }

    /// The partitions that have not been marked ready in this round. Each can be [shared](crate::Shared) with a
    /// thread of its own.
    pub fn partitions(&mut self) -> impl Iterator<Item = Partition<'_, T>> {
        let Partitioned { request: Request { permit, id, .. }, start, length, .. } = self.partitioned;
        self.ready.iter_mut().enumerate().filter(|(_, ready)| !**ready).map(move |(index, ready)| {
            let items = ptr::slice_from_raw_parts_mut(start.wrapping_add(index * length), length);
            Partition { permit, request: id, index, items, ready }
        })
    }

    /// Waits for the round to end. It is an error, after which the round goes on, if a partition is not ready.
    pub fn wait(&mut self) -> Result<()> {
        if let Some(index) = self.ready.iter().position(|&ready| self.active && !ready) {
            refuse!(Request, "partition {index} has not been marked ready, so the send cannot complete");
        }
        let ended = self.partitioned.wait();
        self.ready.fill(false);
        self.active = false;
        ended.map(drop)
    }

    /// See [`Request::test`].
    pub fn test(&self) -> Result<bool> {
        self.partitioned.request.test()
    }
}

/// One partition of a [`PartitionedSend`], to be filled as a slice.
#[derive(Debug)]
pub struct Partition<'a, T> {
    permit: Permit<'a>,
    request: RequestId,
    index: usize,
    items: *mut [T],
    ready: &'a mut bool,
}

impl<T> Partition<'_, T> {
    /// Which partition it is.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Lets it leave. The send must have been started.
    pub fn ready(self) -> Result<()> {
        self.permit.engine()?.mark_ready(self.request, self.index)?;
        *self.ready = true;
        Ok(())
    }
}

impl<T> Deref for Partition<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the items are this partition's alone until `ready` consumes it.
        unsafe { &*self.items }
    }
}

impl<T> DerefMut for Partition<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.items }
    }
}

/// A persistent receive whose partitions can be read as each arrives. See [`PartitionedSend`].
#[derive(Debug)]
pub struct PartitionedReceive<'m, T>(Partitioned<'m, T>);

impl<T: Receivable> PartitionedReceive<'_, T> {
    /// Begins a round.
    pub fn start(&mut self) -> Result<()> {
        self.0.start()
    }

    /// Makes progress, and gives a partition if it has arrived. Between rounds, all have.
    pub fn arrived(&self, partition: usize) -> Result<Option<&[T]>> {
        let (Partitioned { request, start, length, .. }, mut engine) = (&self.0, self.0.engine()?);
        let arrived = engine.test_partition(request.id, partition)?;
        // SAFETY: the engine has checked the index, and does not write the partition again until `start`.
        Ok(arrived.then(|| unsafe { slice::from_raw_parts(start.add(partition * length), *length) }))
    }

    /// Waits for the round to end, and gives all items.
    pub fn wait(&mut self) -> Result<&[T]> {
        self.0.wait()?;
        // SAFETY: this is the whole vector, which the engine does not write again until `start`.
        Ok(unsafe { slice::from_raw_parts(self.0.start, self.0.partitions * self.0.length) })
    }

    /// See [`Request::test`].
    pub fn test(&self) -> Result<bool> {
        self.0.request.test()
    }
}

impl<'m> Comm<'m> {
    /// Sets up a send of `items` in equal `partitions`. Only a partitioned receive matches it.
    pub fn prepare_partitioned_send<T: Data>(
        &self,
        items: Vec<T>,
        partitions: usize,
        to: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<PartitionedSend<'m, T>> {
        require_known_layout::<T>();
        let prepare = engine::Access::prepare_partitioned_send;
        let partitioned = Partitioned::new(self, items, partitions, destination(to.into())?, tag, prepare)?;
        Ok(PartitionedSend { partitioned, ready: vec![false; partitions], active: false })
    }

    /// Sets up a receive into `items`, which must be as many as the sender's, in equal `partitions`, which need not.
    pub fn prepare_partitioned_receive<T: Receivable>(
        &self,
        items: Vec<T>,
        partitions: usize,
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<PartitionedReceive<'m, T>> {
        require_any_bytes::<T>();
        let prepare = engine::Access::prepare_partitioned_receive;
        Partitioned::new(self, items, partitions, destination(from.into())?, tag, prepare).map(PartitionedReceive)
    }
}
