//! A GPU's memory as the protocols use it.

use std::any::Any;

use rankwire_cuda::{Description, Destination, Download, Memory, Pending, Upload};
use rankwire_protocol::{DeviceMemory, DeviceTransfer, Fetch};

use super::or_abort;
use crate::base::Buffer;

pub(super) struct GpuMemory(pub Destination);

struct GpuTransfer {
    /// First, so that it is waited for before the rest is dropped.
    copy: Option<Pending>,
    bytes: Destination,
    download: Option<Download>,
    upload: Option<Upload>,
    /// What the receiver has been told to read, which may be a copy.
    described: Option<Memory>,
}

fn part(memory: &dyn DeviceMemory, offset: usize, length: usize) -> Option<Memory> {
    (memory as &dyn Any).downcast_ref::<GpuMemory>().map(|all| all.0.memory().part(offset, length))
}

/// The bytes of a buffer, if they are on a GPU.
pub(super) fn gpu_memory(buffer: &Buffer) -> Option<Memory> {
    buffer.device().and_then(|(memory, offset)| part(memory, offset, buffer.len()))
}

impl DeviceMemory for GpuMemory {
    fn transfer(&self, offset: usize, length: usize) -> Box<dyn DeviceTransfer> {
        let bytes = self.0.part(offset, length);
        Box::new(GpuTransfer { copy: None, bytes, download: None, upload: None, described: None })
    }

    fn copy(&self, offset: usize, (from, from_offset): (&dyn DeviceMemory, usize), length: usize) {
        let from = part(from, from_offset, length).expect("the engine knows one kind of device");
        or_abort(self.0.part(offset, length).start(&from).and_then(|mut copy| copy.wait()));
    }
}

impl DeviceTransfer for GpuTransfer {
    fn read(&mut self, offset: usize, into: &mut [u8]) {
        or_abort(self.download.get_or_insert_with(|| Download::new(self.bytes.memory().clone())).read(offset, into));
    }

    fn write(&mut self, from: &[u8]) {
        or_abort(self.upload.get_or_insert_with(|| Upload::new(self.bytes.clone())).write(from));
    }

    /// A byte that says whether this process would rather copy, and then the description.
    fn describe(&mut self, is_waiting: bool) -> Option<Vec<u8>> {
        let (description, memory) = self.bytes.memory().describe()?;
        self.described = Some(memory);
        Some([&[is_waiting.into()], description.to_bytes()].concat())
    }

    fn fetch(&mut self, sender: &[u8]) -> Fetch {
        let (is_waiting, sender) = sender.split_first().map_or((false, sender), |(&first, rest)| (first != 0, rest));
        let Some(sender) = Description::from_bytes(sender) else { return Fetch::Refused };
        // Processes that share a GPU take turns on it, and a change of turn takes far longer than most copies. So of
        // any two the same one always copies, unless it may have gone back to its program.
        if is_waiting
            && sender.shares_gpu_with(self.bytes.memory())
            && let Some(own) = self.bytes.describe().filter(|own| sender.precedes(own))
        {
            return Fetch::Delegated(own.to_bytes().into());
        }
        let Some(from) = sender.open(self.bytes.memory()) else { return Fetch::Refused };
        self.copy = Some(or_abort(self.bytes.start(from.memory())));
        Fetch::Started
    }

    fn deliver(&mut self, receiver: &[u8]) -> bool {
        let start = |from: &Memory| Some(or_abort(Description::from_bytes(receiver)?.open(from)?.start(from)));
        self.copy = self.described.as_ref().and_then(start);
        self.copy.is_some()
    }

    fn is_done(&mut self) -> bool {
        let is_done = self.copy.as_mut().is_none_or(|copy| or_abort(copy.is_done()));
        if is_done {
            // The program may leave its request for long, and with it the mapping of the other's memory.
            (self.copy, self.described) = (None, None);
        }
        is_done
    }
}
