//! An open adapter, its protection domains and address handles.

use std::ffi::CStr;
use std::mem;
use std::sync::Arc;

use rankwire_transport::LinkError;
use rdma_sys as sys;

use super::handle::{Handle, check};
use super::library::{library, load};
use crate::atomics::Atomics;
use crate::{Mtu, Path, Port, Selection};

/// As Linux gives IP packets.
const HOP_LIMIT: u8 = 64;
/// `IBV_QPF_GRH_REQUIRED`, among a port's flags.
const GRH_REQUIRED: u8 = 1;

/// An open adapter.
#[derive(Clone)]
pub struct Device(Arc<Handle<sys::ibv_context>>);

/// What a port can do.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes that one request moves.
    pub largest_message: u32,
    /// The most reads and atomic operations under way on one connection, in each direction.
    pub reads: u8,
    /// Whether it has atomic operations.
    pub has_atomics: bool,
    /// Whether those are atomic against the processor's.
    pub shares_atomics: bool,
    /// The most buffers in a shared receive queue.
    pub shared_receives: usize,
}

impl Device {
    /// Opens the adapter called `name`, in such a way that the process may fork.
    pub fn open(name: &str) -> Result<Self, LinkError> {
        load()?;
        let mut count = 0;
        // SAFETY: the list holds `count` devices, each with a name, until it is freed; an open device outlives it.
        unsafe {
            // It fails only if another library has registered memory already, which cannot be mended.
            if (library().ibv_is_fork_initialized)() == sys::IBV_FORK_DISABLED {
                (library().ibv_fork_init)();
            }
            let list = (library().ibv_get_device_list)(&mut count);
            let missing = || {
                LinkError(format!(
                    "libibverbs finds no device '{name}'; install the adapter's provider (ibverbs-providers), load \
                     ib_uverbs, and allow access to /dev/infiniband"
                ))
            };
            if list.is_null() {
                return Err(missing());
            }
            let mut devices = (0..count as usize).map(|index| *list.add(index));
            let found = devices
                .find(|&device| CStr::from_ptr((library().ibv_get_device_name)(device)).to_bytes() == name.as_bytes());
            let action = format!("open {name}");
            let opened = found
                .map(|device| Handle::new(&action, (library().ibv_open_device)(device), library().ibv_close_device));
            (library().ibv_free_device_list)(list);
            Ok(Self(Arc::new(opened.ok_or_else(missing)??)))
        }
    }

    pub(super) fn raw(&self) -> *mut sys::ibv_context {
        self.0.raw()
    }

    fn port(&self, number: u8) -> Result<sys::ibv_port_attr, LinkError> {
        // SAFETY: the context is open, and the struct is plain data that is at least as long as the call expects.
        unsafe {
            let mut port: sys::ibv_port_attr = mem::zeroed();
            check("query the port", (library().ibv_query_port)(self.raw(), number, (&raw mut port).cast()))?;
            Ok(port)
        }
    }

    /// What the port with this number can do.
    pub fn limits(&self, port: u8) -> Result<Limits, LinkError> {
        // SAFETY: the context is open, and the struct is plain data.
        let device = unsafe {
            let mut device: sys::ibv_device_attr = mem::zeroed();
            check("query the device", (library().ibv_query_device)(self.raw(), &mut device))?;
            device
        };
        let atomics = Atomics::reported(device.atomic_cap);
        Ok(Limits {
            largest_message: self.port(port)?.max_msg_sz,
            reads: device.max_qp_rd_atom.min(device.max_qp_init_rd_atom).clamp(0, u8::MAX.into()) as u8,
            has_atomics: atomics != Atomics::None,
            shares_atomics: atomics.serve_accumulates(),
            shared_receives: device.max_srq_wr.max(0) as usize,
        })
    }
}

/// Fills in what the kernel's files lack, or why that cannot be had.
pub(crate) fn queried(port: Port) -> Port {
    let mtu = |code: u32| Mtu::new(128usize.checked_shl(code)?);
    match Device::open(&port.device).and_then(|device| device.port(port.number)) {
        Ok(answer) => Port {
            active_mtu: mtu(answer.active_mtu),
            max_mtu: mtu(answer.max_mtu),
            needs_global_routes: answer.flags & GRH_REQUIRED != 0,
            ..port
        },
        Err(LinkError(why)) => Port { open_error: Some(why), ..port },
    }
}

/// A set of memory and queue pairs that may be used together.
#[derive(Clone)]
pub struct ProtectionDomain(Arc<(Handle<sys::ibv_pd>, Device)>);

impl ProtectionDomain {
    /// An empty one.
    pub fn new(device: &Device) -> Result<Self, LinkError> {
        // SAFETY: the context is open, and is kept with the result.
        let handle = unsafe {
            Handle::new("make a protection domain", (library().ibv_alloc_pd)(device.raw()), library().ibv_dealloc_pd)
        };
        Ok(Self(Arc::new((handle?, device.clone()))))
    }

    pub(super) fn raw(&self) -> *mut sys::ibv_pd {
        self.0.0.raw()
    }
}

/// Where datagrams go.
pub struct AddressHandle {
    pub(super) handle: Handle<sys::ibv_ah>,
    _domain: ProtectionDomain,
}

impl AddressHandle {
    /// For the port at the end of `path`.
    pub fn new(domain: &ProtectionDomain, from: &Selection, path: &Path) -> Result<Self, LinkError> {
        let mut vector = address_vector(from, path);
        // SAFETY: the domain is alive, and is kept with the result.
        let handle = unsafe {
            Handle::new("find a route", (library().ibv_create_ah)(domain.raw(), &mut vector), library().ibv_destroy_ah)
        };
        Ok(Self { handle: handle?, _domain: domain.clone() })
    }
}

pub(super) fn address_vector(from: &Selection, path: &Path) -> sys::ibv_ah_attr {
    // SAFETY: it is plain data.
    let mut vector: sys::ibv_ah_attr = unsafe { mem::zeroed() };
    (vector.dlid, vector.sl, vector.port_num) = (path.lid, from.service_level, from.port.number);
    if let Some(gid) = path.gid {
        vector.is_global = 1;
        vector.grh.dgid.raw = gid.octets();
        (vector.grh.sgid_index, vector.grh.hop_limit) = (from.gid.index, HOP_LIMIT);
        vector.grh.traffic_class = from.traffic_class;
    }
    vector
}
