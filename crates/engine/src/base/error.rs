//! Errors: one of the standard's classes, and a sentence for the user.

use std::fmt;

/// The result of a call to the engine.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The standard's error classes that Rankwire raises, with the standard ABI's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the standard's `MPI_ERR_` of that name")]
pub enum ErrorClass {
    Buffer = 1,
    Count,
    Type,
    Tag,
    Comm,
    Rank,
    Request,
    Root,
    Group,
    Op,
    Topology,
    Dims,
    Arg,
    Unknown,
    Truncate,
    Other,
    Intern,
    Pending,
    Disp = 26,
    InfoNoKey = 32,
    InfoValue,
    Info,
    Keyval = 36,
    NoMem = 39,
    RmaAttach = 46,
    RmaRange = 48,
    RmaShared,
    RmaSync,
    Size = 52,
    UnsupportedDatarep = 54,
    UnsupportedOperation,
    Win,
    RmaFlavor,
    ProcAborted = 58,
    ValueTooLarge,
    Errhandler = 61,
    Access = 20,
    Amode,
    BadFile = 23,
    Conversion = 25,
    FileExists = 28,
    FileInUse,
    Io = 35,
    NotSame = 40,
    NoSpace,
    NoSuchFile,
    Quota = 44,
    ReadOnly,
    Name = 38,
    Port = 43,
    Service = 51,
    Spawn = 53,
}

/// What went wrong. It is one pointer, so that success costs nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", (self.0).1)]
pub struct Error(Box<(ErrorClass, String)>);

impl Error {
    /// An error of `class`, explained by `message`.
    #[cold]
    #[inline(never)]
    pub fn new(class: ErrorClass, message: impl fmt::Display) -> Self {
        Self(Box::new((class, message.to_string())))
    }

    /// Its class.
    pub fn class(&self) -> ErrorClass {
        self.0.0
    }

    pub(crate) fn other(message: impl fmt::Display) -> Self {
        Self::new(ErrorClass::Other, message)
    }
}

/// Returns an error of a class with a formatted message, which is built off the fast path.
macro_rules! refuse {
    ($class:ident, $($message:tt)*) => {
        return Err($crate::base::cold(move || $crate::base::Error::new($crate::base::ErrorClass::$class, format_args!($($message)*))))
    };
}
pub(crate) use refuse;

/// Keeps `work` off the fast path.
#[cold]
#[inline(never)]
pub(crate) fn cold<R>(work: impl FnOnce() -> R) -> R {
    work()
}
