//! Sends: four modes, each blocking, nonblocking and persistent.
#![allow(unsafe_code)]

use super::{exact, party};
use crate::abi::*;
use crate::calls::{datatype, request};
use crate::failure::Result;
use crate::handles::{comm_id, engine};
use rankwire_engine::SendMode;

/// Defines the three forms of one mode.
macro_rules! mode {
    ($mode:expr; $blocking:ident, $nonblocking:ident, $persistent:ident) => {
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
            let comm = comm_id(comm)?;
            // SAFETY: the program lends the memory until the send completes.
            let data = unsafe { datatype::buffer(buf, count, datatype) }?;
            let _outcome = engine()?.$method(comm, party(dest), exact(tag), $mode, data)?;
            $($request.set(request::handle(_outcome));)?
            Ok(())
        }
    };
}

mode!(SendMode::Standard; send, isend, send_init);
mode!(SendMode::Synchronous; ssend, issend, ssend_init);
mode!(SendMode::Buffered; bsend, ibsend, bsend_init);
mode!(SendMode::Ready; rsend, irsend, rsend_init);
