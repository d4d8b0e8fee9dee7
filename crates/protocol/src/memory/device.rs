//! What the protocols need of memory that the processor cannot load and store, such as a GPU's.
//!
//! Nothing here can fail. Like a fault in the host's memory, a failure of the device ends the process.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::any::Any;

/// The packed bytes of a [buffer on a device](crate::Buffer::on_device).
pub trait DeviceMemory: Any + Send + Sync {
    /// Readies one pass over `length` bytes from `offset`.
    fn transfer(&self, offset: usize, length: usize) -> Box<dyn DeviceTransfer>;

    /// Copies `length` bytes to `offset` from an offset in other memory of the same kind.
    fn copy(&self, offset: usize, from: (&dyn DeviceMemory, usize), length: usize);
}

/// One pass over some bytes on a device. Dropping it waits until the device has left them alone.
pub trait DeviceTransfer: Send {
    /// Fills `into` with the bytes from `offset` on. It may fetch later ones meanwhile.
    fn read(&mut self, offset: usize, into: &mut [u8]);

    /// Takes the next bytes. They need not have reached the device until the last have been taken.
    fn write(&mut self, from: &[u8]);

    /// What lets another process of this host read the bytes, if it can. `is_waiting` says that this one stays in its
    /// call until they have gone.
    fn describe(&mut self, is_waiting: bool) -> Option<Vec<u8>>;

    /// Decides how the bytes come from the sender that gave this description.
    fn fetch(&mut self, sender: &[u8]) -> Fetch;

    /// Starts to copy the bytes, or as many as it wants, to the receiver that [delegated](Fetch::Delegated) that. Says
    /// whether it could.
    fn deliver(&mut self, receiver: &[u8]) -> bool;

    /// Whether the copy that was started has ended.
    fn is_done(&mut self) -> bool;
}

/// How a described message reaches its receiver's device.
pub enum Fetch {
    /// By a copy, which has started.
    Started,
    /// By a copy that the sender makes, given this description.
    Delegated(Vec<u8>),
    /// In frames.
    Refused,
}
