//! Sends: four modes, each blocking, nonblocking and persistent.
#![allow(unsafe_code)]

use super::{exact, party};
use crate::abi::*;
use crate::calls::{communicator, datatype, request};
use crate::failure::Result;
use rankwire_engine::SendMode;

/// Defines the three forms of one mode. They start in the first column, where `cargo xtask codegen` looks for them.
macro_rules! mode {
    (
        $mode:expr;
        pub(crate) unsafe fn $blocking:ident(..);
        pub(crate) unsafe fn $nonblocking:ident(..);
        pub(crate) unsafe fn $persistent:ident(..);
    ) => {
        mode!($blocking, send, $mode);
        mode!($nonblocking, start_send, $mode, made);
        mode!($persistent, prepare_send, $mode, made);
    };
    ($name:ident, $method:ident, $mode:expr $(, $request:ident)?) => {
        #[inline(always)]
        pub(crate) unsafe fn $name(
            buf: *const c_void,
            count: i64,
            datatype: DatatypeHandle,
            dest: c_int,
            tag: c_int,
            comm: CommHandle,
            $($request: &Cell<RequestHandle>,)?
        ) -> Result {
            let comm = communicator::id(comm)?;
            // SAFETY: the program lends the memory until the send completes.
            let data = unsafe { datatype::buffer(buf, count, datatype) }?;
            let _outcome = request::engine()?.$method(comm, party(dest), exact(tag), $mode, data)?;
            $($request.set(request::handle(_outcome));)?
            Ok(())
        }
    };
}

mode! { SendMode::Standard;
pub(crate) unsafe fn send(..);
pub(crate) unsafe fn isend(..);
pub(crate) unsafe fn send_init(..);
}

mode! { SendMode::Synchronous;
pub(crate) unsafe fn ssend(..);
pub(crate) unsafe fn issend(..);
pub(crate) unsafe fn ssend_init(..);
}

mode! { SendMode::Buffered;
pub(crate) unsafe fn bsend(..);
pub(crate) unsafe fn ibsend(..);
pub(crate) unsafe fn bsend_init(..);
}

mode! { SendMode::Ready;
pub(crate) unsafe fn rsend(..);
pub(crate) unsafe fn irsend(..);
pub(crate) unsafe fn rsend_init(..);
}
