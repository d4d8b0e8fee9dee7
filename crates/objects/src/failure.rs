//! Why a call failed, and which error handler is to hear of it.

use std::fmt::Display;

use rankwire_engine::{Error, ErrorClass};

use crate::object::Object;

/// The result of a call.
pub type Result<T = ()> = std::result::Result<T, Failure>;

/// A program's error handler.
#[derive(Clone, Copy, Debug)]
pub struct Callback {
    /// Calls `function` by the convention of the program's language, given the binding's handle for the object.
    pub adapter: unsafe extern "C-unwind" fn(function: usize, handle: u64, code: &mut i32),
    /// The address of the program's function.
    pub function: usize,
}

/// What an error handler does. It owns nothing, so a callback may leave by `longjmp`.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Ends the job.
    Abort,
    /// Lets the call return its code.
    Return,
    /// Calls the program.
    Call(Callback),
}

/// An error handler with the object that it is called for. It stays usable after both have been freed.
#[derive(Clone, Copy, Debug)]
pub struct BoundHandler {
    pub(crate) action: Action,
    pub(crate) object: Object,
}

/// A failure is one pointer, so that success costs a test of a register.
#[derive(Debug)]
pub struct Failure(pub(crate) Box<Details>);

#[derive(Debug, Default)]
pub(crate) struct Details {
    pub code: i32,
    pub message: String,
    pub object: Option<Object>,
    pub handler: Option<BoundHandler>,
    pub is_null_pointer: bool,
    /// The program raised it itself, by a call that succeeds if the handler returns.
    pub is_programs_own: bool,
}

impl Failure {
    /// `code` is the standard ABI's number of a class, or whatever a program's callback returned.
    #[cold]
    #[inline(never)]
    pub fn new(code: i32, message: impl Display) -> Self {
        Self(Box::new(Details { code, message: message.to_string(), ..Details::default() }))
    }

    /// A failure for a null pointer where the standard allows none.
    #[cold]
    #[inline(never)]
    pub fn null_pointer(name: &str) -> Self {
        let mut failure = Self::new(ErrorClass::Arg as i32, format_args!("{name} is a null pointer"));
        failure.0.is_null_pointer = true;
        failure
    }

    /// Sends the failure to the error handler of `object`, and not that of the call's arguments.
    #[cold]
    pub fn on(mut self, object: Object) -> Self {
        self.0.object = Some(object);
        self
    }

    /// Sends the failure to `handler`, for a call whose object is gone or has yet to be made.
    #[cold]
    pub fn handled_by(mut self, handler: BoundHandler) -> Self {
        self.0.handler = Some(handler);
        self
    }

    /// Its error code.
    pub fn code(&self) -> i32 {
        self.0.code
    }

    /// What was wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The object given to [`Self::on`].
    pub fn object(&self) -> Option<Object> {
        self.0.object
    }
}

impl From<Error> for Failure {
    #[cold]
    #[inline(never)]
    fn from(error: Error) -> Self {
        Self::new(error.class() as i32, error)
    }
}

impl From<rankwire_datatype::Error> for Failure {
    #[cold]
    fn from(error: rankwire_datatype::Error) -> Self {
        use rankwire_datatype::Error::*;
        let class = match error {
            BufferTooShort { .. } => ErrorClass::Truncate,
            NotRepresentable { .. } => ErrorClass::Conversion,
            TooDeep | Empty { .. } => ErrorClass::Type,
            _ => ErrorClass::Arg,
        };
        Self::new(class as i32, error)
    }
}

/// Returns an error of one of the engine's classes, as that or as a [`Failure`].
macro_rules! refuse {
    ($class:ident, $($message:tt)*) => {
        return Err(rankwire_engine::Error::new(rankwire_engine::ErrorClass::$class, format_args!($($message)*)).into())
    };
}
pub(crate) use refuse;
