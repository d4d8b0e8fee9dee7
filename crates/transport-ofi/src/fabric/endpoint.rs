//! A reliable datagram endpoint with all that belongs to it. It hides which mode and registration bits the provider has.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::hash::{BuildHasher, RandomState};
use std::mem::{self, MaybeUninit};
use std::ptr::{NonNull, null_mut};

use libc::iovec;
use rankwire_transport::LinkError;

use super::abi::*;
use super::library::{Library, Offers, text};

/// How many completions are read at once.
const BATCH: usize = 16;

/// One of libfabric's objects, which is closed when this is dropped.
struct Object<T>(NonNull<T>);

// SAFETY: in the threading model that is asked for, any thread may use a domain's objects, one at a time.
unsafe impl<T> Send for Object<T> {}

impl<T> Object<T> {
    fn open(library: &Library, name: &str, open: impl FnOnce(*mut *mut T) -> c_int) -> Result<Self, LinkError> {
        let mut object = null_mut();
        library.check(name, open(&mut object))?;
        NonNull::new(object).map(Self).ok_or_else(|| LinkError(format!("{name} gave nothing")))
    }

    fn get(&self) -> *mut T {
        self.0.as_ptr()
    }

    /// Every object begins with one.
    fn fid(&self) -> *mut fid {
        self.get().cast()
    }

    fn bind<U>(&self, other: &Object<U>, flags: u64) -> c_int {
        // SAFETY: both are open.
        unsafe { ((*(*self.fid()).ops).bind)(self.fid(), other.fid(), flags) }
    }

    fn enable(&self) -> c_int {
        // SAFETY: it is open, and the command takes no argument.
        unsafe { ((*(*self.fid()).ops).control)(self.fid(), FI_ENABLE, null_mut()) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: it is open, and is not used again. One that others still depend on refuses, and is leaked.
        unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
    }
}

/// What memory is registered for.
#[derive(Clone, Copy)]
#[repr(u64)]
pub(crate) enum Access {
    Packets = FI_SEND | FI_RECV | FI_READ | FI_WRITE,
    /// All that a message's buffer may be used for.
    Messages = FI_READ | FI_WRITE | FI_REMOTE_READ,
    ReadInto = FI_READ,
    WriteFrom = FI_WRITE,
    PeersRead = FI_REMOTE_READ,
    PeersReadAndWrite = FI_REMOTE_READ | FI_REMOTE_WRITE,
}

/// Registered memory. It must be dropped before its endpoint.
pub(crate) struct Registration {
    region: Object<fid_mr>,
    /// The address in this process that a peer calls 0.
    origin: usize,
}

// SAFETY: shared, it only gives the key and the descriptor, which do not change.
unsafe impl Sync for Registration {}

impl Registration {
    /// What a peer calls the byte at `place`.
    pub fn address_of(&self, place: *const u8) -> u64 {
        (place.expose_provenance() - self.origin) as u64
    }

    /// It is never `u64::MAX`.
    pub fn key(&self) -> u64 {
        // SAFETY: it is open.
        unsafe { (*self.region.get()).key }
    }
}

/// The memory of an operation in this process.
#[derive(Clone, Copy)]
pub(crate) struct Local<'a> {
    pub start: *mut u8,
    pub length: usize,
    /// If the provider [needs one](Endpoint::needs_local_registration).
    pub registration: Option<&'a Registration>,
}

impl Local<'_> {
    fn descriptor(&self) -> Any {
        // SAFETY: it is open.
        self.registration.map_or(null_mut(), |it| unsafe { (*it.region.get()).mem_desc })
    }

    fn vector(&self) -> iovec {
        iovec { iov_base: self.start.cast(), iov_len: self.length }
    }
}

/// A place in a peer's memory.
#[derive(Clone, Copy)]
pub(crate) struct Remote {
    pub destination: u64,
    pub address: u64,
    pub key: u64,
}

/// Whether the provider has taken an operation. `false` means that it must be offered again after reading completions.
pub(crate) type Posted = Result<bool, LinkError>;

/// The end of an operation.
pub(crate) struct Completion {
    /// The one that it was posted with.
    pub slot: usize,
    /// For a receive, the length of the packet.
    pub outcome: Result<usize, LinkError>,
}

/// `fi_context2`, which belongs to the provider while an operation is under way.
type Context = UnsafeCell<[usize; 8]>;

