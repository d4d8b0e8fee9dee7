//! Names for objects that belong to no ABI.

use rankwire_engine::CommId;

/// The key of an entry in one of the tables. Any number is safe: one that names nothing finds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(pub u64);

impl rankwire_slab::Key for Id {
    fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    fn to_bits(self) -> u64 {
        self.0
    }
}

/// The kinds of object that can have attributes, an error handler, a name or hints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is the standard's object of that name")]
pub enum Kind {
    Communicator,
    Window,
    File,
    Session,
    Datatype,
}

/// An object of one of those kinds, or a null handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Object {
    /// What it is.
    pub kind: Kind,
    /// `None` for the null handle. A window or a file has the id of its own communicator.
    pub id: Option<Id>,
}

impl Object {
    /// The null handle of `kind`.
    pub const fn null(kind: Kind) -> Self {
        Self { kind, id: None }
    }

    /// One of the engine's communicators.
    pub fn comm(comm: CommId) -> Self {
        Self { kind: Kind::Communicator, id: Some(Id(comm.to_bits())) }
    }

    /// The engine's communicator under a communicator, a window or a file.
    pub fn comm_id(self) -> Option<CommId> {
        let has_one = matches!(self.kind, Kind::Communicator | Kind::Window | Kind::File);
        self.id.filter(|_| has_one).map(|id| CommId::from_bits(id.0))
    }
}
