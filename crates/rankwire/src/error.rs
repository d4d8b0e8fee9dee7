//! Errors: a kind to match on, and a sentence for the user.

use std::fmt;

use rankwire_engine::{self as engine, ErrorClass, Stack};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the values at fault. Its `Debug` form also names the rank, the call and its source line.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    cause: engine::Error,
    /// Read only if the error is printed with its place.
    stack: Stack,
}

/// Wherever they happened.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.0.cause == other.0.cause
    }
}

impl Eq for Error {}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A rank or root that does not exist.
    Rank,
    /// A tag above [`MAX_TAG`](crate::MAX_TAG).
    Tag,
    /// Lengths that do not go together.
    Count,
    /// A message longer than its buffer.
    Truncated,
    /// A message that is not of the type asked for, or a value that is invalid for it.
    Type,
    /// No room for a buffered send, or a buffer attached twice.
    Buffer,
    /// A request in the wrong state.
    Request,
    /// A communicator or group that does not suit the call.
    Communicator,
    /// A topology that is missing or impossible.
    Topology,
    /// An access outside a window or an epoch, or a window that cannot be made as asked.
    Window,
    /// Any other bad argument.
    Argument,
    /// Not enough memory.
    OutOfMemory,
    /// The link to another rank broke.
    PeerLost,
    /// Anything else.
    Other,
    /// No file has that name.
    NotFound,
    /// A file that must be new is not.
    AlreadyExists,
    /// The file's permissions or access mode forbid it.
    PermissionDenied,
    /// A full disk, or a spent quota.
    StorageFull,
    /// Any other failure of a file.
    Io,
    /// A program that could not be spawned.
    Spawn,
    /// A port that is bad or closed, or a connection that did not come in time.
    Port,
    /// A name that is not published, or is taken.
    Name,
}

impl Error {
    /// An error of the caller's own, to leave a [scope](crate::Comm::scope) with.
    pub fn other(cause: impl fmt::Display) -> Self {
        Self::new(ErrorClass::Other, cause)
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        match self.0.cause.class() {
            ErrorClass::Rank | ErrorClass::Root => ErrorKind::Rank,
            ErrorClass::Tag => ErrorKind::Tag,
            ErrorClass::Count => ErrorKind::Count,
            ErrorClass::Truncate => ErrorKind::Truncated,
            ErrorClass::Type => ErrorKind::Type,
            ErrorClass::Buffer => ErrorKind::Buffer,
            ErrorClass::Request | ErrorClass::Pending => ErrorKind::Request,
            ErrorClass::Comm | ErrorClass::Group => ErrorKind::Communicator,
            ErrorClass::Topology | ErrorClass::Dims => ErrorKind::Topology,
            ErrorClass::RmaRange | ErrorClass::RmaSync | ErrorClass::RmaAttach => ErrorKind::Window,
            ErrorClass::RmaShared | ErrorClass::RmaFlavor => ErrorKind::Window,
            ErrorClass::Arg => ErrorKind::Argument,
            ErrorClass::NoMem => ErrorKind::OutOfMemory,
            ErrorClass::ProcAborted => ErrorKind::PeerLost,
            ErrorClass::Amode | ErrorClass::NotSame | ErrorClass::BadFile => ErrorKind::Argument,
            ErrorClass::NoSuchFile => ErrorKind::NotFound,
            ErrorClass::FileExists => ErrorKind::AlreadyExists,
            ErrorClass::Access | ErrorClass::ReadOnly => ErrorKind::PermissionDenied,
            ErrorClass::NoSpace | ErrorClass::Quota => ErrorKind::StorageFull,
            ErrorClass::Io | ErrorClass::FileInUse | ErrorClass::Conversion => ErrorKind::Io,
            ErrorClass::Spawn => ErrorKind::Spawn,
            ErrorClass::Port => ErrorKind::Port,
            ErrorClass::Name | ErrorClass::Service => ErrorKind::Name,
            _ => ErrorKind::Other,
        }
    }

    #[cold]
    pub(crate) fn new(class: ErrorClass, cause: impl fmt::Display) -> Self {
        engine::Error::new(class, cause).into()
    }

    /// The call that failed, and where it was made.
    pub(crate) fn site(&self) -> &'static engine::Site {
        self.0.stack.site()
    }
}

#[doc(hidden)]
impl From<engine::Error> for Error {
    #[cold]
    #[inline(never)]
    fn from(cause: engine::Error) -> Self {
        Self(Box::new(Details { cause, stack: Stack::here() }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.cause.fmt(formatter)
    }
}

/// A sentence too, since this is what a failing `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rank) = engine::world_rank() {
            write!(formatter, "rank {rank}: ")?;
        }
        let site = self.site();
        formatter.write_str(&site.with_path_below(format!("{}: {self} ({:?})", site.without_path(), self.kind())))
    }
}

impl std::error::Error for Error {}

/// Returns an error of one of the engine's classes, with a formatted message.
macro_rules! refuse {
    ($class:ident, $($message:tt)*) => {
        return Err($crate::Error::new(rankwire_engine::ErrorClass::$class, format_args!($($message)*)))
    };
}
pub(crate) use refuse;

/// What a panic has said.
#[cfg(any(feature = "serde", feature = "testing"))]
pub(crate) fn panic_message(payload: &(dyn std::any::Any + Send)) -> &str {
    payload
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(payload.downcast_ref().copied())
        .unwrap_or("with no message")
}
