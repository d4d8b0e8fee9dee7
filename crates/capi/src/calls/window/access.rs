//! Puts, gets and accumulates, and their forms with a request.

use super::{check, id, rank};
use crate::abi::*;
use crate::calls::datatype::{self, Data, predefined};
use crate::calls::{collective::operation, request};
use crate::failure::{Failure, Result, fail};
use crate::handles::engine;
use rankwire_datatype::{Operation, Primitive};
use rankwire_engine::{Buffer, Items, Lent, Target, Update};

/// The widest type that can be compared and swapped.
const WIDEST_INTEGER: usize = 16;

/// The rank, the displacement, the count and the datatype of an access at its target.
#[derive(Clone, Copy)]
pub(crate) struct TargetData(pub c_int, pub i64, pub i64, pub DatatypeHandle);

/// `None` for `MPI_PROC_NULL`.
///
/// # Safety
/// The result is used only during the current call.
#[inline(always)]
unsafe fn target<'a>(there: TargetData, win: WinHandle) -> Result<Option<Target<'a>>> {
    let TargetData(to, displacement, count, handle) = there;
    let items = match predefined::gapless(handle) {
        Some((size, _)) if count <= i64::MAX >> u8::BITS => Items::Bytes(count as usize * usize::from(size.get())),
        _ if handle == DATATYPE_NULL && count == 0 => Items::Bytes(0),
        // SAFETY: the caller's promise.
        _ => Items::Typed(count as usize, unsafe { datatype::committed(handle) }?),
    };
    match rank(to) {
        Some(rank) => Ok(Some(Target { window: id(win), rank, displacement, items })),
        None => check(win).map(|()| None),
    }
}

#[inline(always)]
fn make_request(TargetData(to, ..): TargetData, win: WinHandle, made: &Cell<RequestHandle>) -> Result {
    made.set(request::handle(engine()?.window_request(id(win), rank(to))?));
    Ok(())
}

/// Defines a put or a get, with or without a request.
macro_rules! transfer {
    ($name:ident, $method:ident $(, $request:ident)?) => {
        #[inline(always)]
        pub(crate) unsafe fn $name(
            origin: Data, there: TargetData, win: WinHandle, $($request: &Cell<RequestHandle>)?
        ) -> Result {
            // SAFETY: the program lends the memory until the access completes, and the target is not kept.
            unsafe {
                if let Some(target) = target(there, win)? {
                    let origin = origin.buffer()?;
                    engine()?.$method(origin, target)?;
                }
            }
            $(make_request(there, win, $request)?;)?
            Ok(())
        }
    };
}

transfer!(put, put);
transfer!(rput, put, made);
transfer!(get, get);
transfer!(rget, get, made);

/// The predefined type of all data of a datatype; `None` if it has no data.
#[inline(always)]
fn element(handle: DatatypeHandle, count: i64) -> Result<Option<Primitive>> {
    #[inline(never)]
    fn of_derived(handle: DatatypeHandle) -> Result<Option<Primitive>> {
        // SAFETY: the reference is not kept.
        let datatype = unsafe { datatype::committed(handle) }?;
        match datatype.uniform_primitive() {
            _ if datatype.size() == 0 => Ok(None),
            None => fail!(ERR_TYPE, "a datatype that mixes predefined types cannot be accumulated"),
            uniform => Ok(uniform),
        }
    }
    match predefined::primitive(handle) {
        _ if count == 0 => Ok(None),
        None => of_derived(handle),
        primitive => Ok(primitive),
    }
}

/// Integers of one size count as alike, since C has several names for each.
#[inline(never)]
fn check_alike(side: &str, handle: DatatypeHandle, count: i64, due: Primitive) -> Result {
    match element(handle, count)? {
        Some(own) if own != due && !(own.is_integer() && due.is_integer() && own.size() == due.size()) => {
            fail!(ERR_TYPE, "the {side} holds {}, but the target {}", own.name(), due.name())
        }
        _ => Ok(()),
    }
}

#[cold]
fn not_predefined(op: OpHandle) -> Failure {
    let name = op.name().unwrap_or("an operation of the program's");
    Failure::new(ERR_OP, format_args!("{name} cannot be used on a window"))
}

