//! The standard's classes for what can go wrong with a file.

use std::fmt::Display;
use std::io;
use std::path::Path;

use rankwire_engine::{Error, ErrorClass};

/// Returns an error of one of the engine's classes, with a formatted message.
macro_rules! refuse {
    ($class:ident, $($message:tt)*) => {
        return Err(rankwire_engine::Error::new(rankwire_engine::ErrorClass::$class, format_args!($($message)*)))
    };
}
pub(crate) use refuse;

/// The error whose class has the standard ABI's value `code`. A class that files have no use for becomes `Other`.
pub fn error_of_code(code: i32, message: impl Display) -> Error {
    use ErrorClass::*;
    let of_arguments = [Amode, Arg, Buffer, Count, Info, Request, Type, UnsupportedDatarep, UnsupportedOperation];
    let of_files = [Access, BadFile, FileExists, FileInUse, Io, NoSpace, NoSuchFile, Quota, ReadOnly];
    let mut classes = of_arguments.into_iter().chain(of_files).chain([Conversion, NoMem, ProcAborted]);
    Error::new(classes.find(|&class| class as i32 == code).unwrap_or(Other), message)
}

/// The error for the system's refusal to do `action` to `path`.
pub(crate) fn refused(action: &str, path: &Path, cause: io::Error) -> Error {
    let class = match cause.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => ErrorClass::Access,
        Some(libc::EROFS) => ErrorClass::ReadOnly,
        Some(libc::ENOENT) => ErrorClass::NoSuchFile,
        Some(libc::EEXIST) => ErrorClass::FileExists,
        Some(libc::ENAMETOOLONG | libc::EISDIR | libc::ENOTDIR | libc::ELOOP) => ErrorClass::BadFile,
        Some(libc::ETXTBSY | libc::EBUSY) => ErrorClass::FileInUse,
        Some(libc::ENOSPC) => ErrorClass::NoSpace,
        Some(libc::EDQUOT) => ErrorClass::Quota,
        None if cause.kind() == io::ErrorKind::InvalidInput => ErrorClass::BadFile,
        _ => ErrorClass::Io,
    };
    Error::new(class, format_args!("cannot {action} {path:?}: {cause}"))
}
