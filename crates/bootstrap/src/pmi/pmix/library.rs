//! The calls of PMIx's client library, behind safe methods.

use super::abi::{self, ByteObject, Data, Info, Proc, Status, Value};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use std::error::Error;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::{null, null_mut};

/// Open MPI up to 4.0 renames the functions of the copy that it bundles.
const PREFIXES: [&str; 3] = ["", "OPAL_MCA_PMIX3X_", "OPAL_MCA_PMIX2X_"];

/// `pmix_notification_fn_t`.
type Handler =
    extern "C" fn(usize, Status, *const Proc, *mut Info, usize, *mut Info, usize, *const c_void, *mut c_void);

pub struct Functions {
    init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> Status,
    finalize: unsafe extern "C" fn(*const Info, usize) -> Status,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Proc, usize) -> Status,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> Status,
    commit: unsafe extern "C" fn() -> Status,
    fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> Status,
    get: unsafe extern "C" fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> Status,
    /// Its result is left out, since it has none before version 4.
    register_event_handler:
        unsafe extern "C" fn(*const Status, usize, *const Info, usize, Handler, *const c_void, *mut c_void),
    error_string: unsafe extern "C" fn(Status) -> *const c_char,
}

/// The loader's own words.
fn explain(error: libloading::Error) -> String {
    error.source().unwrap_or(&error).to_string()
}

/// # Safety
/// `F` must be the type of the function `PMIx_{name}`, and the library must stay loaded.
unsafe fn function<F: Copy>(library: &Library, name: &str) -> Result<F, String> {
    // SAFETY: passed on to the caller.
    let [plain, renamed @ ..] = PREFIXES.map(|prefix| unsafe { library.get::<F>(&*format!("{prefix}PMIx_{name}")) });
    renamed.into_iter().flatten().next().map_or(plain, Ok).map(|symbol| *symbol).map_err(explain)
}

impl Functions {
    /// Loads `file` for good.
    pub fn load(file: &Path) -> Result<Self, String> {
        // SAFETY: a library that has these functions is PMIx's, in which they have these types. It is never unloaded.
        unsafe {
            // Before version 4 its plug-ins expect its symbols to be global.
            let library = ManuallyDrop::new(Library::open(Some(file), RTLD_LAZY | RTLD_GLOBAL).map_err(explain)?);
            Ok(Self {
                init: function(&library, "Init")?,
                finalize: function(&library, "Finalize")?,
                abort: function(&library, "Abort")?,
                put: function(&library, "Put")?,
                commit: function(&library, "Commit")?,
                fence: function(&library, "Fence")?,
                get: function(&library, "Get")?,
                register_event_handler: function(&library, "Register_event_handler")?,
                error_string: function(&library, "Error_string")?,
            })
        }
    }

    fn check(&self, name: &str, status: Status) -> Result<(), String> {
        if status == abi::SUCCESS {
            return Ok(());
        }
        // SAFETY: it returns a static string for any status.
        let meaning = unsafe { CStr::from_ptr((self.error_string)(status)) };
        Err(format!("PMIx_{name} failed with {} ({status})", meaning.to_string_lossy()))
    }

    /// Connects to the server that the environment names. The library starts a thread, which is a copy of this one in
    /// its name and its blocked signals.
    pub fn connect(self) -> Result<Client, String> {
        static LOSSES: [Status; 2] = [abi::ERR_LOST_CONNECTION, abi::ERR_LOST_CONNECTION_TO_SERVER];
        let mut me = Proc { nspace: [0; 256], rank: 0 };
        // SAFETY: it only fills `me`.
        self.check("Init", unsafe { (self.init)(&mut me, null(), 0) })?;
        // SAFETY: the codes and the handler outlive the library's thread, and the callback is optional.
        unsafe { (self.register_event_handler)(LOSSES.as_ptr(), LOSSES.len(), null(), 0, lost, null(), null_mut()) };
        Ok(Client { functions: self, me })
    }
}

/// Its last arguments would pass the event on to other handlers, which have no more use for it.
extern "C" fn lost(
    _: usize,
    _: Status,
    _: *const Proc,
    _: *mut Info,
    _: usize,
    _: *mut Info,
    _: usize,
    _: *const c_void,
    _: *mut c_void,
) {
    super::server_is_lost();
}

