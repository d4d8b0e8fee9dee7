//! The calls that take a program's functions, and the adapters by which the C library calls those.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on the program's arguments, or calls its function")]

use super::{Foreign, Handles, Statuses, Values};
use crate::abi::{Abi, Meaning, Object};
use crate::arguments::{Conversion, Output, Pointer};
use crate::engine::EXTENSIONS;
use rankwire_abi::extensions::{Adapted, Attribute, Keyval, UserOperation, ValueForm};
use rankwire_abi::*;
use std::mem::transmute;

/// The standard's code for one that a program's function returned.
fn returned<A: Abi>(code: c_int) -> c_int {
    A::value_to_standard(Meaning::Error, code)
}

fn handle<A: Abi, H: Object>(bits: u64) -> A::Word<H> {
    A::from_standard(H::from_bits(bits))
}

pub unsafe fn create_keyval<A: Abi, H: Object>(
    call: &'static CStr,
    copy: usize,
    delete: usize,
    key: Pointer,
    state: Pointer,
) -> c_int {
    unsafe extern "C" fn call_copy<A: Abi, H: Object>(
        function: usize,
        of: &Attribute,
        copy: &mut isize,
        flag: &mut c_int,
    ) -> c_int {
        let function: unsafe extern "C" fn(A::Word<H>, c_int, isize, isize, &mut isize, &mut c_int) -> c_int =
            unsafe { transmute(function) };
        returned::<A>(unsafe { function(handle::<A, H>(of.object), of.key, of.state, of.value, copy, flag) })
    }

    unsafe extern "C" fn call_delete<A: Abi, H: Object>(function: usize, of: &Attribute) -> c_int {
        let function: unsafe extern "C" fn(A::Word<H>, c_int, isize, isize) -> c_int = unsafe { transmute(function) };
        returned::<A>(unsafe { function(handle::<A, H>(of.object), of.key, of.value, of.state) })
    }

    let keyval = Keyval {
        form: ValueForm::Pointer,
        copy: Adapted { adapter: call_copy::<A, H>, function: copy },
        delete: Adapted { adapter: call_delete::<A, H>, function: delete },
        state: state.expose_provenance().cast_signed(),
    };
    let mut key = unsafe { Output::new(Values::<A>::of(Meaning::Keyval), key) };
    unsafe { (EXTENSIONS.create_keyval)(call.as_ptr(), H::KIND, &keyval, key.pointer().cast()) }
}

/// Lets a handler see the ABI's code, and change it.
pub fn with_own_code<A: Abi>(code: &mut c_int, handler: impl FnOnce(&mut c_int)) {
    let mut own = A::code(*code);
    handler(&mut own);
    if own != A::code(*code) {
        *code = returned::<A>(own);
    }
}

pub unsafe fn create_errhandler<A: Abi, H: Object>(call: &'static CStr, function: usize, new: Pointer) -> c_int {
    unsafe extern "C-unwind" fn adapter<A: Abi, H: Object>(function: usize, object: u64, code: &mut c_int) {
        let function: unsafe extern "C-unwind" fn(&mut A::Word<H>, &mut c_int, ...) = unsafe { transmute(function) };
        // Handlers written for Open MPI read a message and a terminator after these.
        let rest = (c"".as_ptr(), std::ptr::null::<c_char>());
        with_own_code::<A>(code, |code| unsafe { function(&mut handle::<A, H>(object), code, rest.0, rest.1) });
    }

    let function = Adapted { adapter: adapter::<A, H> as _, function };
    let mut new = unsafe { Output::new(Handles::<A, ErrhandlerHandle>::NEW, new) };
    unsafe { (EXTENSIONS.create_errhandler)(call.as_ptr(), H::KIND, function, new.pointer().cast()) }
}

/// The type of a count in a function or in its large-count twin.
pub trait Count: Copy {
    const MAX: usize;

    /// `count` is at most `MAX`.
    fn new(count: i64) -> Self;
}

impl Count for c_int {
    const MAX: usize = c_int::MAX as usize;

    fn new(count: i64) -> Self {
        count as Self
    }
}

impl Count for i64 {
    const MAX: usize = i64::MAX as usize;

    fn new(count: i64) -> Self {
        count
    }
}

pub unsafe fn op_create<A: Abi, C: Count>(call: &'static CStr, function: usize, commute: c_int, new: Pointer) -> c_int {
    unsafe extern "C" fn adapter<A: Abi, C: Count>(
        function: usize,
        input: Pointer,
        inout: Pointer,
        count: i64,
        datatype: DatatypeHandle,
    ) {
        let function: unsafe extern "C" fn(Pointer, Pointer, &mut C, &mut A::Word<DatatypeHandle>) =
            unsafe { transmute(function) };
        unsafe { function(input, inout, &mut C::new(count), &mut A::from_standard(datatype)) };
    }

    let function = Adapted { adapter: adapter::<A, C> as _, function };
    let operation = UserOperation { function, max_count: <C as Count>::MAX, is_commutative: commute != 0 };
    let mut new = unsafe { Output::new(Handles::<A, OpHandle>::NEW, new) };
    unsafe { (EXTENSIONS.create_op)(call.as_ptr(), operation, new.pointer().cast()) }
}

