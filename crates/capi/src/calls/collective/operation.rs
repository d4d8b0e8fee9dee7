//! The operations of reductions, predefined and the user's.

use crate::abi::extensions::{Adapted, UserOperation};
use crate::abi::*;
use crate::calls::datatype::{self, retained::RetainedType};
use crate::failure::{Failure, Result, bad_handle, fail};
use crate::handles::lock;
use rankwire_datatype::{Kernel, Operation, Primitive};
use rankwire_engine::{Reduction, is_lenient};
use rankwire_slab::Table;
use std::sync::Mutex;

static OPERATIONS: Mutex<Table<OpHandle, UserOperation>> = Mutex::new(Table::new());

fn find(op: OpHandle) -> Result<UserOperation> {
    lock(&OPERATIONS).get(op).copied().ok_or_else(|| bad_handle(ERR_OP, op))
}

/// How many operations the program has made and not freed.
pub(crate) fn unfreed() -> usize {
    lock(&OPERATIONS).values().count()
}

/// `MPI_REPLACE` and `MPI_NO_OP` are left out: they serve only one-sided calls.
#[inline(always)]
pub(crate) fn predefined(op: OpHandle) -> Option<Operation> {
    Some(match op {
        SUM => Operation::Sum,
        PROD => Operation::Product,
        MIN => Operation::Min,
        MAX => Operation::Max,
        BAND => Operation::BitAnd,
        BOR => Operation::BitOr,
        BXOR => Operation::BitXor,
        LAND => Operation::LogicalAnd,
        LOR => Operation::LogicalOr,
        LXOR => Operation::LogicalXor,
        MINLOC => Operation::MinLoc,
        MAXLOC => Operation::MaxLoc,
        _ => return None,
    })
}

/// An operation on one datatype, which outlives the handles of both, and whether it commutes.
#[inline(always)]
pub(super) fn bind(op: OpHandle, datatype: DatatypeHandle) -> Result<(Reduction, bool)> {
    let Some(operation) = predefined(op) else { return bind_user(op, datatype) };
    let primitive = match datatype::predefined::gapless(datatype) {
        Some((_, primitive)) => Some(primitive),
        // SAFETY: the reference is not kept.
        None => unsafe { datatype::committed(datatype) }?.uniform_primitive(),
    };
    match primitive.and_then(|primitive| Kernel::new(operation, primitive).or_else(|| tolerated(operation, primitive)))
    {
        Some(kernel) => Ok((Reduction::predefined(kernel), true)),
        None => Err(undefined(op, primitive)),
    }
}

/// Open MPI computes with `MPI_BYTE`, and MPICH refuses to.
#[cold]
fn tolerated(operation: Operation, primitive: Primitive) -> Option<Kernel> {
    Kernel::new(operation, Primitive::UInt8).filter(|_| primitive == Primitive::Byte && is_lenient())
}

#[cold]
fn undefined(op: OpHandle, primitive: Option<Primitive>) -> Failure {
    let operand = primitive.map_or("a datatype that mixes predefined types", Primitive::name);
    Failure::new(ERR_OP, format_args!("{} is not defined for {operand}", op.name().unwrap_or_default()))
}

#[inline(never)]
fn bind_user(op: OpHandle, datatype: DatatypeHandle) -> Result<(Reduction, bool)> {
    let UserOperation { function: Adapted { adapter, function }, max_count, is_commutative } = find(op)?;
    let retained = RetainedType::new(datatype)?;
    let reduction = Reduction::user(retained.datatype().clone(), move |input, inout, count| {
        let extent = retained.datatype().extent();
        retained.lend(|handle| {
            for first in (0..count).step_by(max_count) {
                let [input, inout] =
                    [input.cast_mut(), inout].map(|array| array.wrapping_offset(first as isize * extent).cast());
                // SAFETY: the adapter was made for this function, and the piece is inside both of the engine's arrays.
                unsafe { adapter(function, input, inout, max_count.min(count - first) as i64, handle) };
            }
        });
    });
    Ok((reduction.calling(function), is_commutative))
}

type Function<C> = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut C, *mut DatatypeHandle);

/// # Safety
/// `function` is a `Function<C>`, and both arrays have `count` elements of `datatype`.
unsafe extern "C" fn call<C: Width>(
    function: usize,
    input: *mut c_void,
    inout: *mut c_void,
    count: i64,
    mut datatype: DatatypeHandle,
) {
    // SAFETY: the caller's promise, and the program gave the function for just this call.
    unsafe {
        std::mem::transmute::<usize, Function<C>>(function)(input, inout, &mut C::or_undefined(count), &mut datatype)
    }
}

pub(crate) fn op_create<C: Width>(function: Option<Function<C>>, commute: c_int, op: &Cell<OpHandle>) -> Result {
    let function = Adapted { adapter: call::<C> as _, function: function.map_or(0, |function| function as usize) };
    let max_count = usize::MAX >> (usize::BITS + 1 - u8::BITS * size_of::<C>() as u32);
    create_adapted_op(UserOperation { function, max_count, is_commutative: commute != 0 }, op)
}

pub(crate) fn create_adapted_op(operation: UserOperation, op: &Cell<OpHandle>) -> Result {
    if operation.function.function == 0 {
        fail!(ERR_ARG, "the function is a null pointer");
    }
    op.set(lock(&OPERATIONS).insert(operation));
    Ok(())
}

pub(crate) fn op_free(op: &Cell<OpHandle>) -> Result {
    lock(&OPERATIONS).remove(op.get()).ok_or_else(|| bad_handle(ERR_OP, op.get()))?;
    op.set(OP_NULL);
    Ok(())
}

pub(crate) fn op_commutative(op: OpHandle, commute: &Cell<c_int>) -> Result {
    let commutative = match op {
        REPLACE | NO_OP => false,
        _ => predefined(op).is_some() || find(op)?.is_commutative,
    };
    commute.set(commutative.into());
    Ok(())
}

pub(crate) unsafe fn reduce_local(
    input: *const c_void,
    inout: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
) -> Result {
    // SAFETY: the program lends the memory for the call.
    let (left, right) =
        unsafe { (datatype::buffer(input, count, datatype)?, datatype::buffer(inout, count, datatype)?) };
    if input == inout && !left.is_empty() && !is_lenient() {
        fail!(ERR_BUFFER, "inbuf and inoutbuf are the same memory");
    }
    Ok(bind(op, datatype)?.0.apply(&left, &right, &right)?)
}
