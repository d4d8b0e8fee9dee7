//! The process's one datagram queue pair.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use rankwire_transport::LinkError;

use crate::address::Address;
use crate::datagram::{Network, RECEIVE_BUFFERS};
use crate::layer::{
    Access, AddressHandle, Buffer, Completion, CompletionChannel, CompletionQueue, Data, Device, GRH_BYTES,
    ProtectionDomain, QueuePair, Queues, ReadyToSend, Signal, Ud,
};
use crate::{Path, Selection};

/// A datagram completes as soon as it has left, so few are needed.
const SEND_BUFFERS: usize = 64;

pub(super) struct Datagrams {
    pair: QueuePair<Ud, ReadyToSend>,
    queues: Queues,
    pub(super) channel: CompletionChannel,
    /// The ranks of a host mostly share one.
    routes: HashMap<Path, AddressHandle>,
    domain: ProtectionDomain,
    selection: Selection,
    incoming: Buffer,
    outgoing: Buffer,
    buffer_bytes: usize,
    free: Vec<usize>,
    arrived: Vec<Completion>,
    copy: Vec<u8>,
    /// How many have been sent and received.
    pub(super) count: u64,
}

fn buffer_range(index: usize, bytes: usize) -> Range<usize> {
    index * bytes..(index + 1) * bytes
}

impl Datagrams {
    pub(super) fn new(
        device: &Device,
        domain: &ProtectionDomain,
        selection: &Selection,
        key: u32,
    ) -> Result<Self, LinkError> {
        let channel = CompletionChannel::new(device)?;
        let received = CompletionQueue::new(device, RECEIVE_BUFFERS as u16, Some(&channel))?;
        let mut queues = Queues::new(&received, RECEIVE_BUFFERS as u32);
        queues.sent = CompletionQueue::new(device, SEND_BUFFERS as u16, None)?;
        // It holds any datagram: one that was too long would break the queue pair, and a stranger can send that.
        let buffer_bytes = GRH_BYTES + selection.port.active_mtu.unwrap_or(selection.mtu).bytes();
        let access = Access::LOCAL_WRITE | Access::RELAXED_ORDERING;
        let incoming = Buffer::new(domain, (RECEIVE_BUFFERS * buffer_bytes) as u32, access)?;
        let outgoing = Buffer::new(domain, (SEND_BUFFERS * buffer_bytes) as u32, access)?;
        let pair = QueuePair::<Ud, _>::new(domain, queues.clone())?.init(selection, key)?;
        (0..RECEIVE_BUFFERS)
            .try_for_each(|index| pair.receive(index as u64, incoming.slice(buffer_range(index, buffer_bytes))))?;
        Ok(Self {
            pair: pair.listen()?.start()?,
            queues,
            channel,
            routes: HashMap::new(),
            domain: domain.clone(),
            selection: selection.clone(),
            incoming,
            outgoing,
            buffer_bytes,
            free: (0..SEND_BUFFERS).collect(),
            arrived: Vec::new(),
            copy: vec![0; buffer_bytes],
            count: 0,
        })
    }

    pub(super) fn number(&self) -> u32 {
        self.pair.number()
    }

    /// Has the next datagram wake the channel.
    pub(super) fn arm(&self) -> Result<(), LinkError> {
        self.queues.received.arm()
    }

    /// Shows `take` the datagrams that have come, and says how many.
    pub(super) fn receive(&mut self, mut take: impl FnMut(&[u8])) -> Result<usize, LinkError> {
        while self.queues.received.poll(&mut self.arrived)? > 0 {}
        let count = self.arrived.len();
        self.count += count as u64;
        for Completion { id, outcome, .. } in self.arrived.drain(..) {
            let length = outcome.map_err(|why| LinkError(format!("cannot receive datagrams: {why}")))?;
            let buffer = buffer_range(id as usize, self.buffer_bytes);
            let datagram = &mut self.copy[..length.saturating_sub(GRH_BYTES)];
            self.incoming.read(buffer.start + GRH_BYTES, datagram);
            self.pair.receive(id, self.incoming.slice(buffer))?;
            take(datagram);
        }
        Ok(count)
    }
}

impl Network for Datagrams {
    fn send(&mut self, to: &Address, path: &Path, [head, rest]: [&[u8]; 2]) -> Result<bool, LinkError> {
        let route = match self.routes.entry(*path) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(AddressHandle::new(&self.domain, &self.selection, path)?),
        };
        if self.free.is_empty() {
            let mut sent = Vec::new();
            self.queues.sent.poll(&mut sent)?;
            self.free.extend(sent.iter().map(|completion| completion.id as usize));
        }
        let Some(index) = self.free.pop() else { return Ok(false) };
        let start = index * self.buffer_bytes;
        self.outgoing.write(start, head);
        self.outgoing.write(start + head.len(), rest);
        self.count += 1;
        let data = Data::Registered(self.outgoing.slice(start..start + head.len() + rest.len()));
        let posted =
            self.pair.send_to(Signal::Always(index as u64), data, route, to.queue_pair.get(), to.queue_key.get());
        posted.map(|()| true).inspect_err(|_| self.free.push(index))
    }
}
