//! The operations of reductions, predefined and the user's.

use crate::abi::*;
use crate::calls::datatype::{self, retained::RetainedType};
use crate::failure::{Failure, Result, bad_handle, fail};
use crate::handles::lock;
use rankwire_datatype::{Kernel, Operation, Primitive};
use rankwire_engine::{Reduction, is_lenient};
use rankwire_slab::Table;
use std::sync::Mutex;

#[derive(Clone, Copy)]
enum Function {
    Int(UserFunction),
    Large(UserFunctionC),
}

#[derive(Clone, Copy)]
struct UserOperation {
    function: Function,
    commutative: bool,
}

static OPERATIONS: Mutex<Table<OpHandle, UserOperation>> = Mutex::new(Table::new());

fn find(op: OpHandle) -> Result<UserOperation> {
    lock(&OPERATIONS).get(op).copied().ok_or_else(|| bad_handle(ERR_OP, op))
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
    // SAFETY: the reference is not kept.
    let primitive = unsafe { datatype::committed(datatype) }?.uniform_primitive();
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
    let UserOperation { function, commutative } = find(op)?;
    let retained = RetainedType::new(datatype)?;
    let reduction = Reduction::user(retained.datatype().clone(), move |input, inout, count| {
        // SAFETY: the engine passes two arrays of `count` elements of this type.
        retained.lend(|handle| unsafe {
            function.call(input.cast_mut(), inout, count, handle, retained.datatype().extent())
        });
    });
    let address = match function {
        Function::Int(function) => function as usize,
        Function::Large(function) => function as usize,
    };
    Ok((reduction.calling(address), commutative))
}

impl Function {
    /// # Safety
    /// `input` and `inout` are arrays of `count` elements of `datatype`, whose extent is `extent`.
    unsafe fn call(self, input: *mut u8, inout: *mut u8, count: usize, datatype: DatatypeHandle, extent: isize) {
        let most = if let Self::Int(_) = self { c_int::MAX as usize } else { usize::MAX };
        for first in (0..count).step_by(most) {
            let [input, inout] = [input, inout].map(|array| array.wrapping_offset(first as isize * extent).cast());
            let (length, mut datatype) = (most.min(count - first), datatype);
            match self {
                // SAFETY: the program gave this function for just this call, and the piece is inside both arrays.
                Self::Int(function) => unsafe { function(input, inout, &mut (length as c_int), &mut datatype) },
                // SAFETY: as above.
                Self::Large(function) => unsafe { function(input, inout, &mut (length as i64), &mut datatype) },
            }
        }
    }
}

fn create(function: Option<Function>, commute: c_int, op: &Cell<OpHandle>) -> Result {
    let Some(function) = function else { fail!(ERR_ARG, "the function is a null pointer") };
    op.set(lock(&OPERATIONS).insert(UserOperation { function, commutative: commute != 0 }));
    Ok(())
}

pub(crate) fn op_create(function: Option<UserFunction>, commute: c_int, op: &Cell<OpHandle>) -> Result {
    create(function.map(Function::Int), commute, op)
}

pub(crate) fn op_create_c(function: Option<UserFunctionC>, commute: c_int, op: &Cell<OpHandle>) -> Result {
    create(function.map(Function::Large), commute, op)
}

pub(crate) fn op_free(op: &Cell<OpHandle>) -> Result {
    lock(&OPERATIONS).remove(op.get()).ok_or_else(|| bad_handle(ERR_OP, op.get()))?;
    op.set(OP_NULL);
    Ok(())
}

pub(crate) fn op_commutative(op: OpHandle, commute: &Cell<c_int>) -> Result {
    let commutative = match op {
        REPLACE | NO_OP => false,
        _ => predefined(op).is_some() || find(op)?.commutative,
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
