//! Loads libfabric, and asks what it offers.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::os::unix::{Library as Loaded, RTLD_LOCAL, RTLD_NOW};
use rankwire_transport::LinkError;

use super::abi::*;
use crate::provider::Provider;

const SONAME: &str = "libfabric.so.1";
const OLDEST_VERSION: u32 = 1 << 16 | 11;
/// The interface that is asked for. From this one on, efa uses the adapter's RDMA without being told to.
const WANTED_VERSION: u32 = 1 << 16 | 18;
/// libpsm_infinipath, which libfabric may bring with it, takes these for itself as it is loaded.
const STOLEN_SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT, libc::SIGINT, libc::SIGTERM];

/// libfabric's exported functions. It is never unloaded, because its providers patch the C library and start threads.
pub(super) struct Library {
    version: u32,
    getinfo: unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int,
    dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    freeinfo: unsafe extern "C" fn(*mut fi_info),
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
    pub fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, Any) -> c_int,
}

impl Library {
    fn get() -> Result<&'static Self, LinkError> {
        static LIBRARY: OnceLock<Result<Library, LinkError>> = OnceLock::new();
        LIBRARY.get_or_init(Self::load_and_check).as_ref().map_err(Clone::clone)
    }

    fn load_and_check() -> Result<Self, LinkError> {
        let library = keeping_signal_handlers(Self::load).map_err(|error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            LinkError(format!("cannot load libfabric ({cause}); install it, or add its folder to LD_LIBRARY_PATH"))
        })?;
        if library.version < OLDEST_VERSION {
            let [has, needs] = [library.version, OLDEST_VERSION].map(|it| format!("{}.{}", it >> 16, it & 0xffff));
            return Err(LinkError(format!("libfabric has version {has}, but {needs} or later is needed")));
        }
        super::exit::watch_for_exit();
        Ok(library)
    }

    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: the library of this name has these functions with these types, and stays loaded.
        unsafe {
            let loaded = Box::leak(Box::new(Loaded::open(Some(SONAME), RTLD_NOW | RTLD_LOCAL)?));
            Ok(Self {
                version: loaded.get::<unsafe extern "C" fn() -> u32>("fi_version")?(),
                getinfo: *loaded.get("fi_getinfo")?,
                dupinfo: *loaded.get("fi_dupinfo")?,
                freeinfo: *loaded.get("fi_freeinfo")?,
                strerror: *loaded.get("fi_strerror")?,
                fabric: *loaded.get("fi_fabric")?,
            })
        }
    }

    /// The words for an error's number, of either sign.
    pub fn explain(&self, number: c_int) -> String {
        // SAFETY: it gives a string for any number.
        unsafe { text((self.strerror)(number.abs())) }
    }

    /// Makes an error of what a function called `name` has returned.
    pub fn check(&self, name: &str, returned: c_int) -> Result<(), LinkError> {
        if returned < 0 { Err(LinkError(format!("{name} failed: {}", self.explain(returned)))) } else { Ok(()) }
    }
}

fn keeping_signal_handlers<R>(work: impl FnOnce() -> R) -> R {
    let before = STOLEN_SIGNALS.map(|signal| {
        let mut action = MaybeUninit::uninit();
        // SAFETY: it only fills `action`, and cannot fail for these signals.
        unsafe { libc::sigaction(signal, null(), action.as_mut_ptr()) };
        (signal, action)
    });
    let result = work();
    for (signal, action) in before {
        // SAFETY: this is what the process had a moment ago.
        unsafe { libc::sigaction(signal, action.as_ptr(), null_mut()) };
    }
    result
}

/// # Safety
/// `start` must be null or a C string.
pub(super) unsafe fn text(start: *const c_char) -> String {
    // SAFETY: passed on to the caller.
    if start.is_null() { String::new() } else { unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned() }
}

/// The providers and devices that can do what the transport needs.
pub(crate) struct Offers {
    pub(super) library: &'static Library,
    first: *mut fi_info,
}

