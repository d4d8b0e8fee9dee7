//! Why a call failed. A failure is one pointer, so that success costs a test of a register.

use crate::abi::*;
use std::fmt::Display;

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub(crate) struct Failure(Box<Details>);

#[derive(Debug)]
struct Details {
    code: c_int,
    message: String,
    comm: Option<CommHandle>,
    /// With the handle that it is called with.
    handler: Option<(ErrhandlerHandle, CommHandle)>,
    is_null_pointer: bool,
    is_programs_own: bool,
}

impl Failure {
    /// `code` is a class such as `ERR_ARG`, or whatever a user's callback returned.
    #[cold]
    #[inline(never)]
    pub(crate) fn new(code: c_int, message: impl Display) -> Self {
        Self(Box::new(Details {
            code,
            message: message.to_string(),
            comm: None,
            handler: None,
            is_null_pointer: false,
            is_programs_own: false,
        }))
    }

    /// A failure for a handle that names no object.
    #[cold]
    #[inline(never)]
    pub(crate) fn bad_handle<H: Handle>(code: c_int, handle: H) -> Self {
        match handle.name() {
            Some(name) => Self::new(code, format_args!("{name} is not allowed here")),
            None => Self::new(code, format_args!("{:#x} is not an {}, or has been freed", handle.to_bits(), H::TYPE)),
        }
    }

    /// A failure for a null pointer where the standard allows none.
    #[cold]
    pub(crate) fn null_pointer(name: &str) -> Self {
        let mut failure = Self::new(ERR_ARG, format_args!("{name} is a null pointer"));
        failure.0.is_null_pointer = true;
        failure
    }

    /// An error that the program raises itself. The call that does so succeeds if the handler returns.
    pub(crate) fn programs_own(code: c_int, message: impl Display) -> Self {
        let mut failure = Self::new(code, message);
        failure.0.is_programs_own = true;
        failure
    }

    /// Sends the failure to the error handler of `comm`, for a call that has no communicator among its arguments.
    #[cold]
    pub(crate) fn on(mut self, comm: CommHandle) -> Self {
        self.0.comm = Some(comm);
        self
    }

    /// Sends the failure to `handler`, which is called with `object`: a session, or a null handle in a call that is
    /// given the handler because it has no object yet.
    #[cold]
    pub(crate) fn heard_by(mut self, handler: ErrhandlerHandle, object: impl Handle) -> Self {
        self.0.handler = Some((handler, CommHandle(object.to_bits())));
        self
    }

    pub(crate) fn is_null_pointer(&self) -> bool {
        self.0.is_null_pointer
    }

    pub(crate) fn is_programs_own(&self) -> bool {
        self.0.is_programs_own
    }

    pub(crate) fn handler(&self) -> Option<(ErrhandlerHandle, CommHandle)> {
        self.0.handler
    }

    pub(crate) fn code(&self) -> c_int {
        self.0.code
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn comm(&self) -> Option<CommHandle> {
        self.0.comm
    }
}

impl From<rankwire_engine::Error> for Failure {
    #[cold]
    #[inline(never)]
    fn from(error: rankwire_engine::Error) -> Self {
        Self::new(error.class() as c_int, error)
    }
}

/// Returns a failure: `fail!(ERR_ARG, "order is {order}")`.
macro_rules! fail {
    ($code:expr, $($message:tt)+) => {
        return Err($crate::failure::Failure::new($code, format_args!($($message)+)))
    };
}
pub(crate) use fail;
