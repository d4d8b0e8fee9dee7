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
const BUFFERS: usize = 128;

pub(super) struct Datagrams {
    pair: QueuePair<Ud, ReadyToSend>,
    queues: Queues,
    pub(super) channel: CompletionChannel,
    incoming: Buffer,
    buffer_bytes: usize,
    outgoing: Buffer,
    free: Vec<usize>,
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
        let mut queues = Queues::new(&CompletionQueue::new(device, BUFFERS as u16, Some(&channel))?, BUFFERS as u32);
        queues.sent = CompletionQueue::new(device, BUFFERS as u16, None)?;
        // It holds any datagram: one that was too long would break the queue pair, and a stranger can send that.
        let buffer_bytes = GRH_BYTES + selection.port.active_mtu.unwrap_or(selection.mtu).bytes();
        let incoming = Buffer::new(domain, (BUFFERS * buffer_bytes) as u32, Access::LOCAL_WRITE)?;
        let outgoing = Buffer::new(domain, (BUFFERS * DATAGRAM_BYTES) as u32, Access::empty())?;
        let pair = QueuePair::<Ud, _>::new(domain, queues.clone())?.init(selection, key)?;
        (0..BUFFERS)
            .try_for_each(|index| pair.receive(index as u64, incoming.slice(buffer_range(index, buffer_bytes))))?;
        let pair = pair.listen()?.start()?;
        Ok(Self { pair, queues, channel, incoming, buffer_bytes, outgoing, free: (0..BUFFERS).collect() })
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
        let data = Data::Registered(self.outgoing.slice(buffer_range(index, DATAGRAM_BYTES)));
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
            let buffer = buffer_range(completion.id as usize, self.buffer_bytes);
            if length == GRH_BYTES + DATAGRAM_BYTES {
                self.incoming.read(buffer.start + GRH_BYTES, datagrams.push_mut([0; DATAGRAM_BYTES]));
            }
            self.pair.receive(completion.id, self.incoming.slice(buffer))?;
        }
        Ok(datagrams)
    }
}
