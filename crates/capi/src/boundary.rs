//! The border with C: every exported function runs inside [`enter`], which turns failures and panics into error codes.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::failure::{Failure, Result};
use crate::handles::{ObjectHandle, check_comm, comm_handle, handle_bits};
use rankwire_objects::raising::{self, Handling};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Exports a function under its two standard names, and a third for the libraries of other ABIs, which define those two
/// themselves. Nothing in the library calls the `MPI_` one, so a program or a profiler may define its own. A C++
/// exception from an error handler passes through to the caller.
macro_rules! export {
    (
        $name:ident $profiling_name:ident $own_name:ident($($parameter:ident: $type:ty),*) -> $returns:ty
        { $($body:tt)* }
    ) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $own_name($($parameter: $type),*) -> $returns {
            // SAFETY: the standard obliges the program to pass valid memory and to keep to its thread level.
            unsafe { $($body)* }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $profiling_name($($parameter: $type),*) -> $returns {
            // SAFETY: the same function under another name.
            unsafe { $own_name($($parameter),*) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $returns {
            // SAFETY: as above.
            unsafe { $own_name($($parameter),*) }
        }
    };
}
pub(crate) use export;

/// Runs the body of `function`. A failure goes to the error handler of `about` (`COMM_NULL` for a call about no
/// object), or with `None` is only returned. Unless it may be called at `any_time`, MPI must be running.
#[inline(always)]
pub(crate) fn enter(
    function: &'static str,
    about: Option<impl ObjectHandle>,
    any_time: bool,
    body: impl FnOnce() -> Result,
) -> c_int {
    let call = || {
        if !rankwire_engine::is_running_untraced() {
            enter_unusually(function, any_time)?;
        }
        body()
    };
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => {
            rankwire_engine::leave_call();
            SUCCESS
        }
        Ok(Err(failure)) => failed(function, about, failure),
        Err(panic) => panicked(function, panic),
    }
}

/// The program's handler runs last and outside `catch_unwind`, with nothing held, so it may throw or `longjmp`.
#[cold]
#[inline(never)]
fn failed(function: &str, about: Option<impl ObjectHandle>, failure: Failure) -> c_int {
    let exists = |comm| check_comm(comm_handle(comm)).is_ok();
    let raise = || raising::raise(function, about.map(ObjectHandle::object_for_errors), failure, exists);
    let Handling { callback, mut code, result } =
        catch_unwind(AssertUnwindSafe(raise)).unwrap_or_else(|panic| panicked(function, panic));
    rankwire_engine::leave_call();
    if let Some((callback, object)) = callback {
        // SAFETY: the adapter was made for this function, which the program gave for just this call.
        unsafe { (callback.adapter)(callback.function, handle_bits(object), &mut code) };
    }
    result.unwrap_or(code)
}

/// A panic leaves the engine in an unknown state, so no error handler may carry on from it.
#[cold]
#[inline(never)]
fn panicked(function: &str, panic: Box<dyn Any + Send>) -> ! {
    let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    raising::abort(function, ERR_INTERN, &format!("internal error: {}", cause.unwrap_or("a panic")))
}

#[cold]
#[inline(never)]
fn enter_unusually(function: &'static str, any_time: bool) -> Result {
    rankwire_engine::enter_call(function);
    if any_time || rankwire_engine::is_running() {
        return Ok(());
    }
    let when = match (rankwire_engine::is_finalized(), rankwire_engine::has_had_sessions()) {
        (true, _) => "after MPI_Finalize",
        (false, true) => "after MPI_Session_finalize closed the last session",
        (false, false) => "before MPI_Init or MPI_Session_init",
    };
    Err(Failure::new(ERR_OTHER, format_args!("called {when}")))
}