/// Three functions of the program's, and its state for them. The layer below has this as its state.
pub struct Functions(pub [usize; 3], pub Pointer);

impl Functions {
    pub fn into_state(self) -> Pointer {
        Box::into_raw(Box::new(self)).cast()
    }
}

/// Calls the function at an address with these arguments, unless the address is 0.
macro_rules! call_unless_null {
    ($address:expr $(, $argument:expr => $type:ty)*) => {
        unsafe {
            let function: Option<unsafe extern "C" fn($($type),*) -> c_int> = transmute($address);
            function.map_or(SUCCESS, |function| function($($argument),*))
        }
    };
}

pub unsafe fn grequest_start<A: Foreign>(
    _: &'static CStr,
    query: usize,
    free: usize,
    cancel: usize,
    state: Pointer,
    request: Pointer,
) -> c_int {
    unsafe extern "C" fn on_query<A: Foreign>(
        &Functions([query, ..], state): &Functions,
        status: &mut CStatus,
    ) -> c_int {
        let mut own = A::Status::default();
        unsafe { Statuses::<A>::NEW.write(status, &mut own) };
        let code = call_unless_null!(query, state => Pointer, &mut own => &mut A::Status);
        *status = Statuses::<A>::NEW.inward(own);
        returned::<A>(code)
    }

    unsafe extern "C" fn on_free<A: Abi>(functions: Box<Functions>) -> c_int {
        returned::<A>(call_unless_null!(functions.0[1], functions.1 => Pointer))
    }

    unsafe extern "C" fn on_cancel<A: Abi>(&Functions([.., cancel], state): &Functions, complete: c_int) -> c_int {
        returned::<A>(call_unless_null!(cancel, state => Pointer, complete => c_int))
    }

    let functions = Functions([query, free, cancel], state).into_state();
    let mut request = unsafe { Output::new(Handles::<A, RequestHandle>::NEW, request) };
    let code = unsafe {
        call!("rankwire_MPI_Grequest_start" => c_int, Pointer = on_query::<A> as _, Pointer = on_free::<A> as _,
            Pointer = on_cancel::<A> as _, Pointer = functions, Pointer = request.pointer())
    };
    if code != SUCCESS {
        drop(unsafe { Box::from_raw(functions.cast::<Functions>()) });
    }
    code
}

/// `MPI_Register_datarep` or its twin, as the layer below has it.
pub type Register = unsafe extern "C-unwind" fn(Pointer, Pointer, Pointer, Pointer, Pointer) -> c_int;

/// Registers `adapters` in place of the program's three functions. A representation lasts as long as the process.
pub unsafe fn register_adapters(
    register: Register,
    name: Pointer,
    functions: Functions,
    adapters: [Pointer; 3],
) -> c_int {
    let [read, write, extent] =
        [0, 1, 2].map(|index| if functions.0[index] == 0 { Pointer::default() } else { adapters[index] });
    unsafe { register(name, read, write, extent, functions.into_state()) }
}

pub unsafe fn register_datarep<A: Abi, C: Count>(
    register: Register,
    name: Pointer,
    read: usize,
    write: usize,
    extent: usize,
    state: Pointer,
) -> c_int {
    unsafe extern "C" fn on_conversion<A: Abi, C: Count, const WHICH: usize>(
        memory: Pointer,
        datatype: DatatypeHandle,
        count: C,
        file: Pointer,
        position: i64,
        Functions(functions, state): &Functions,
    ) -> c_int {
        returned::<A>(
            call_unless_null!(functions[WHICH], memory => Pointer, A::from_standard(datatype) => A::Word<DatatypeHandle>,
            count => C, file => Pointer, position => i64, *state => Pointer),
        )
    }

    unsafe extern "C" fn on_extent<A: Abi>(
        datatype: DatatypeHandle,
        extent: Pointer,
        Functions(functions, state): &Functions,
    ) -> c_int {
        returned::<A>(
            call_unless_null!(functions[2], A::from_standard(datatype) => A::Word<DatatypeHandle>, extent => Pointer,
            *state => Pointer),
        )
    }

    let adapters = [on_conversion::<A, C, 0> as _, on_conversion::<A, C, 1> as _, on_extent::<A> as _];
    unsafe { register_adapters(register, name, Functions([read, write, extent], state), adapters) }
}
