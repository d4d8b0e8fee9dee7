//! Sends: four modes, each blocking, nonblocking and persistent.
#![allow(unsafe_code)]

use super::{Data, Peer};
use crate::abi::*;
use crate::calls::request;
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
            data: Data, to: Peer, comm: CommHandle, $($request: &Cell<RequestHandle>)?
        ) -> Result {
            let comm = comm_id(comm)?;
            // SAFETY: the program lends the memory until the send completes.
            let data = unsafe { data.buffer() }?;
            let _outcome = engine()?.$method(comm, to.party(), to.tag(), $mode, data)?;
            $($request.set(request::handle(_outcome));)?
            Ok(())
        }
    };
}

mode!(SendMode::Standard; send, isend, send_init);
mode!(SendMode::Synchronous; ssend, issend, ssend_init);
mode!(SendMode::Buffered; bsend, ibsend, bsend_init);
mode!(SendMode::Ready; rsend, irsend, rsend_init);