/// A connection to the server. Any thread may use it, and each call blocks.
pub struct Client {
    functions: Functions,
    me: Proc,
}

/// A value that `PMIx_Get` has allocated.
struct Fetched(*mut Value);

impl Fetched {
    fn number(&self) -> Option<u32> {
        // SAFETY: the value is alive, and its kind says which member is set.
        unsafe { ((*self.0).kind == abi::UINT32).then(|| (*self.0).data.uint32) }
    }

    fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: as above; and the value owns the bytes.
        unsafe {
            let object = ((*self.0).kind == abi::BYTE_OBJECT).then(|| (*self.0).data.bo)?;
            (!object.bytes.is_null()).then(|| std::slice::from_raw_parts(object.bytes, object.size))
        }
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        let bytes = self.bytes().map_or(null(), <[u8]>::as_ptr);
        // SAFETY: both come from `malloc`. The headers' macros free them so, and only recent versions have a function.
        unsafe {
            libc::free(bytes.cast_mut().cast());
            libc::free(self.0.cast());
        }
    }
}

impl Client {
    /// Sets a value of this rank's, and hands it to the server.
    pub fn put(&self, key: &CStr, bytes: &[u8]) -> Result<(), String> {
        let mut value = Value { kind: abi::BYTE_OBJECT, data: Data { whole: [0; 3] } };
        value.data.bo = ByteObject { bytes: bytes.as_ptr(), size: bytes.len() };
        // SAFETY: it copies the key and the value before it returns.
        self.functions.check("Put", unsafe { (self.functions.put)(abi::GLOBAL, key.as_ptr(), &value) })?;
        // SAFETY: it takes no arguments.
        self.functions.check("Commit", unsafe { (self.functions.commit)() })
    }

    /// A barrier of the whole job. If it `collects`, it brings all ranks' values to every host.
    pub fn fence(&self, collects: bool) -> Result<(), String> {
        let (job, collect) = (Proc { rank: abi::RANK_WILDCARD, ..self.me }, Info::flag(abi::COLLECT_DATA));
        let (options, count) = if collects { (&raw const collect, 1) } else { (null(), 0) };
        // SAFETY: it reads one process and `count` options.
        self.functions.check("Fence", unsafe { (self.functions.fence)(&job, 1, options, count) })
    }

    fn get(&self, rank: u32, key: &CStr, option: Option<&Info>) -> Result<Fetched, String> {
        let (owner, mut value) = (Proc { rank, ..self.me }, null_mut());
        let (options, count) = option.map_or((null(), 0), |option| (&raw const *option, 1));
        // SAFETY: it reads the process, the key and `count` options, and sets `value`.
        let status = unsafe { (self.functions.get)(&owner, key.as_ptr(), options, count, &mut value) };
        self.functions.check("Get", status)?;
        if value.is_null() { Err(format!("{key:?} has no value")) } else { Ok(Fetched(value)) }
    }

    /// What `rank` has put under `key`.
    pub fn bytes(&self, rank: u32, key: &CStr) -> Result<Vec<u8>, String> {
        self.get(rank, key, None)?.bytes().map(<[u8]>::to_vec).ok_or_else(|| format!("{key:?} came back damaged"))
    }

    /// A number that the server gave when this process connected, if it did.
    pub fn number(&self, rank: u32, key: &CStr) -> Option<u32> {
        self.get(rank, key, Some(&Info::flag(abi::OPTIONAL))).ok()?.number()
    }

    /// Asks the server to end the whole job. It may do so before it answers.
    pub fn abort(&self, status: u8) {
        // SAFETY: it reads the message, and no processes means all.
        unsafe { (self.functions.abort)(status.into(), c"MPI_Abort".as_ptr(), null(), 0) };
    }

    /// Disconnects. The library fails any later call.
    pub fn finalize(&self) -> Result<(), String> {
        // SAFETY: it is given no options.
        self.functions.check("Finalize", unsafe { (self.functions.finalize)(null(), 0) })
    }
}
