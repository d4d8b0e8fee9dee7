//! What another language or ABI needs of the C library beyond the standard's functions.
//!
//! The library cannot call a program's function whose handles or conventions are not the standard ABI's. So it is given
//! an *adapter* with each such function, and calls that. Handles travel here as their bits.

use crate::{CommHandle, DatatypeHandle, ErrhandlerHandle, OpHandle, c_char, c_int, c_void};

/// A block of 19 elements in `MPI_Type_create_darray`, for which the standard ABI has no way to ask: its
/// `MPI_DISTRIBUTE_DFLT_DARG` is 19.
pub const BLOCK_SIZE_19: c_int = -19;

/// Open MPI's split by hardware thread.
pub const COMM_TYPE_HWTHREAD: c_int = -221;
/// Open MPI's split by core.
pub const COMM_TYPE_CORE: c_int = -222;
/// Open MPI's split by L1 cache.
pub const COMM_TYPE_L1CACHE: c_int = -223;
/// Open MPI's split by L2 cache.
pub const COMM_TYPE_L2CACHE: c_int = -224;
/// Open MPI's split by L3 cache.
pub const COMM_TYPE_L3CACHE: c_int = -225;
/// Open MPI's split by socket.
pub const COMM_TYPE_SOCKET: c_int = -226;
/// Open MPI's split by NUMA node.
pub const COMM_TYPE_NUMA: c_int = -227;
/// Open MPI's split by cluster, which keeps all members together.
pub const COMM_TYPE_CLUSTER: c_int = -228;

/// The type of a handle that is passed as its bits.
#[repr(C)]
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "each is the standard's object of that name")]
pub enum ObjectKind {
    Comm,
    Datatype,
    Win,
    File,
    Session,
}

/// How an attribute's value is given or wanted. C is given the address of a value that Fortran has set.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueForm {
    /// As in C.
    Pointer,
    /// As in Fortran: an integer the size of an address.
    Address,
    /// As in MPI-1's Fortran.
    Integer,
}

/// A program's function, and how to call it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Adapted<Adapter> {
    /// Is given `function` as its first argument.
    pub adapter: Adapter,
    /// The function's address, or 0 for a null pointer.
    pub function: usize,
}

/// What the callbacks of an attribute are told.
#[repr(C)]
pub struct Attribute {
    /// The handle of the object that has it.
    pub object: u64,
    /// Its key.
    pub key: c_int,
    /// Its value, in the form of the key.
    pub value: isize,
    /// The program's state for the key.
    pub state: isize,
}

/// Calls an attribute's copy function.
pub type CopyAdapter = unsafe extern "C" fn(usize, &Attribute, copy: &mut isize, is_copied: &mut c_int) -> c_int;
/// Calls an attribute's delete function.
pub type DeleteAdapter = unsafe extern "C" fn(usize, &Attribute) -> c_int;
/// Calls an error handler, which may throw.
pub type HandlerAdapter = unsafe extern "C-unwind" fn(usize, object: u64, code: &mut c_int);
/// Calls a reduction function.
pub type ReductionAdapter = unsafe extern "C" fn(usize, *mut c_void, inout: *mut c_void, count: i64, DatatypeHandle);

/// An attribute key to be made.
#[repr(C)]
pub struct Keyval {
    /// The form in which its callbacks take and give values.
    pub form: ValueForm,
    /// Its copy function.
    pub copy: Adapted<CopyAdapter>,
    /// Its delete function.
    pub delete: Adapted<DeleteAdapter>,
    /// The program's state for both.
    pub state: isize,
}

/// A reduction operation to be made.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct UserOperation {
    /// Its function.
    pub function: Adapted<ReductionAdapter>,
    /// The most elements that the function can take at once.
    pub max_count: usize,
    /// Whether it commutes.
    pub is_commutative: bool,
}

/// The numbers that give the lengths of a call's arrays. All are 0 for a handle that is no communicator.
#[repr(C)]
#[derive(Default)]
pub struct Shape {
    /// The caller's rank.
    pub rank: usize,
    /// How many ranks it can send to.
    pub peers: usize,
    /// How many neighbours it receives from.
    pub sources: usize,
    /// How many neighbours it sends to.
    pub destinations: usize,
}

/// One dimension of an array section.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Dimension {
    /// How many elements it has.
    pub count: usize,
    /// The step in bytes from one to the next.
    pub stride: isize,
}

/// The name of the function that the program called, for messages. It lives as long as the process.
pub type Call = *const c_char;

/// The C library exports one of these, as `rankwire_extensions`. Each function that takes a [`Call`] returns an error
/// code, and raises its errors as a standard function does.
#[repr(C)]
pub struct Extensions {
    /// `MPI_Comm_create_keyval` and its like.
    pub create_keyval: unsafe extern "C-unwind" fn(Call, ObjectKind, &Keyval, key: *mut c_int) -> c_int,
    /// `MPI_Comm_set_attr` and its like.
    pub set_attr: unsafe extern "C-unwind" fn(Call, ObjectKind, u64, key: c_int, value: isize, ValueForm) -> c_int,
    /// `MPI_Comm_get_attr` and its like as Fortran has them, for a key that the program has made.
    pub get_integer_attr:
        unsafe extern "C-unwind" fn(Call, ObjectKind, u64, key: c_int, value: &mut isize, flag: &mut c_int) -> c_int,
    /// `MPI_Comm_create_errhandler` and its like.
    pub create_errhandler:
        unsafe extern "C-unwind" fn(Call, ObjectKind, Adapted<HandlerAdapter>, *mut ErrhandlerHandle) -> c_int,
    /// `MPI_Op_create`.
    pub create_op: unsafe extern "C-unwind" fn(Call, UserOperation, *mut OpHandle) -> c_int,
    /// Raises an error of a class, with a message, on a communicator or with `COMM_NULL` on no object.
    pub raise: unsafe extern "C-unwind" fn(Call, CommHandle, class: c_int, message: *const c_char) -> c_int,
    /// Ends the job with a message.
    pub abort: unsafe extern "C" fn(Call, message: *const c_char) -> !,
    /// Turns `RANKWIRE_LENIENT` on, unless it is set.
    pub be_lenient: extern "C" fn(),
    /// How many error codes this thread's `MPI_Comm_spawn` has written since this was last asked. Only its root knows
    /// that from its arguments.
    pub take_errcode_count: extern "C" fn() -> usize,
    /// Describes a communicator, and raises no error.
    pub shape: extern "C" fn(CommHandle) -> Shape,
    /// Describes an array section by its first element, the size of one, and its dimensions, of which the first varies
    /// fastest. Gives a stand-in for its address, which any call takes as a buffer that has no gaps.
    pub add_section: unsafe extern "C" fn(*mut c_void, usize, *const Dimension, rank: usize) -> *mut c_void,
    /// Ends a stand-in, once the call that was given it has returned.
    pub remove_section: extern "C" fn(*mut c_void),
}