#[inline(always)]
unsafe fn update(origin: Data, result: Option<Data>, there: TargetData, op: OpHandle, win: WinHandle) -> Result {
    let TargetData(.., count, handle) = there;
    let operation = match op {
        REPLACE => Operation::Replace,
        NO_OP => Operation::NoOp,
        _ => operation::predefined(op).ok_or_else(|| not_predefined(op))?,
    };
    // SAFETY: the target is not kept.
    let Some(target) = unsafe { target(there, win) }? else { return Ok(()) };
    let primitive = element(handle, count)?;
    let update =
        primitive.map_or_else(|| Update::new(Operation::Replace, Primitive::Byte), |it| Update::new(operation, it))?;
    macro_rules! buffer {
        ($name:literal, $side:expr) => {{
            let Data(base, count, own) = $side;
            if let Some(due) = primitive.filter(|_| own != handle) {
                check_alike($name, own, count, due)?;
            }
            // SAFETY: the program lends the memory until the access completes.
            unsafe { datatype::buffer(base, count, own) }?
        }};
    }
    let operand = if op == NO_OP { Buffer::default() } else { buffer!("origin", origin) };
    let result = match result {
        Some(result) => Some(buffer!("result", result)),
        None => None,
    };
    // SAFETY: the program lends the memory until the access completes.
    Ok(unsafe { engine()?.update_lending(update, (operand, Lent::Operand), result, target) }?)
}

#[inline(always)]
pub(crate) unsafe fn accumulate(origin: Data, there: TargetData, op: OpHandle, win: WinHandle) -> Result {
    // SAFETY: the program lends the memory.
    unsafe { update(origin, None, there, op, win) }
}

/// The operand is free as soon as the call returns.
pub(crate) unsafe fn raccumulate(
    origin: Data,
    there: TargetData,
    op: OpHandle,
    win: WinHandle,
    made: &Cell<RequestHandle>,
) -> Result {
    // SAFETY: the program lends the memory.
    unsafe { accumulate(origin, there, op, win) }?;
    make_request(there, win, made)
}

#[inline(always)]
pub(crate) unsafe fn get_accumulate(
    origin: Data,
    result: Data,
    there: TargetData,
    op: OpHandle,
    win: WinHandle,
) -> Result {
    // SAFETY: the program lends the memory until the access completes.
    unsafe { update(origin, Some(result), there, op, win) }
}

pub(crate) unsafe fn rget_accumulate(
    origin: Data,
    result: Data,
    there: TargetData,
    op: OpHandle,
    win: WinHandle,
    made: &Cell<RequestHandle>,
) -> Result {
    // SAFETY: the program lends the memory until the access completes.
    unsafe { update(origin, Some(result), there, op, win) }?;
    make_request(there, win, made)
}

#[inline(always)]
pub(crate) unsafe fn fetch_and_op(
    origin: *const c_void,
    result: *mut c_void,
    datatype: DatatypeHandle,
    to: c_int,
    displacement: i64,
    op: OpHandle,
    win: WinHandle,
) -> Result {
    let there = TargetData(to, displacement, 1, datatype);
    // SAFETY: the program lends the memory until the access completes.
    unsafe { get_accumulate(Data(origin, 1, datatype), Data(result, 1, datatype), there, op, win) }
}

#[inline(always)]
pub(crate) unsafe fn compare_and_swap(
    origin: *const c_void,
    expected: *const c_void,
    result: *mut c_void,
    datatype: DatatypeHandle,
    to: c_int,
    displacement: i64,
    win: WinHandle,
) -> Result {
    let Some(primitive) = predefined::primitive(datatype) else {
        fail!(ERR_TYPE, "only a predefined datatype can be compared and swapped")
    };
    let (update, size) = (Update::compare_and_swap(primitive)?, primitive.size());
    let mut pair = [0; 2 * WIDEST_INTEGER];
    // SAFETY: the program lends its memory until the access completes. The pair is used only during this call.
    unsafe {
        let Some(target) = target(TargetData(to, displacement, 1, datatype), win)? else { return Ok(()) };
        datatype::buffer(origin, 1, datatype)?.read(0, &mut pair[..size]);
        datatype::buffer(expected, 1, datatype)?.read(0, &mut pair[size..2 * size]);
        let result = datatype::buffer(result, 1, datatype)?;
        let operand = (Buffer::bytes(pair.as_ptr(), 2 * size), Lent::Elements(origin.cast(), expected.cast()));
        Ok(engine()?.update_lending(update, operand, Some(result), target)?)
    }
}
