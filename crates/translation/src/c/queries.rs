//! The answers that hold an ABI's constants where no parameter shows it.

use super::values::conversion;
use super::{Foreign, Values};
use crate::abi::{Abi, Meaning};
use crate::arguments::{Plain, Pointer};
use crate::engine::{EXTENSIONS, raise};
use rankwire_abi::*;
use std::marker::PhantomData;
use std::ptr::without_provenance_mut;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

fn null_pointer(call: &'static CStr) -> c_int {
    raise(call, COMM_NULL, ERR_ARG, c"an argument is a null pointer")
}

pub unsafe fn get_library_version<A: Foreign>(call: &'static CStr, version: Pointer, length: Pointer) -> c_int {
    if version.is_null() || length.is_null() {
        return null_pointer(call);
    }
    let text = A::DESCRIPTION.to_bytes_with_nul();
    // SAFETY: the program's own arguments, and the text is shorter than any ABI's limit.
    unsafe {
        version.copy_from(text.as_ptr().cast(), text.len());
        length.cast::<c_int>().write(A::DESCRIPTION.count_bytes() as c_int);
    }
    SUCCESS
}

/// The standard has a library of another ABI answer -1, and mpi4py picks its module by that.
#[expect(clippy::extra_unused_type_parameters, reason = "all functions written by hand are called alike")]
pub unsafe fn abi_get_version<A>(call: &'static CStr, major: Pointer, minor: Pointer) -> c_int {
    if major.is_null() || minor.is_null() {
        return null_pointer(call);
    }
    // SAFETY: the program's own arguments.
    [major, minor].into_iter().for_each(|number| unsafe { number.cast::<c_int>().write(-1) });
    SUCCESS
}

conversion! {
    /// The value of an attribute. That of a predefined one may point to a constant.
    AttributeValue<A>(c_int)
}

impl<A: Abi> AttributeValue<A> {
    pub fn of(key: c_int) -> Self {
        Self(A::value_to_standard(Meaning::Keyval, key), PhantomData)
    }
}

impl<A: Abi> Plain for AttributeValue<A> {
    type Outer = Pointer;
    type Inner = Pointer;
    /// Any address may be a value, but this one is neither valid nor a small number.
    const UNWRITTEN: Pointer = without_provenance_mut(0x8000_0000_0000_0001);

    fn down(self, value: Pointer) -> Pointer {
        value
    }

    fn up(self, value: Pointer) -> Pointer {
        static LAST_CODE: AtomicI32 = AtomicI32::new(0);
        let meaning = match self.0 {
            IO | HOST => Meaning::Rank,
            WIN_CREATE_FLAVOR => Meaning::Flavor,
            WIN_MODEL => Meaning::Model,
            LASTUSEDCODE => Meaning::Error,
            _ => return value,
        };
        // SAFETY: the C library gives these as pointers to integers.
        let standard = unsafe { value.cast::<c_int>().read() };
        if let Meaning::Error = meaning {
            LAST_CODE.store(A::code(standard), Relaxed);
            return LAST_CODE.as_ptr().cast();
        }
        let own = A::values(meaning).iter().find(|pair| pair.0 == standard);
        own.map_or(value, |(_, own)| std::ptr::from_ref(own).cast_mut().cast())
    }
}

/// The error codes of `MPI_Comm_spawn`, which are converted where they lie.
pub struct Errcodes<A: Abi>(*mut c_int, PhantomData<A>);

impl<A: Abi> Errcodes<A> {
    pub unsafe fn new(place: Pointer) -> Self {
        (EXTENSIONS.take_errcode_count)();
        Self(place.cast(), PhantomData)
    }

    pub fn pointer(&mut self) -> Pointer {
        self.0.cast()
    }
}

impl<A: Abi> Drop for Errcodes<A> {
    fn drop(&mut self) {
        for code in (0..(EXTENSIONS.take_errcode_count)()).map(|index| self.0.wrapping_add(index)) {
            // SAFETY: the C library has just written it.
            unsafe { code.write(A::code(code.read())) };
        }
    }
}

/// The integers of `MPI_Type_get_contents`, which are converted where they lie. Those of a subarray or a distributed
/// array end in constants.
pub struct Contents<A: Abi> {
    datatype: DatatypeHandle,
    integers: *mut c_int,
    /// What the program had in the first, if it has room for any. Until the call writes that, it is [`UNWRITTEN`].
    first: Option<c_int>,
    abi: PhantomData<A>,
}

/// The first of a datatype's integers is a count or `MPI_UNDEFINED`, and never this.
const UNWRITTEN: c_int = c_int::MIN;

impl<A: Abi> Contents<A> {
    pub unsafe fn new(datatype: A::Word<DatatypeHandle>, place: Pointer, length: impl TryInto<usize>) -> Self {
        let (integers, has_room) = (place.cast::<c_int>(), !place.is_null() && length.try_into().unwrap_or(0) > 0);
        // SAFETY: the caller's promise.
        let first = has_room.then(|| unsafe { integers.replace(UNWRITTEN) });
        Self { datatype: A::to_standard(datatype), integers, first, abi: PhantomData }
    }

    pub fn pointer(&mut self) -> Pointer {
        self.integers.cast()
    }
}

impl<A: Abi> Drop for Contents<A> {
    fn drop(&mut self) {
        let Some(before) = self.first else { return };
        // SAFETY: the promise to `new`.
        let first = unsafe { &mut *self.integers };
        if *first == UNWRITTEN {
            return *first = before;
        }
        let (mut counts, mut combiner) = ([0_i64; 4], 0);
        let [a, b, c, d] = counts.each_mut().map(|count| (&raw mut *count).cast());
        // SAFETY: all are local variables. The datatype is valid, since it had contents.
        unsafe {
            call!("rankwire_MPI_Type_get_envelope_c" => c_int, u64 = self.datatype.0,
                Pointer = a, Pointer = b, Pointer = c, Pointer = d, Pointer = (&raw mut combiner).cast())
        };
        // SAFETY: the C library writes all of them or none.
        let integers = unsafe { std::slice::from_raw_parts_mut(self.integers, counts[0] as usize) };
        // Before the order come the distributions, the sizes of blocks, and the grid.
        let dimensions = match combiner {
            COMBINER_SUBARRAY => 0,
            COMBINER_DARRAY => integers[2] as usize,
            _ => return,
        };
        let last = integers.len() - 1;
        let before = |arrays: usize| last - arrays * dimensions;
        let constants = [
            (Meaning::Distribution, before(3)..before(2)),
            (Meaning::BlockSize, before(2)..before(1)),
            (Meaning::Order, last..last + 1),
        ];
        for (meaning, places) in constants {
            integers[places].iter_mut().for_each(|integer| *integer = Values::<A>::of(meaning).up(*integer));
        }
    }
}
