//! Files that the ranks of a communicator read and write together.
//!
//! Items are stored packed, with no padding. Places count the items of the caller's [`View`], which until one is set
//! is the whole file as bytes. A collective call succeeds on all ranks or fails on all.
//!
//! ```
//! use rankwire::file::{Mode, Position};
//!
//! rankwire::run(|world| {
//!     let job = world.all_reduce(std::process::id(), rankwire::reduce::Max)?;
//!     let path = std::env::temp_dir().join(format!("greetings-{job}"));
//!     let file = world.open_file(path, Mode::CREATE | Mode::READ_WRITE | Mode::DELETE_ON_CLOSE)?;
//!     file.write_all(Position::Shared, "hello\n")?;
//!     assert_eq!(file.size()?, 6 * world.size() as u64);
//!     Ok(file.close()?)
//! });
//! ```

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use rankwire_datatype::{Datatype, Primitive};
use rankwire_engine::{self as engine, ErrorClass};
use rankwire_io::{self as io, Direction, Hints, Participants, Representation, Transfer};
pub use rankwire_io::{Mode, Position, Whence};

use crate::data::buffer::Raw;
use crate::data::shape::datatype;
use crate::data::staging::Staging;
use crate::request::nonblocking::OnDrop;
use crate::runtime::lifecycle::Permit;
use crate::{Comm, Data, Input, Layout, Output, Request, Result, packed_size};

/// Which items of a file a rank sees.
#[derive(Clone, Debug)]
pub struct View<T> {
    displacement: u64,
    pattern: Option<(Layout<T>, usize)>,
    is_portable: bool,
    item: PhantomData<T>,
}

impl<T: Data> View<T> {
    /// All items, from `displacement` bytes into the file.
    pub fn new(displacement: u64) -> Self {
        Self { displacement, pattern: None, is_portable: false, item: PhantomData }
    }

    /// Only those that `layout` chooses, in rising order, out of every `period` items.
    #[must_use]
    pub fn repeating(self, layout: &Layout<T>, period: usize) -> Self {
        Self { pattern: Some((layout.clone(), period)), ..self }
    }

    /// Stored in the standard's `external32` form, which is the same on every machine.
    #[must_use]
    pub fn external32(self) -> Self {
        Self { is_portable: true, ..self }
    }

    fn describe(&self) -> engine::Result<io::View> {
        let (representation, bytes) = match self.is_portable {
            true => (Representation::External32, datatype::<T>().external32_size()),
            false => (Representation::Native, packed_size::<T>()),
        };
        let etype = Datatype::contiguous(bytes, &Datatype::primitive(Primitive::Byte))
            .map_err(|cause| engine::Error::new(ErrorClass::Type, cause))?;
        let filetype = match &self.pattern {
            Some((layout, period)) => {
                layout.tile(&etype, *period).map_err(|cause| engine::Error::new(ErrorClass::Arg, cause))?
            }
            None => etype.clone(),
        };
        Ok(io::View { displacement: Some(self.displacement), etype, filetype, representation })
    }
}

/// An open file. Dropping it closes it without waiting for anyone, and so without hearing of a late error.
pub struct File<'m> {
    permit: Permit<'m>,
    inner: io::File,
    is_closed: bool,
}

/// Removes a file. It is not collective.
pub fn delete(path: impl AsRef<Path>) -> Result<()> {
    Ok(io::delete(path.as_ref())?)
}

impl<'m> Comm<'m> {
    /// Collective: opens a file. All ranks give the same mode.
    pub fn open_file(&self, path: impl AsRef<Path>, mode: Mode) -> Result<File<'m>> {
        self.open_file_with(path, mode, &[])
    }

    /// Like [`open_file`](Self::open_file), with hints as keys and values. Unknown ones are ignored.
    pub fn open_file_with(&self, path: impl AsRef<Path>, mode: Mode, hints: &[(&str, &str)]) -> Result<File<'m>> {
        let mut known = Hints::default();
        known.update(|key| hints.iter().rfind(|hint| hint.0 == key).map(|hint| hint.1));
        // SAFETY: the file holds a permit, and so is used only where the engine may be taken.
        let inner = unsafe { io::File::open(self.id, Ok((path.as_ref(), mode, known))) }?;
        Ok(File { permit: self.permit, inner, is_closed: false })
    }
}

fn transfer<T: Data>(direction: Direction, position: Position, memory: Raw) -> engine::Result<Transfer> {
    Ok(Transfer::new(direction, position, memory, datatype::<T>().clone()))
}

impl<'m> File<'m> {
    fn run_read<B: Output>(&self, participants: Participants, position: Position, mut buffer: B) -> Result<usize> {
        let mut staging = Staging::default();
        // SAFETY: the buffer and the staging stay here until the read is over.
        let read = transfer::<B::Item>(Direction::Read, position, unsafe { buffer.raw_mut(&mut staging) });
        let count = self.inner.run(participants, read)? / packed_size::<B::Item>();
        // SAFETY: it is.
        unsafe { staging.deliver() }.map(|()| count)
    }

    fn run_write<B: Input>(&self, participants: Participants, position: Position, data: B) -> Result<()> {
        let mut staging = Staging::default();
        // SAFETY: the data and the staging stay here until the write is over.
        let write = transfer::<B::Item>(Direction::Write, position, unsafe { data.raw(&mut staging) });
        self.inner.run(participants, write)?;
        Ok(())
    }

