//! Every `no_std` crate of Rankwire in a static library that brings its own panic handler and allocator. If one of them
//! needed `std`, there would be two handlers, and this would not compile.

#![no_std]

extern crate rankwire_collective;
extern crate rankwire_diagnose;
extern crate rankwire_transport_roce;

use core::alloc::{GlobalAlloc, Layout};
use rankwire_datatype::{Datatype, Primitive};
use rankwire_matching::{ContextId, Envelope, Pattern, Rank, Tag};
use rankwire_protocol::{Buffer, Endpoint, Limits, Outgoing};
use rankwire_transport::{PeerId, simulated::Network};

unsafe extern "C" {
    safe fn abort() -> !;
    fn aligned_alloc(alignment: usize, size: usize) -> *mut u8;
    fn free(memory: *mut u8);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

/// The precompiled `alloc` names this, though nothing unwinds.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: C's allocator returns null, or memory of that size and alignment which is ours until it is freed.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the alignment is a power of two, and divides the padded size.
        unsafe { aligned_alloc(layout.align(), layout.pad_to_align().size()) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, _: Layout) {
        // SAFETY: it came from `alloc`.
        unsafe { free(memory) }
    }
}

/// Packs every other one of six bytes, and carries them from one endpoint to another.
#[unsafe(no_mangle)]
pub extern "C" fn carry_alternate_bytes(bytes: &[u8; 6], arrived: &mut [u8; 3]) {
    let (mut packed, context) = ([0; 3], ContextId(0));
    let alternate = Datatype::vector(3, 1, 2, &Datatype::primitive(Primitive::Char)).expect("the type is valid");
    alternate.pack_slice(bytes, 0, 0, &mut packed).expect("the type fits");

    let link = Network::new(2, 0);
    let [mut near, mut far] = [PeerId(0), PeerId(1)].map(|me| Endpoint::new(link.link(me), me, 2, Limits::new(8, 2)));
    // SAFETY: both arrays outlive the endpoints, and nothing else touches them meanwhile.
    let (from, into) = unsafe { (Buffer::bytes(packed.as_ptr(), 3), Buffer::bytes(arrived.as_mut_ptr(), 3)) };
    near.send(Outgoing::new(PeerId(1), Envelope { context, source: Rank(0), tag: Tag(0) }), from);
    let receive = far.receive(Pattern { context, source: None, tag: None }, None, into);
    while far.is_done(receive) == Some(false) {
        near.progress(None);
        far.progress(None);
    }
}
