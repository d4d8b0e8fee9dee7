//! The calls of the CUDA driver. The GPU's addresses are numbers here, and the driver checks them and its handles.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use crate::loader;

/// Why the GPU could not do something, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// The result of work on a GPU.
pub type Result<T> = std::result::Result<T, Error>;

/// A context, stream, event, module or function.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Handle(usize);

/// The stream of calls that name none.
pub(crate) const DEFAULT_STREAM: Handle = Handle(1);

pub(crate) type IpcHandle = [u8; 64];

#[repr(C)]
struct ByValue(IpcHandle);

const NOT_READY: c_int = 600;
const HOST_MEMORY: u64 = 1;
const STREAM_NON_BLOCKING: c_uint = 1;
/// The driver raises this to the highest that the GPU has, so that the program's long kernels do not hold messages up.
const STREAM_PRIORITY: c_int = -100;
const EVENT_WITHOUT_TIMING: c_uint = 2;
const PINNED_FOR_ALL_AND_MAPPED: c_uint = 3;
const LAZY_PEER_ACCESS: c_uint = 1;
const RELAXED_CAPTURE: c_int = 2;
const SYNC_MEMOPS: c_int = 6;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        #[allow(non_snake_case, reason = "they are the driver's names")]
        pub(crate) struct Driver {
            $($name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
        }

        impl Driver {
            fn bind(library: NonNull<c_void>) -> Option<Self> {
                // SAFETY: the library stays loaded, and these are the prototypes that `cuda.h` gives its symbols.
                Some(Self { $($name: unsafe {
                    let symbol = libc::dlsym(library.as_ptr(), concat!(stringify!($name), "\0").as_ptr().cast());
                    std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($parameter),*) -> c_int>>(symbol)?
                },)* })
            }
        }
    };
}

functions! {
    cuGetErrorString(c_int, *mut *const c_char);
    cuPointerGetAttributes(c_uint, *const c_int, *const *mut u64, u64);
    cuPointerSetAttribute(*const c_uint, c_int, u64);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetUuid_v2(*mut [u8; 16], c_int);
    cuDeviceTotalMem_v2(*mut u64, c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuCtxGetId(Handle, *mut u64);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuThreadExchangeStreamCaptureMode(*mut c_int);
    cuStreamCreateWithPriority(*mut Handle, c_uint, c_int);
    cuStreamSynchronize(Handle);
    cuEventCreate(*mut Handle, c_uint);
    cuEventRecord(Handle, Handle);
    cuEventQuery(Handle);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemHostAlloc(*mut u64, usize, c_uint);
    cuMemFreeHost(u64);
    cuMemcpyAsync(u64, u64, usize, Handle);
    cuIpcGetMemHandle(*mut IpcHandle, u64);
    cuIpcOpenMemHandle_v2(*mut u64, ByValue, c_uint);
    cuIpcCloseMemHandle(u64);
    cuModuleLoadData(*mut Handle, *const c_char);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuLaunchKernel(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *const *const u8, *const u8);
}

static DRIVER: OnceLock<Option<Driver>> = OnceLock::new();

#[inline]
pub(crate) fn driver() -> Option<&'static Driver> {
    match DRIVER.get() {
        Some(bound) => bound.as_ref(),
        None => loader::driver_library().and_then(|library| DRIVER.get_or_init(|| Driver::bind(library)).as_ref()),
    }
}

/// Whether the program has loaded the CUDA driver by now. [`may_be_loaded`](crate::may_be_loaded) is quicker.
#[cold]
#[inline(never)]
pub fn is_loaded() -> bool {
    driver().is_some()
}

/// Calls the driver. The argument after a semicolon is passed by address, and given back as the call left it.
macro_rules! call {
    ($driver:ident.$name:ident($($before:expr,)* ; $out:expr $(, $after:expr)*)) => {{
        let mut out = $out;
        call!($driver.$name($($before,)* &raw mut out $(, $after)*)).map(|()| out)
    }};
    ($driver:ident.$name:ident($($argument:expr),*)) => {
        // SAFETY: every pointer among the arguments is to a local of the type that the call expects.
        $driver.check(stringify!($name), unsafe { ($driver.$name)($($argument),*) })
    };
}

/// What the driver knows of an address on a GPU.
#[derive(Clone, Copy)]
pub(crate) struct Allocation {
    /// None for memory from a pool, or mapped by hand.
    pub context: Handle,
    pub ordinal: c_int,
    /// No other allocation of this process ever has it.
    pub id: u64,
    pub start: u64,
    pub size: u64,
    pub is_shareable: bool,
    /// `cudaMemcpy` and `cudaMemset` on it return only when they are done.
    pub has_synchronous_copies: bool,
}

