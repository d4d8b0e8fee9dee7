//! libibverbs, loaded on first use, so that a program starts on a host that lacks it.
//!
//! Of `rdma_sys` only the types may be used, and the functions that call through an object's own table. Naming any
//! other function would make the library a need of the program.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use rankwire_transport::LinkError;
use rdma_sys::*;

const NAME: &str = "libibverbs.so.1";

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Library {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn open() -> Result<Self, libloading::Error> {
                // SAFETY: the library is libibverbs, which has these functions with these types.
                unsafe {
                    let loaded = libloading::Library::new(NAME)?;
                    Ok(Self { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
                }
            }
        }

        /// It is never called, and compiles only if the types are those of the header.
        #[cfg(test)]
        fn _linked(_loaded: libloading::Library) -> Library {
            Library { $($name,)* _loaded }
        }
    };
}

functions! {
    ibv_is_fork_initialized() -> ibv_fork_status;
    ibv_fork_init() -> c_int;
    ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    ibv_free_device_list(*mut *mut ibv_device);
    ibv_get_device_name(*mut ibv_device) -> *const c_char;
    ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    ibv_close_device(*mut ibv_context) -> c_int;
    ibv_query_port(*mut ibv_context, u8, *mut _compat_ibv_port_attr) -> c_int;
    ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    ibv_alloc_pd(*mut ibv_context) -> *mut ibv_pd;
    ibv_dealloc_pd(*mut ibv_pd) -> c_int;
    ibv_create_ah(*mut ibv_pd, *mut ibv_ah_attr) -> *mut ibv_ah;
    ibv_destroy_ah(*mut ibv_ah) -> c_int;
    ibv_reg_mr_iova2(*mut ibv_pd, *mut c_void, usize, u64, c_uint) -> *mut ibv_mr;
    ibv_dereg_mr(*mut ibv_mr) -> c_int;
    ibv_create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
    ibv_destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
    ibv_get_cq_event(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
    ibv_ack_cq_events(*mut ibv_cq, c_uint);
    ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut ibv_cq;
    ibv_destroy_cq(*mut ibv_cq) -> c_int;
    ibv_create_srq(*mut ibv_pd, *mut ibv_srq_init_attr) -> *mut ibv_srq;
    ibv_destroy_srq(*mut ibv_srq) -> c_int;
    ibv_create_qp(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    ibv_destroy_qp(*mut ibv_qp) -> c_int;
    ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_int) -> c_int;
}

pub(super) fn load() -> Result<&'static Library, LinkError> {
    static LIBRARY: OnceLock<Result<Library, LinkError>> = OnceLock::new();
    let explain = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        LinkError(format!("cannot load {NAME} ({cause}); install rdma-core 35 or later"))
    };
    LIBRARY.get_or_init(|| Library::open().map_err(explain)).as_ref().map_err(Clone::clone)
}

/// For whoever holds something that was made from an open device.
pub(super) fn library() -> &'static Library {
    load().expect("a device has been opened")
}
