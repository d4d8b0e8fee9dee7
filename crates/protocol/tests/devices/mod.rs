//! Devices that are the host's memory. They copy as late as they may, and take each way of reaching a peer by chance.

use std::any::Any;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use rankwire_protocol::{Buffer, DeviceMemory, DeviceTransfer, Fetch};

/// What all processes have described, by its index.
#[derive(Clone, Default)]
pub struct Devices(Arc<Mutex<Vec<Buffer>>>);

struct Memory(Mutex<(Buffer, Rng)>, Devices);

struct Transfer {
    bytes: Buffer,
    taken: Vec<u8>,
    /// From where to where.
    copy: Option<(Buffer, Buffer)>,
    devices: Devices,
    rng: Rng,
}

impl Devices {
    pub fn hold(&self, buffer: &Buffer, rng: Rng) -> Buffer {
        buffer.on_device(Arc::new(Memory(Mutex::new((buffer.clone(), rng)), self.clone())))
    }

    pub fn were_described(&self) -> bool {
        !self.0.lock().unwrap().is_empty()
    }

    /// Longer than a frame's header.
    fn describe(&self, buffer: &Buffer) -> Vec<u8> {
        let mut described = self.0.lock().unwrap();
        described.push(buffer.clone());
        (described.len() - 1).to_le_bytes().repeat(11)
    }

    fn open(&self, description: &[u8]) -> Buffer {
        assert_eq!(description, description[..8].repeat(11));
        self.0.lock().unwrap()[usize::from_le_bytes(description[..8].try_into().unwrap())].clone()
    }
}

impl Memory {
    fn part(&self, offset: usize, length: usize) -> Buffer {
        self.0.lock().unwrap().0.part(offset, length)
    }
}

impl DeviceMemory for Memory {
    fn transfer(&self, offset: usize, length: usize) -> Box<dyn DeviceTransfer> {
        let (bytes, rng) = (self.part(offset, length), self.0.lock().unwrap().1.fork());
        Box::new(Transfer { bytes, taken: Vec::new(), copy: None, devices: self.1.clone(), rng })
    }

    fn copy(&self, offset: usize, (from, from_offset): (&dyn DeviceMemory, usize), length: usize) {
        let from = (from as &dyn Any).downcast_ref::<Self>().unwrap().part(from_offset, length);
        self.part(offset, length).copy_from(&from);
    }
}

impl DeviceTransfer for Transfer {
    fn read(&mut self, offset: usize, into: &mut [u8]) {
        self.bytes.read(offset, into);
    }

    fn write(&mut self, from: &[u8]) {
        self.taken.extend(from);
        if self.taken.len() >= self.bytes.len() {
            self.bytes.write(0, &self.taken);
        }
    }

    fn describe(&mut self, _: bool) -> Option<Vec<u8>> {
        (self.rng.u8(..4) > 0).then(|| self.devices.describe(&self.bytes))
    }

    fn fetch(&mut self, sender: &[u8]) -> Fetch {
        match self.rng.u8(..3) {
            0 => Fetch::Refused,
            1 => Fetch::Delegated(self.devices.describe(&self.bytes)),
            _ => {
                self.copy = Some((self.devices.open(sender), self.bytes.clone()));
                Fetch::Started
            }
        }
    }

    fn deliver(&mut self, receiver: &[u8]) -> bool {
        self.copy = (self.rng.u8(..4) > 0).then(|| (self.bytes.clone(), self.devices.open(receiver)));
        self.copy.is_some()
    }

    fn is_done(&mut self) -> bool {
        if let Some((from, into)) = self.copy.take_if(|_| self.rng.u8(..4) == 0) {
            into.copy_from(&from.part(0, into.len()));
        }
        self.copy.is_none()
    }
}