    fn start<B: Input + 'static>(
        &self,
        (participants, direction, position): (Participants, Direction, Position),
        buffer: B,
        memory: unsafe fn(&mut B, &mut Staging) -> Raw,
    ) -> Result<Request<'m, B>> {
        let begin = |buffer: &mut B, staging: &mut Staging| {
            // SAFETY: the request keeps both unused while it is pending.
            let memory = unsafe { memory(buffer, staging) };
            Ok(self.inner.start(participants, transfer::<B::Item>(direction, position, memory))?)
        };
        // SAFETY: the buffer borrows nothing.
        unsafe { Request::begin(self.permit, buffer, None, OnDrop::RunsOn, begin) }
    }

    /// Fills `buffer`, and says how many whole items it read: fewer than all only at the end of the file.
    pub fn read(&self, position: Position, buffer: impl Output) -> Result<usize> {
        self.run_read(Participants::One, position, buffer)
    }

    /// Writes all of `data`.
    pub fn write(&self, position: Position, data: impl Input) -> Result<()> {
        self.run_write(Participants::One, position, data)
    }

    /// The collective form of [`read`](Self::read).
    pub fn read_all(&self, position: Position, buffer: impl Output) -> Result<usize> {
        self.run_read(Participants::All, position, buffer)
    }

    /// The collective form of [`write`](Self::write), which joins the ranks' small pieces into large writes.
    pub fn write_all(&self, position: Position, data: impl Input) -> Result<()> {
        self.run_write(Participants::All, position, data)
    }

    /// The nonblocking form of [`read`](Self::read). Its status has the count.
    pub fn start_read<B: Output + 'static>(&self, position: Position, buffer: B) -> Result<Request<'m, B>> {
        self.start((Participants::One, Direction::Read, position), buffer, B::raw_mut)
    }

    /// The nonblocking form of [`write`](Self::write).
    pub fn start_write<B: Input + 'static>(&self, position: Position, data: B) -> Result<Request<'m, B>> {
        self.start((Participants::One, Direction::Write, position), data, only_read)
    }

    /// The nonblocking form of [`read_all`](Self::read_all).
    pub fn start_read_all<B: Output + 'static>(&self, position: Position, buffer: B) -> Result<Request<'m, B>> {
        self.start((Participants::All, Direction::Read, position), buffer, B::raw_mut)
    }

    /// The nonblocking form of [`write_all`](Self::write_all).
    pub fn start_write_all<B: Input + 'static>(&self, position: Position, data: B) -> Result<Request<'m, B>> {
        self.start((Participants::All, Direction::Write, position), data, only_read)
    }

    /// Collective: changes the view, and puts both pointers at its start.
    pub fn set_view<T: Data>(&self, view: &View<T>) -> Result<()> {
        let is_sequential = self.inner.mode().contains(Mode::SEQUENTIAL);
        // A sequential file's view starts where its shared pointer is.
        let displacement = (!is_sequential).then_some(view.displacement);
        Ok(self.inner.set_view(view.describe().map(|view| io::View { displacement, ..view }))?)
    }

    /// The caller's own pointer.
    pub fn position(&self) -> Result<u64> {
        Ok(self.inner.position()?)
    }

    /// Moves the caller's own pointer.
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        Ok(self.inner.seek(offset, whence)?)
    }

    /// The shared pointer.
    pub fn shared_position(&self) -> Result<u64> {
        Ok(self.inner.shared_position()?)
    }

    /// Collective: moves the shared pointer.
    pub fn seek_shared(&self, offset: i64, whence: Whence) -> Result<()> {
        Ok(self.inner.seek_shared(Ok((offset, whence)))?)
    }

    /// The size in bytes.
    pub fn size(&self) -> Result<u64> {
        Ok(self.inner.size()?)
    }

    /// Collective: cuts or extends the file to `bytes`.
    pub fn set_size(&self, bytes: u64) -> Result<()> {
        Ok(self.inner.set_size(Ok(bytes))?)
    }

    /// Collective: reserves space for the first `bytes`.
    pub fn preallocate(&self, bytes: u64) -> Result<()> {
        Ok(self.inner.preallocate(Ok(bytes))?)
    }

    /// Collective: says whether each read and write must take effect all at once.
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        Ok(self.inner.set_atomic(is_atomic)?)
    }

    /// Collective: returns once all that any rank has written is on the storage device.
    pub fn sync(&self) -> Result<()> {
        Ok(self.inner.sync()?)
    }

    /// Collective: closes the file, after the calls that are under way.
    pub fn close(mut self) -> Result<()> {
        self.is_closed = true;
        Ok(self.inner.close()?)
    }
}

/// # Safety
/// As for [`Input::raw`].
unsafe fn only_read<B: Input>(data: &mut B, staging: &mut Staging) -> Raw {
    // SAFETY: passed on to the caller.
    unsafe { data.raw(staging) }
}

impl Drop for File<'_> {
    fn drop(&mut self) {
        if !self.is_closed {
            self.inner.abandon();
        }
    }
}

impl fmt::Debug for File<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("File");
        fields.field("path", &self.inner.path()).field("mode", &self.inner.mode()).finish_non_exhaustive()
    }
}
