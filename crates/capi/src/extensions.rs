//! What the libraries for Fortran and other ABIs use beside the standard's functions.
#![allow(unsafe_code)]
#![allow(clippy::undocumented_unsafe_blocks, reason = "those libraries pass valid names and pointers, or null ones")]

use crate::abi::extensions::*;
use crate::abi::*;
use crate::argument::{cell, reference};
use crate::boundary::enter;
use crate::calls;
use crate::failure::Failure;
use crate::handles::{comm_id, engine};
use rankwire_datatype::Section;
use rankwire_objects::collective::Members;
use rankwire_objects::raising;

#[unsafe(export_name = "rankwire_extensions")]
static EXTENSIONS: Extensions = Extensions {
    create_keyval,
    set_attr,
    get_integer_attr,
    create_errhandler,
    create_op,
    raise,
    abort,
    be_lenient,
    take_errcode_count,
    shape,
    add_section,
    remove_section,
};

/// Evaluates `$body` with `$handle` as the type of handle that `$kind` names.
macro_rules! for_kind {
    ($kind:expr, $handle:ident => $body:expr) => {
        for_kind!($kind, $handle => $body,
            Comm CommHandle, Datatype DatatypeHandle, Win WinHandle, File FileHandle, Session SessionHandle)
    };
    ($kind:expr, $handle:ident => $body:expr, $($variant:ident $type:ty),*) => {
        match $kind {$(
            ObjectKind::$variant => {
                type $handle = $type;
                $body
            }
        )*}
    };
}

unsafe fn text(pointer: *const c_char) -> &'static str {
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap_or_default()
}

unsafe extern "C-unwind" fn create_keyval(call: Call, kind: ObjectKind, keyval: &Keyval, key: *mut c_int) -> c_int {
    enter(unsafe { text(call) }, Some(COMM_NULL), false, || {
        let key = unsafe { reference(cell(key), "keyval") }?;
        for_kind!(kind, H => calls::create_adapted_keyval::<H>(keyval, key))
    })
}

unsafe extern "C-unwind" fn set_attr(
    call: Call,
    kind: ObjectKind,
    object: u64,
    key: c_int,
    value: isize,
    form: ValueForm,
) -> c_int {
    for_kind!(kind, H => {
        let handle = H::from_bits(object);
        enter(unsafe { text(call) }, Some(handle), false, || calls::set_attr_as(handle, key, value, form))
    })
}

unsafe extern "C-unwind" fn get_integer_attr(
    call: Call,
    kind: ObjectKind,
    object: u64,
    key: c_int,
    value: &mut isize,
    flag: &mut c_int,
) -> c_int {
    for_kind!(kind, H => enter(unsafe { text(call) }, Some(H::from_bits(object)), false, || {
        let found = calls::attr_as(H::from_bits(object), key, ValueForm::Address)?;
        (*value, *flag) = (found.unwrap_or(*value), found.is_some().into());
        Ok(())
    }))
}

unsafe extern "C-unwind" fn create_errhandler(
    call: Call,
    kind: ObjectKind,
    function: Adapted<HandlerAdapter>,
    new: *mut ErrhandlerHandle,
) -> c_int {
    enter(unsafe { text(call) }, Some(COMM_NULL), matches!(kind, ObjectKind::Session), || {
        let new = unsafe { reference(cell(new), "errhandler") }?;
        for_kind!(kind, H => calls::create_adapted_errhandler::<H>(function, new))
    })
}

unsafe extern "C-unwind" fn create_op(call: Call, operation: UserOperation, new: *mut OpHandle) -> c_int {
    enter(unsafe { text(call) }, Some(COMM_NULL), false, || {
        calls::create_adapted_op(operation, unsafe { reference(cell(new), "op") }?)
    })
}

unsafe extern "C-unwind" fn raise(call: Call, comm: CommHandle, class: c_int, message: *const c_char) -> c_int {
    enter(unsafe { text(call) }, Some(comm), true, || Err(Failure::new(class, unsafe { text(message) })))
}

unsafe extern "C" fn abort(call: Call, message: *const c_char) -> ! {
    unsafe { raising::abort(text(call), ERR_UNSUPPORTED_OPERATION, text(message)) }
}

extern "C" fn be_lenient() {
    rankwire_engine::be_lenient_by_default();
}

extern "C" fn take_errcode_count() -> usize {
    calls::ERRCODES_WRITTEN.take()
}

extern "C" fn shape(comm: CommHandle) -> Shape {
    let of_live = || {
        let (comm, engine) = (comm_id(comm).ok()?, engine().ok()?);
        let members = Members::of(&engine, comm).ok()?;
        let neighbors = engine.neighbors(comm).ok();
        let (sources, destinations) = neighbors.map_or((0, 0), |all| (all.sources.len(), all.destinations.len()));
        Some(Shape { rank: members.rank, peers: members.peers(), sources, destinations })
    };
    rankwire_engine::is_running().then(of_live).flatten().unwrap_or_default()
}

unsafe extern "C" fn add_section(
    base: *mut c_void,
    size: usize,
    dimensions: *const Dimension,
    rank: usize,
) -> *mut c_void {
    let dimensions = unsafe { std::slice::from_raw_parts(dimensions, rank) };
    calls::add_section(base, Section::new(size, dimensions.iter().map(|it| (it.count, it.stride))).ok())
}

extern "C" fn remove_section(stand_in: *mut c_void) {
    calls::remove_section(stand_in);
}

/// Fortran's `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE` are common blocks, whose addresses C can ask for. They
/// are not zero, so that a library that names them gets no copy of its own.
#[repr(C, align(32))]
struct IgnoredStatus([c_int; F_STATUS_SIZE as usize]);

#[unsafe(export_name = "rankwire_status_ignore_")]
static mut ONE: IgnoredStatus = IgnoredStatus([-1; _]);
#[unsafe(export_name = "rankwire_statuses_ignore_")]
static mut MANY: IgnoredStatus = IgnoredStatus([-1; _]);

#[unsafe(no_mangle)]
static mut MPI_F_STATUS_IGNORE: *mut IgnoredStatus = &raw mut ONE;
#[unsafe(no_mangle)]
static mut MPI_F_STATUSES_IGNORE: *mut IgnoredStatus = &raw mut MANY;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUS_IGNORE: *mut IgnoredStatus = &raw mut ONE;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUSES_IGNORE: *mut IgnoredStatus = &raw mut MANY;
