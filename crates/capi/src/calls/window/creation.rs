//! The four flavours of window, their memory, and their end.

use super::{id, properties, rank};
use crate::abi::*;
use crate::calls::datatype::sections::refuse_section;
use crate::calls::object::info;
use crate::calls::process::memory;
use crate::failure::{Result, fail};
use crate::handles::{ObjectHandle, engine, on_engine};
use rankwire_engine::{Rank, WindowMemory};
use rankwire_objects::{info::Info, release};

fn checked_size(size: i64) -> Result<usize> {
    let Ok(size) = usize::try_from(size) else { fail!(ERR_SIZE, "size is {size}, but may not be negative") };
    Ok(size)
}

/// Gives the start of this rank's part.
unsafe fn create(
    memory: WindowMemory,
    unit: i64,
    hints: &Info,
    comm: CommHandle,
    win: &Cell<WinHandle>,
) -> Result<*mut c_void> {
    let Ok(unit @ 1..) = usize::try_from(unit) else { fail!(ERR_DISP, "disp_unit is {unit}, but must be positive") };
    let (window, part) = on_engine(comm, |engine, comm| {
        // SAFETY: the program lends its memory until it frees the window.
        let (window, me) = (unsafe { engine.create_window(comm, memory, unit) }?, engine.rank(comm)?);
        Ok((window, engine.window_part(window, me)?))
    })?;
    win.set(WinHandle(window.comm().to_bits()));
    properties::created(win.get(), memory, &part, hints)?;
    Ok(part.base.unwrap_or_default().cast())
}

pub(crate) unsafe fn win_create(
    base: *mut c_void,
    size: i64,
    unit: i64,
    hints: InfoHandle,
    comm: CommHandle,
    win: &Cell<WinHandle>,
) -> Result {
    let size = checked_size(size)?;
    refuse_section(base, "a window")?;
    if size > 0 && (base.is_null() || base.addr().checked_add(size).is_none_or(|end| end > isize::MAX as usize)) {
        fail!(ERR_ARG, "{size} bytes at {base:p} are not memory that a window can have");
    }
    // SAFETY: the program lends the memory.
    unsafe { create(WindowMemory::Given { base: base.cast(), size }, unit, &info::read(hints)?, comm, win) }.map(drop)
}

pub(crate) fn win_allocate(
    size: i64,
    unit: i64,
    hints: InfoHandle,
    comm: CommHandle,
    base: &Cell<*mut c_void>,
    win: &Cell<WinHandle>,
) -> Result {
    let hints = info::read(hints)?;
    let memory = WindowMemory::Allocated { size: checked_size(size)?, alignment: memory::alignment(&hints) };
    // SAFETY: no memory is lent.
    unsafe { create(memory, unit, &hints, comm, win) }.map(|start| base.set(start))
}

pub(crate) fn win_allocate_shared(
    size: i64,
    unit: i64,
    hints: InfoHandle,
    comm: CommHandle,
    base: &Cell<*mut c_void>,
    win: &Cell<WinHandle>,
) -> Result {
    let hints = info::read(hints)?;
    let is_first = on_engine(comm, |engine, comm| engine.rank(comm))? == Rank(0);
    let may_leave_gap = is_first || hints.get("alloc_shared_noncontig") == Some(b"true");
    let alignment = if may_leave_gap { memory::alignment(&hints) } else { 1 };
    let memory = WindowMemory::Shared { size: checked_size(size)?, alignment };
    // SAFETY: no memory is lent.
    unsafe { create(memory, unit, &hints, comm, win) }.map(|start| base.set(start))
}

pub(crate) fn win_create_dynamic(hints: InfoHandle, comm: CommHandle, win: &Cell<WinHandle>) -> Result {
    // SAFETY: no memory is lent.
    unsafe { create(WindowMemory::Dynamic, 1, &info::read(hints)?, comm, win) }.map(drop)
}

pub(crate) unsafe fn win_attach(win: WinHandle, base: *mut c_void, size: i64) -> Result {
    refuse_section(base, "a window")?;
    // SAFETY: the program lends the memory until it detaches it.
    Ok(unsafe { engine()?.attach(id(win), base.cast(), checked_size(size)?) }?)
}

pub(crate) fn win_detach(win: WinHandle, base: *const c_void) -> Result {
    Ok(engine()?.detach(id(win), base.cast())?)
}

/// A part that this process cannot load and store has no bytes, and one with no bytes has a null base.
/// `MPI_PROC_NULL` asks for the first whose owner gave some, within reach or not.
pub(crate) fn win_shared_query(
    win: WinHandle,
    owner: c_int,
    size: &Cell<i64>,
    unit: &Cell<impl Width>,
    base: &Cell<*mut c_void>,
) -> Result {
    let (mut engine, id) = (engine()?, id(win));
    engine.check_window(id)?;
    let mut ranks = (0..engine.size(id.comm())?).map(Rank);
    let has_bytes = |&rank: &Rank| engine.window_part(id, rank).is_ok_and(|part| part.size > 0);
    let owner = rank(owner).or_else(|| ranks.find(has_bytes)).unwrap_or(Rank(0));
    let part = engine.window_part(id, owner)?;
    let start = part.base.filter(|_| part.size > 0);
    size.set(start.map_or(0, |_| part.size as i64));
    unit.set(Width::or_undefined(part.unit));
    base.set(start.unwrap_or_default().cast());
    Ok(())
}

pub(crate) fn win_free(win: &Cell<WinHandle>) -> Result {
    let freed = win.get();
    engine()?.check_window_idle(id(freed))?;
    release(freed.object())?;
    win.set(WIN_NULL);
    Ok(engine()?.free_window(id(freed))?)
}
