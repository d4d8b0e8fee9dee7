//! Processes of other jobs: spawning, ports and published names.
//!
//! [`Comm::spawn`] starts a job, whose ranks find their parents with [`Mpi::parent`]. Jobs that were started apart
//! meet at a [`Port`]. Either way the result is an intercommunicator, until [`Comm::disconnect`].

use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rankwire_engine::dynamic::Program;
use rankwire_engine::{self as engine, ErrorClass};

use crate::message::address;
use crate::runtime::lifecycle::Permit;
use crate::{Comm, Mpi, Result};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/processes.md")]
struct Manual;

/// One program of a job that is to be [spawned](Comm::spawn).
#[derive(Clone, Debug)]
pub struct Command {
    words: Vec<OsString>,
    ranks: usize,
    hints: Vec<(&'static str, OsString)>,
}

impl Command {
    /// `ranks` processes that run `program`.
    pub fn new(program: impl AsRef<OsStr>, ranks: usize) -> Self {
        Self { words: vec![program.as_ref().into()], ranks, hints: Vec::new() }
    }

    /// Adds arguments.
    #[must_use]
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    /// Runs it in this folder, and not in that of the root.
    #[must_use]
    pub fn current_dir(self, folder: impl AsRef<OsStr>) -> Self {
        self.with("wdir", folder)
    }

    /// Looks for the program in these folders first, which have colons between them.
    #[must_use]
    pub fn path(self, folders: impl AsRef<OsStr>) -> Self {
        self.with("path", folders)
    }

    /// Runs it on these hosts, written as for `mpiexec --host`.
    #[must_use]
    pub fn hosts(self, hosts: &str) -> Self {
        self.with("host", hosts)
    }

    fn with(mut self, key: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.hints.push((key, value.as_ref().into()));
        self
    }

    fn program(&self) -> engine::Result<Program> {
        let too_many = |_| engine::Error::new(ErrorClass::Spawn, format_args!("cannot spawn {} ranks", self.ranks));
        let mut program = Program::new(self.words.clone(), self.ranks.try_into().map_err(too_many)?);
        self.hints.iter().try_for_each(|(key, value)| program.set(key, value)).map(|()| program)
    }
}

/// A place at which other groups can connect to this process's. Dropping it closes it.
#[derive(Debug)]
pub struct Port<'m> {
    permit: Permit<'m>,
    name: String,
}

impl Port<'_> {
    /// What others need for [`Comm::connect_to`]. Whoever has it can connect.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Lets others [look up](Mpi::look_up) its name as `service`, for as long as the result is kept.
    pub fn publish(&self, service: &str) -> Result<Publication<'_>> {
        self.permit.engine()?.publish(service, &self.name)?;
        Ok(Publication { port: self, service: service.into() })
    }
}

impl Drop for Port<'_> {
    fn drop(&mut self) {
        // It fails only if the port is closed already.
        let _ = self.permit.engine().map(|mut engine| engine.close_port(&self.name));
    }
}

/// A published name. Dropping it unpublishes it.
#[derive(Debug)]
#[must_use = "the name is unpublished when this is dropped"]
pub struct Publication<'p> {
    port: &'p Port<'p>,
    service: String,
}

impl Drop for Publication<'_> {
    fn drop(&mut self) {
        // It fails only if the name is gone already.
        let _ = self.port.permit.engine().map(|mut engine| engine.unpublish(&self.service, &self.port.name));
    }
}

impl Mpi {
    /// The intercommunicator to the ranks that spawned this job, if any did. Only the first call gets it.
    pub fn parent(&self) -> Result<Option<Comm<'_>>> {
        static TAKEN: AtomicBool = AtomicBool::new(false);
        let id = self.world().engine()?.parent()?.filter(|_| !TAKEN.swap(true, Ordering::AcqRel));
        Ok(self.world().adopt(id)?.inspect(|parent| parent.set_name("MPI_COMM_PARENT")))
    }

    /// Which program of `mpiexec A : B`, or of a spawn, this rank runs, counted from 0.
    pub fn application(&self) -> Result<usize> {
        Ok(self.world().engine()?.application() as usize)
    }

    /// How many ranks can usefully run at a time, in this job and those that it spawns.
    pub fn universe_size(&self) -> Result<usize> {
        Ok(self.world().engine()?.universe_size() as usize)
    }

    /// Opens a port, for [`Comm::accept`].
    pub fn open_port(&self) -> Result<Port<'_>> {
        Ok(Port { permit: self.world().permit, name: self.world().engine()?.open_port()? })
    }

    /// The name of the port that is [published](Port::publish) as `service`, if one is now.
    pub fn look_up(&self, service: &str) -> Result<Option<String>> {
        match self.world().engine()?.look_up(service) {
            Err(error) if error.class() == ErrorClass::Name => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// An intercommunicator to the process at the other end of a stream socket, which makes the same call.
    pub fn join(&self, socket: impl AsFd) -> Result<Comm<'_>> {
        let socket = socket.as_fd();
        let id = self.world().engine()?.join(socket)?;
        self.world().derive(id)
    }
}

impl Comm<'_> {
    /// Starts a job, and returns an intercommunicator to it. All ranks call it; only `root`'s commands count.
    pub fn spawn(&self, root: usize, commands: &[Command]) -> Result<Self> {
        let (root, programs) = (address::rank(root)?, commands.iter().map(Command::program).collect());
        let id = self.engine()?.spawn(self.id, root, programs).comm?;
        self.derive(id)
    }

    /// An intercommunicator to the next group that connects to `port`, which only `root` need have. With no
    /// `timeout` it waits for ever.
    pub fn accept(&self, root: usize, port: Option<&Port<'_>>, timeout: Option<Duration>) -> Result<Self> {
        let port = port.ok_or_else(|| engine::Error::new(ErrorClass::Port, "the root must give a port"));
        let root = address::rank(root)?;
        let id = self.engine()?.accept(self.id, root, port.map(|port| (port.name(), timeout)))?;
        self.derive(id)
    }

    /// An intercommunicator to the group that accepts at the port of this name, which counts only at `root`. With no
    /// `timeout` it waits for three minutes.
    pub fn connect_to(&self, root: usize, port: &str, timeout: Option<Duration>) -> Result<Self> {
        let root = address::rank(root)?;
        let id = self.engine()?.connect(self.id, root, Ok((port, timeout)))?;
        self.derive(id)
    }

    /// Waits for all members and for what is pending, and frees the communicator. Processes that then share none
    /// need nothing more of each other.
    pub fn disconnect(self) -> Result<()> {
        let disconnected = self.engine()?.disconnect_communicator(self.id);
        Ok(disconnected?)
    }
}
