//! The collectives. Each is described once, and [`forms`] makes its blocking, nonblocking and persistent calls.
#![allow(unsafe_code, clippy::too_many_arguments)]

mod call;
pub(crate) mod everyone;
pub(crate) mod neighborhood;
pub(crate) mod reducing;
pub(crate) mod rooted;

/// Defines the three forms of a collective from the parameters that come before its communicator, and from a closure
/// that gives its [`call::Description`]. They start in the first column, where `cargo xtask codegen` looks for them.
macro_rules! forms {
    (
        pub(crate) unsafe fn $blocking:ident($($parameter:ident: $type:ty),* $(,)?);
        pub(crate) unsafe fn $nonblocking:ident(..);
        pub(crate) unsafe fn $persistent:ident(..);
        |$call:pat_param| $description:block
    ) => {
        impl Call {
            #[inline(always)]
            fn $blocking($call: &Self, $($parameter: $type),*) -> Result<super::call::Description> $description
        }

        #[inline(always)]
        pub(crate) unsafe fn $blocking($($parameter: $type,)* comm: CommHandle) -> Result {
            // SAFETY: the description is made of the program's own arguments.
            let call = unsafe { Call::on(comm) }?;
            let description = Call::$blocking(&call, $($parameter),*)?;
            call.run(description)
        }

        pub(crate) unsafe fn $nonblocking(
            $($parameter: $type,)*
            comm: CommHandle,
            request: &Cell<RequestHandle>,
        ) -> Result {
            // SAFETY: the description is made of the program's own arguments.
            let call = unsafe { Call::on(comm) }?;
            let description = Call::$blocking(&call, $($parameter),*)?;
            call.start(description, request)
        }

        pub(crate) unsafe fn $persistent(
            $($parameter: $type,)*
            comm: CommHandle,
            hints: InfoHandle,
            request: &Cell<RequestHandle>,
        ) -> Result {
            crate::calls::info::read(hints)?;
            // SAFETY: the description is made of the program's own arguments.
            let call = unsafe { Call::on(comm) }?;
            let description = Call::$blocking(&call, $($parameter),*)?;
            call.prepare(description, request)
        }
    };
}
use forms;