impl Offers {
    pub fn ask() -> Result<Self, LinkError> {
        let (library, mut first) = (Library::get()?, null_mut());
        // SAFETY: a copy of nothing is a zeroed description that has all its parts. It is freed after its one use.
        let returned = unsafe {
            let hints = (library.dupinfo)(null()).as_mut().ok_or_else(|| LinkError("out of memory".into()))?;
            hints.caps = FI_MSG | FI_TAGGED | FI_SEND | FI_RECV;
            hints.caps |= FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
            // Every operation has a context of the larger size, and one piece of memory.
            hints.mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV;
            (*hints.ep_attr).r#type = FI_EP_RDM;
            let (sending, receiving, domain) = (&mut *hints.tx_attr, &mut *hints.rx_attr, &mut *hints.domain_attr);
            (sending.msg_order, receiving.msg_order) = (FI_ORDER_SAS, FI_ORDER_SAS);
            // opx writes no completion without this.
            (sending.op_flags, receiving.op_flags) = (FI_COMPLETION, FI_COMPLETION);
            (domain.threading, domain.data_progress) = (FI_THREAD_DOMAIN, FI_PROGRESS_MANUAL);
            // So a packet that finds no buffer waits for one.
            domain.resource_mgmt = FI_RM_ENABLED;
            domain.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
            let returned = (library.getinfo)(library.version.min(WANTED_VERSION), null(), null(), 0, hints, &mut first);
            (library.freeinfo)(hints);
            returned
        };
        if returned == -FI_ENODATA {
            return Ok(Self { library, first: null_mut() });
        }
        library.check("fi_getinfo", returned).map(|()| Self { library, first })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = *mut fi_info> {
        let present = |info: *mut fi_info| (!info.is_null()).then_some(info);
        // SAFETY: the list lives as long as `self`.
        std::iter::successors(present(self.first), move |&info| present(unsafe { (*info).next }))
    }

    pub fn describe(&self) -> Vec<Provider> {
        // SAFETY: libfabric has filled these in, and only `nic` and its parts may be missing.
        let describe = |info: *mut fi_info| unsafe {
            let (info, nic) = (&*info, (*info).nic.as_ref());
            let bus = nic.and_then(|nic| nic.bus_attr.as_ref()).filter(|bus| bus.bus_type == FI_BUS_PCI);
            let address =
                (!info.src_addr.is_null()).then(|| std::slice::from_raw_parts(info.src_addr.cast(), info.src_addrlen));
            Provider {
                name: text((*info.fabric_attr).prov_name),
                domain: text((*info.domain_attr).name),
                ip: address.and_then(|address| ip_of(info.addr_format, address)),
                numa_node: bus.and_then(|bus| numa_node_of(&bus.attr)),
                is_down: nic.and_then(|nic| nic.link_attr.as_ref()).is_some_and(|link| link.state == FI_LINK_DOWN),
            }
        };
        self.all().map(describe).collect()
    }
}

impl Drop for Offers {
    fn drop(&mut self) {
        // SAFETY: the list is ours, and may be empty.
        unsafe { (self.library.freeinfo)(self.first) }
    }
}

fn ip_of(format: u32, address: &[u8]) -> Option<IpAddr> {
    use std::mem::offset_of;
    match format {
        FI_SOCKADDR_IN => Some((*address.get(offset_of!(libc::sockaddr_in, sin_addr)..)?.first_chunk::<4>()?).into()),
        FI_SOCKADDR_IN6 => {
            Some((*address.get(offset_of!(libc::sockaddr_in6, sin6_addr)..)?.first_chunk::<16>()?).into())
        }
        _ => None,
    }
}

fn numa_node_of(&fi_pci_attr { domain_id, bus_id, device_id, function_id }: &fi_pci_attr) -> Option<u16> {
    let file = format!("/sys/bus/pci/devices/{domain_id:04x}:{bus_id:02x}:{device_id:02x}.{function_id:x}/numa_node");
    std::fs::read_to_string(file).ok()?.trim().parse().ok()
}
