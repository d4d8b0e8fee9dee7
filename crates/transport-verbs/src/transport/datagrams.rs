//! The datagram queue pair that greetings travel on.

use std::ops::Range;

use rankwire_transport::LinkError;

use crate::Selection;
use crate::address::Address;
use crate::layer::{
    Access, AddressHandle, Buffer, CompletionChannel, CompletionQueue, Data, Device, GRH_BYTES, ProtectionDomain,
    QueuePair, Queues, ReadyToSend, Signal, Ud,
};
use crate::wire::DATAGRAM_BYTES;

/// Slots in each direction. A greeting that finds none is lost, and sent again later.
const SLOTS: usize = 128;

/// Holds any datagram: one that was too long would break the queue pair, and a stranger can send that.
fn slot_bytes(selection: &Selection) -> usize {
    GRH_BYTES + selection.port.active_mtu.unwrap_or(selection.mtu).bytes()
}

pub(super) struct Datagrams {
    pair: QueuePair<Ud, ReadyToSend>,
    queues: Queues,
    pub(super) channel: CompletionChannel,
    incoming: Buffer,
    slot_bytes: usize,
    outgoing: Buffer,
    free: Vec<usize>,
}

fn slot(index: usize, bytes: usize) -> Range<usize> {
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
        let mut queues = Queues::new(&CompletionQueue::new(device, SLOTS as u16, Some(&channel))?, SLOTS as u32);
        queues.sent = CompletionQueue::new(device, SLOTS as u16, None)?;
        let slot_bytes = slot_bytes(selection);
        let incoming = Buffer::new(domain, (SLOTS * slot_bytes) as u32, Access::LOCAL_WRITE)?;
        let outgoing = Buffer::new(domain, (SLOTS * DATAGRAM_BYTES) as u32, Access::empty())?;
        let pair = QueuePair::<Ud, _>::new(domain, queues.clone())?.init(selection, key)?;
        (0..SLOTS).try_for_each(|index| pair.receive(index as u64, incoming.slice(slot(index, slot_bytes))))?;
        let pair = pair.listen()?.start()?;
        Ok(Self { pair, queues, channel, incoming, slot_bytes, outgoing, free: (0..SLOTS).collect() })
    }

    pub(super) fn number(&self) -> u32 {
        self.pair.number()
    }

    pub(super) fn send(&mut self, datagram: &[u8], route: &AddressHandle, to: &Address) -> Result<(), LinkError> {
        let mut sent = Vec::new();
        self.queues.sent.poll(&mut sent)?;
        self.free.extend(sent.iter().map(|completion| completion.id as usize));
        let Some(index) = self.free.pop() else { return Ok(()) };
        self.outgoing.write(index * DATAGRAM_BYTES, datagram);
        let data = Data::Registered(self.outgoing.slice(slot(index, DATAGRAM_BYTES)));
        self.pair.send_to(Signal::Always(index as u64), data, route, to.queue_pair.get(), to.queue_key.get())
    }

    /// The datagrams of the right length that have come. The next one will wake the channel.
    pub(super) fn receive(&mut self) -> Result<Vec<[u8; DATAGRAM_BYTES]>, LinkError> {
        self.channel.clear();
        self.queues.received.arm()?;
        let (mut completions, mut datagrams) = (Vec::new(), Vec::new());
        while self.queues.received.poll(&mut completions)? > 0 {}
        for completion in completions {
            let length = completion.outcome.map_err(|why| LinkError(format!("cannot receive greetings: {why}")))?;
            let slot = slot(completion.id as usize, self.slot_bytes);
            if length == GRH_BYTES + DATAGRAM_BYTES {
                self.incoming.read(slot.start + GRH_BYTES, datagrams.push_mut([0; DATAGRAM_BYTES]));
            }
            self.pair.receive(completion.id, self.incoming.slice(slot))?;
        }
        Ok(datagrams)
    }
}