/// Each operation that completes is posted with a *slot*, a number that no other has until then.
pub(crate) struct Endpoint {
    // In the order in which they must be closed.
    endpoint: Object<fid_ep>,
    completions: Object<fid_cq>,
    addresses: Object<fid_av>,
    domain: Object<fid_domain>,
    _fabric: Object<fid_fabric>,
    contexts: Box<[Context]>,
    library: &'static Library,
    mr_mode: c_int,
    /// The bits that a key of our own choice may have.
    key_mask: u64,
    /// Keys cannot be guessed: they are a count, hashed with a random seed.
    keys: (RandomState, u64),
    /// The longest packet for [`Endpoint::inject`].
    pub inject_size: usize,
    /// The longest read or write.
    pub longest_operation: usize,
    /// How many receives may be posted.
    pub most_receives: usize,
}

impl Endpoint {
    /// Opens the offer of this `index`, with so many `slots`. Only one that `can_wait` may be asked to.
    pub fn open(offers: &Offers, index: usize, slots: usize, can_wait: bool) -> Result<Self, LinkError> {
        let (library, info) = (offers.library, offers.all().nth(index).expect("it is one of the offers"));
        // SAFETY: each call is given objects that are open, and attributes for which zero is the default.
        unsafe {
            let attributes = &*(*info).domain_attr;
            let fabric =
                Object::open(library, "fi_fabric", |it| (library.fabric)((*info).fabric_attr, it, null_mut()))?;
            let open_domain = (*(*fabric.get()).ops).domain;
            let domain = Object::open(library, "fi_domain", |it| open_domain(fabric.get(), info, it, null_mut()))?;
            let calls = &*(*domain.get()).ops;
            let mut table = fi_av_attr { r#type: attributes.av_type, ..mem::zeroed() };
            let addresses =
                Object::open(library, "fi_av_open", |it| (calls.av_open)(domain.get(), &mut table, it, null_mut()))?;
            // `FI_WAIT_FD` would add an epoll set that the kernel must tell of every packet, even while nobody waits.
            let wait_obj = if can_wait { FI_WAIT_POLLFD } else { FI_WAIT_NONE };
            // The size is the provider's own. cxi sizes its queue of events by it, and ends the process if that overflows.
            let mut queue = fi_cq_attr { format: FI_CQ_FORMAT_MSG, wait_obj, ..mem::zeroed() };
            let completions =
                Object::open(library, "fi_cq_open", |it| (calls.cq_open)(domain.get(), &mut queue, it, null_mut()))?;
            let endpoint =
                Object::open(library, "fi_endpoint", |it| (calls.endpoint)(domain.get(), info, it, null_mut()))?;
            library.check("fi_ep_bind", endpoint.bind(&addresses, 0))?;
            library.check("fi_ep_bind", endpoint.bind(&completions, FI_SEND | FI_RECV))?;
            library.check("fi_enable", endpoint.enable())?;
            Ok(Self {
                endpoint,
                completions,
                addresses,
                domain,
                _fabric: fabric,
                contexts: (0..slots).map(|_| Context::default()).collect(),
                library,
                mr_mode: attributes.mr_mode,
                // One bit short, as all ones is no key.
                key_mask: (1 << (8 * attributes.mr_key_size.clamp(1, 8) - 1)) - 1,
                keys: (RandomState::new(), 0),
                inject_size: (*(*info).tx_attr).inject_size,
                longest_operation: (*(*info).ep_attr).max_msg_size,
                most_receives: (*(*info).rx_attr).size,
            })
        }
    }

    /// What peers [insert](Endpoint::insert).
    pub fn name(&self) -> Result<Vec<u8>, LinkError> {
        let mut name = vec![0; FI_NAME_MAX];
        loop {
            let mut length = name.len();
            // SAFETY: it writes at most `length` bytes.
            let returned =
                unsafe { ((*(*self.endpoint.get()).cm).getname)(self.endpoint.fid(), name.as_mut_ptr(), &mut length) };
            let has_grown = length > name.len();
            name.resize(length, 0);
            if returned != -FI_ETOOSMALL || !has_grown {
                return self.library.check("fi_getname", returned).map(|()| name);
            }
        }
    }

    /// The destination by which operations reach the endpoint called `name`, which is of the same provider.
    pub fn insert(&mut self, name: &[u8]) -> Result<u64, LinkError> {
        // The provider is not told its length, and takes some names for strings.
        let (padded, mut destination) = ([name, &[0; 4 * FI_NAME_MAX]].concat(), FI_ADDR_UNSPEC);
        let table = self.addresses.get();
        // SAFETY: it reads one name, and writes one destination.
        let count = unsafe { ((*(*table).ops).insert)(table, padded.as_ptr(), 1, &mut destination, 0, null_mut()) };
        self.library.check("fi_av_insert", count)?;
        if count == 1 { Ok(destination) } else { Err(LinkError("the provider refuses the address".into())) }
    }

    /// Whether the local memory of operations must be registered.
    pub fn needs_local_registration(&self) -> bool {
        self.mr_mode & FI_MR_LOCAL != 0
    }

    /// # Safety
    /// The memory must stay valid for `access` until the result is dropped.
    pub unsafe fn register(
        &mut self,
        start: *mut u8,
        length: usize,
        access: Access,
    ) -> Result<Registration, LinkError> {
        self.keys.1 += 1;
        // Under `FI_MR_PROV_KEY` it is ignored. If it is taken, the call fails, which callers must allow for anyway.
        let (key, domain) = (self.keys.0.hash_one(self.keys.1) & self.key_mask, &self.domain);
        // SAFETY: the domain is open, and the rest is passed on to the caller.
        let region = Object::open(self.library, "fi_mr_reg", |it| unsafe {
            ((*(*domain.get()).mr).reg)(domain.fid(), start.cast(), length, access as u64, 0, key, 0, it, null_mut())
        })?;
        if self.mr_mode & FI_MR_ENDPOINT != 0 {
            self.library.check("fi_mr_bind", region.bind(&self.endpoint, 0))?;
            self.library.check("fi_mr_enable", region.enable())?;
        }
        let is_virtual = self.mr_mode & (FI_MR_VIRT_ADDR | FI_MR_BASIC) != 0;
        let registration = Registration { region, origin: if is_virtual { 0 } else { start.addr() } };
        let has_key = registration.key() != FI_KEY_NOTAVAIL || access as u64 & FI_REMOTE_READ == 0;
        if has_key { Ok(registration) } else { Err(LinkError("the provider gave no key".into())) }
    }

    fn context(&self, slot: usize) -> Any {
        self.contexts[slot].get().cast()
    }

    #[inline]
    fn posted(&self, name: &str, returned: isize) -> Posted {
        match returned as c_int {
            0 => Ok(true),
            returned if returned == -FI_EAGAIN => Ok(false),
            returned => self.library.check(name, returned).map(|()| true),
        }
    }

    /// Sends a packet that the provider copies at once. It has no completion.
    pub fn inject(&mut self, destination: u64, packet: &[u8]) -> Posted {
        let endpoint = self.endpoint.get();
        // SAFETY: the packet is read only during the call.
        let returned = unsafe { ((*(*endpoint).msg).inject)(endpoint, packet.as_ptr(), packet.len(), destination) };
        self.posted("fi_inject", returned)
    }

    /// If the send `is_confirmed`, it completes only once the peer's side has the packet.
    ///
    /// # Safety
    /// Here and below, the local memory must stay valid, and be left alone, until the operation has completed or the
    /// endpoint has been dropped.
    pub unsafe fn send(&mut self, slot: usize, local: Local, destination: u64, is_confirmed: bool) -> Posted {
        let (endpoint, context, mut descriptor) = (self.endpoint.get(), self.context(slot), local.descriptor());
        // SAFETY: passed on to the caller.
        let returned = unsafe {
            let calls = &*(*endpoint).msg;
            if is_confirmed {
                let (msg_iov, desc) = (&local.vector(), &raw mut descriptor);
                let message = fi_msg { msg_iov, desc, iov_count: 1, addr: destination, context, data: 0 };
                (calls.sendmsg)(endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
            } else {
                (calls.send)(endpoint, local.start, local.length, descriptor, destination, context)
            }
        };
        self.posted("fi_send", returned)
    }

    /// # Safety
    /// See [`Endpoint::send`].
    pub unsafe fn receive(&mut self, slot: usize, local: Local) -> Posted {
        let (endpoint, context) = (self.endpoint.get(), self.context(slot));
        // SAFETY: passed on to the caller.
        let returned = unsafe {
            ((*(*endpoint).msg).recv)(endpoint, local.start, local.length, local.descriptor(), FI_ADDR_UNSPEC, context)
        };
        self.posted("fi_recv", returned)
    }

    /// Sends bytes that only [`Endpoint::receive_tagged`] with the same `tag` takes.
    ///
    /// # Safety
    /// See [`Endpoint::send`].
    pub unsafe fn send_tagged(&mut self, slot: usize, local: Local, destination: u64, tag: u64) -> Posted {
        let (endpoint, context, descriptor) = (self.endpoint.get(), self.context(slot), local.descriptor());
        // SAFETY: passed on to the caller.
        let returned = unsafe {
            ((*(*endpoint).tagged).send)(endpoint, local.start, local.length, descriptor, destination, tag, context)
        };
        self.posted("fi_tsend", returned)
    }

    /// # Safety
    /// See [`Endpoint::send`].
    pub unsafe fn receive_tagged(&mut self, slot: usize, local: Local, tag: u64) -> Posted {
        let (endpoint, context, descriptor) = (self.endpoint.get(), self.context(slot), local.descriptor());
        // SAFETY: passed on to the caller.
        let returned = unsafe {
            ((*(*endpoint).tagged).recv)(
                endpoint,
                local.start,
                local.length,
                descriptor,
                FI_ADDR_UNSPEC,
                tag,
                0,
                context,
            )
        };
        self.posted("fi_trecv", returned)
    }

    /// Makes a receive fail, unless its bytes have begun to arrive.
    pub fn cancel(&mut self, slot: usize) {
        // SAFETY: the endpoint is open, and a context that the provider does not have is ignored.
        unsafe { ((*(*self.endpoint.get()).ops).cancel)(self.endpoint.fid(), self.context(slot)) };
    }

    /// Reads or writes a peer's memory. A write completes only once the peer can see it.
    ///
    /// # Safety
    /// See [`Endpoint::send`].
    pub unsafe fn access(&mut self, slot: usize, local: Local, remote: Remote, is_write: bool) -> Posted {
        let (endpoint, mut descriptor) = (self.endpoint.get(), local.descriptor());
        let (here, there) = (local.vector(), fi_rma_iov { addr: remote.address, len: local.length, key: remote.key });
        let message = fi_msg_rma {
            msg_iov: &here,
            desc: &mut descriptor,
            iov_count: 1,
            addr: remote.destination,
            rma_iov: &there,
            rma_iov_count: 1,
            context: self.context(slot),
            data: 0,
        };
        // SAFETY: passed on to the caller.
        unsafe {
            let calls = &*(*endpoint).rma;
            match is_write {
                true => {
                    self.posted("fi_write", (calls.writemsg)(endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE))
                }
                false => self.posted("fi_read", (calls.readmsg)(endpoint, &message, FI_COMPLETION)),
            }
        }
    }

    /// Lets the provider make progress, and adds some of the operations that have ended to `ended`. It waits for one
    /// for at most so many `milliseconds`.
    pub fn read_completions(&mut self, ended: &mut Vec<Completion>, milliseconds: u8) -> Result<(), LinkError> {
        let (queue, mut entries) =
            (self.completions.get(), [const { MaybeUninit::<fi_cq_msg_entry>::uninit() }; BATCH]);
        // SAFETY: there is room for so many entries of the queue's format.
        let count = unsafe {
            let (calls, entries) = (&*(*queue).ops, entries.as_mut_ptr().cast());
            match milliseconds {
                0 => (calls.read)(queue, entries, BATCH),
                _ => (calls.sread)(queue, entries, BATCH, null_mut(), milliseconds.into()),
            }
        } as c_int;
        if count == -FI_EAVAIL {
            ended.extend(self.read_failure());
        } else if count != -FI_EAGAIN && count != -FI_EINTR {
            self.library.check("fi_cq_read", count)?;
            ended.extend(entries[..count as usize].iter().filter_map(|entry| {
                // SAFETY: the provider has written this many.
                let entry = unsafe { entry.assume_init_ref() };
                Some(Completion { slot: self.slot_of(entry.op_context)?, outcome: Ok(entry.len) })
            }));
        }
        Ok(())
    }

    /// An injected packet that fails has none.
    fn slot_of(&self, context: Any) -> Option<usize> {
        let slot = context.addr().wrapping_sub(self.contexts.as_ptr().addr()) / size_of::<Context>();
        (slot < self.contexts.len()).then_some(slot)
    }

    #[cold]
    fn read_failure(&mut self) -> Option<Completion> {
        let (queue, mut room) = (self.completions.get(), [0; 256]);
        // SAFETY: an entry of zeros leaves the details in the provider's memory, which lasts until the next read.
        let (entry, details) = unsafe {
            let (calls, mut entry) = (&*(*queue).ops, mem::zeroed::<fi_cq_err_entry>());
            if (calls.readerr)(queue, &mut entry, 0) != 1 {
                return None;
            }
            let details = (entry.prov_errno != 0).then(|| {
                text((calls.strerror)(queue, entry.prov_errno, entry.err_data, room.as_mut_ptr(), room.len() - 1))
            });
            (entry, details)
        };
        let cause = self.library.explain(entry.err);
        let details = details.filter(|it| *it != cause).map(|it| format!(" ({it})")).unwrap_or_default();
        let outcome = Err(LinkError(format!("libfabric reports: {cause}{details}")));
        Some(Completion { slot: self.slot_of(entry.op_context)?, outcome })
    }
}
