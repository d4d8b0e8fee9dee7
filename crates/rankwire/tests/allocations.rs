//! The safe API adds no allocation to a message of primitives.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use rankwire::{Comm, Result, op};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn exchange(world: &Comm) -> Result<()> {
    let (sent, mut first, mut second) = ([1.0, 2.0], [0.0; 2], [0.0; 2]);
    world.scope(|scope| {
        let request = scope.start(op::receive(&mut first, 0, 0))?;
        scope.add(op::receive(&mut second, 0, 0))?;
        world.send(&sent, 0, 0)?;
        scope.add(op::send(&sent, 0, 0))?;
        request.wait().map(drop)
    })?;
    assert_eq!([first, second], [sent; 2]);
    Ok(())
}

#[test]
fn expected_messages_allocate_nothing() {
    rankwire::tools::set("RANKWIRE_CHECK_TYPES", "0").unwrap();
    rankwire::run(|world| {
        exchange(world)?;
        let before = ALLOCATIONS.get();
        (0..100).try_for_each(|_| exchange(world))?;
        assert_eq!(ALLOCATIONS.get(), before);
        Ok(())
    });
}