/// While it lives, a context is the thread's current one.
pub(crate) struct Entered(&'static Driver);

impl Drop for Entered {
    fn drop(&mut self) {
        let driver = self.0;
        _ = call!(driver.cuCtxPopCurrent_v2(; Handle::default()));
    }
}

impl Driver {
    #[inline]
    fn check(&self, call: &str, code: c_int) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(self.failure(call, code)) }
    }

    #[cold]
    fn failure(&self, call: &str, code: c_int) -> Error {
        let mut text = ptr::null();
        // SAFETY: it stores a C string that lives for ever, or null.
        let text = unsafe {
            (self.cuGetErrorString)(code, &mut text);
            if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
        };
        Error(format!("{call} failed: {} (CUDA error {code})", text.to_string_lossy()))
    }

    /// `None` for the host's memory, pinned or not, and before the program has initialized the driver.
    pub fn allocation(&self, address: u64) -> Option<Allocation> {
        const ATTRIBUTES: [c_int; 8] = [2, 1, 9, 7, 11, 12, 10, SYNC_MEMOPS];
        let mut values = [0; ATTRIBUTES.len()];
        let places = values.each_mut().map(ptr::from_mut);
        // SAFETY: no attribute is wider than its place. A narrower one fills the low end.
        let code = unsafe { (self.cuPointerGetAttributes)(8, ATTRIBUTES.as_ptr(), places.as_ptr(), address) };
        let [kind, context, ordinal, id, start, size, is_shareable, is_synchronous] = values;
        (code == 0 && kind > HOST_MEMORY).then_some(Allocation {
            context: Handle(context as usize),
            ordinal: ordinal as c_int,
            id,
            start,
            size,
            is_shareable: is_shareable != 0,
            has_synchronous_copies: is_synchronous != 0,
        })
    }

    pub fn make_copies_synchronous(&self, address: u64) -> Result<()> {
        call!(self.cuPointerSetAttribute(&1, SYNC_MEMOPS, address))
    }

    /// The identity and the bytes of a GPU.
    pub fn device(&self, ordinal: c_int) -> Result<([u8; 16], u64)> {
        let device = call!(self.cuDeviceGet(; 0, ordinal))?;
        Ok((call!(self.cuDeviceGetUuid_v2(; [0; 16], device))?, call!(self.cuDeviceTotalMem_v2(; 0, device))?))
    }

    pub fn primary_context(&self, ordinal: c_int) -> Result<Handle> {
        let device = call!(self.cuDeviceGet(; 0, ordinal))?;
        call!(self.cuDevicePrimaryCtxRetain(; Handle::default(), device))
    }

    /// It changes when the context is reset, which frees all that the context had.
    pub fn context_id(&self, context: Handle) -> Result<u64> {
        call!(self.cuCtxGetId(context, ; 0))
    }

    pub fn enter(&'static self, context: Handle) -> Result<Entered> {
        call!(self.cuCtxPushCurrent_v2(context)).map(|()| Entered(self))
    }

    /// Keeps this thread's calls from spoiling a graph that another thread is capturing.
    pub fn ignore_captures(&self) -> Result<()> {
        call!(self.cuThreadExchangeStreamCaptureMode(; RELAXED_CAPTURE)).map(drop)
    }

    pub fn create_stream(&self) -> Result<Handle> {
        call!(self.cuStreamCreateWithPriority(; Handle::default(), STREAM_NON_BLOCKING, STREAM_PRIORITY))
    }

    pub fn synchronize(&self, stream: Handle) -> Result<()> {
        call!(self.cuStreamSynchronize(stream))
    }

    pub fn create_event(&self) -> Result<Handle> {
        call!(self.cuEventCreate(; Handle::default(), EVENT_WITHOUT_TIMING))
    }

    pub fn record(&self, event: Handle, stream: Handle) -> Result<()> {
        call!(self.cuEventRecord(event, stream))
    }

    pub fn has_happened(&self, event: Handle) -> Result<bool> {
        // SAFETY: it takes no pointer.
        match unsafe { (self.cuEventQuery)(event) } {
            NOT_READY => Ok(false),
            code => self.check("cuEventQuery", code).map(|()| true),
        }
    }

    pub fn allocate(&self, bytes: usize, is_pinned: bool) -> Result<u64> {
        match is_pinned {
            true => call!(self.cuMemHostAlloc(; 0, bytes, PINNED_FOR_ALL_AND_MAPPED)),
            false => call!(self.cuMemAlloc_v2(; 0, bytes)),
        }
    }

    pub fn free(&self, address: u64, is_pinned: bool) -> Result<()> {
        if is_pinned { call!(self.cuMemFreeHost(address)) } else { call!(self.cuMemFree_v2(address)) }
    }

    pub fn copy(&self, stream: Handle, from: u64, into: u64, bytes: usize) -> Result<()> {
        call!(self.cuMemcpyAsync(into, from, bytes, stream))
    }

    pub fn export(&self, start: u64) -> Result<IpcHandle> {
        call!(self.cuIpcGetMemHandle(; [0; 64], start))
    }

    pub fn import(&self, handle: IpcHandle) -> Result<u64> {
        call!(self.cuIpcOpenMemHandle_v2(; 0, ByValue(handle), LAZY_PEER_ACCESS))
    }

    pub fn close_import(&self, start: u64) -> Result<()> {
        call!(self.cuIpcCloseMemHandle(start))
    }

    /// The kernel `run` of some PTX.
    pub fn compile(&self, text: &CStr) -> Result<Handle> {
        let module = call!(self.cuModuleLoadData(; Handle::default(), text.as_ptr()))?;
        call!(self.cuModuleGetFunction(; Handle::default(), module, c"run".as_ptr()))
    }

    /// `arguments` has the bytes of each of the kernel's parameters.
    pub fn launch(&self, stream: Handle, kernel: Handle, grid: (u32, u32), arguments: [&[u8]; 4]) -> Result<()> {
        let arguments = arguments.map(<[u8]>::as_ptr);
        call!(self.cuLaunchKernel(kernel, grid.0, 1, 1, grid.1, 1, 1, 0, stream, arguments.as_ptr(), ptr::null()))
    }
}

/// Has `hook` run when the process exits, before the program's CUDA runtime ends, as that has started earlier.
pub(crate) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: it only keeps the function.
    unsafe { libc::atexit(hook) };
}
