//! Calls from several threads.

use std::ops::{Deref, DerefMut};

use crate::{
    Comm, Completer, Data, Mpi, Partition, PartitionedReceive, PartitionedSend, Persistent, Request, Result, Session,
};

mod sealed {
    pub trait Shareable {}
}

/// A handle that only the thread level keeps on its thread.
pub trait Shareable: sealed::Shareable {}

macro_rules! shareable {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<$($generics)*> sealed::Shareable for $type {}
        impl<$($generics)*> Shareable for $type {}
    )*};
}

shareable! {
    [] Mpi;
    [] Comm<'_>;
    [] crate::file::File<'_>;
    [] Completer<'_>;
    [B: Send + Sync] Request<'_, B>;
    [B: Send + Sync] Persistent<'_, B>;
    [T: Data] PartitionedSend<'_, T>;
    [T: Data] PartitionedReceive<'_, T>;
    [T: Data] Partition<'_, T>;
    [T: Data] crate::Window<'_, T>;
    [T: Data] crate::SharedWindow<'_, T>;
    [T: crate::Receivable] crate::DynamicWindow<'_, T>;
    [T: Shareable] &T;
}

/// A handle that other threads can use or take. It dereferences to the handle, so no other code need know.
///
/// ```
/// let mpi = rankwire::init_threaded()?;
/// let comm = mpi.share(mpi.alone().duplicate()?);
/// std::thread::scope(|threads| {
///     threads.spawn(|| comm.send(&7u8, 0, 0));
///     assert_eq!(comm.receive_value::<u8>(0, 0).unwrap().0, 7);
/// });
/// # Ok::<(), rankwire::Error>(())
/// ```
#[derive(Debug)]
pub struct Shared<T>(T);

// SAFETY: one exists only when the engine locks, and all else in a shareable handle is `Send` and `Sync`.
unsafe impl<T: Shareable> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: Shareable> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// # Safety
    /// The thread level is `Multiple`.
    pub(crate) unsafe fn new(handle: T) -> Self {
        Self(handle)
    }

    /// The handle, for the calls that consume it.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl Shared<Mpi> {
    /// Lets other threads use or take a communicator, a request or a partition.
    pub fn share<T: Shareable>(&self, handle: T) -> Shared<T> {
        Shared(handle)
    }

    /// See [`Mpi::finalize`].
    pub fn finalize(self) -> Result<()> {
        self.0.finalize()
    }
}

impl Session {
    /// Lets other threads use or take a communicator, a request or a partition.
    pub fn share<T: Shareable>(&self, handle: T) -> Shared<T> {
        Shared(handle)
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Shared<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
