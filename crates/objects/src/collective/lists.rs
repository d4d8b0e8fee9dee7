//! The lists of a v or w form, kept from one call to the next. Allocating them took a fifth of a short call.

use std::cell::RefCell;
use std::mem::take;

use rankwire_engine::{Blocks, Buffer, Collective, Operands};

/// A call has one list of each kind for each side.
const SIDES: usize = 2;

struct Spares {
    buffers: Vec<Vec<Buffer>>,
    lengths: Vec<Vec<usize>>,
}

thread_local! {
    static SPARES: RefCell<Spares> = const { RefCell::new(Spares { buffers: Vec::new(), lengths: Vec::new() }) };
}

/// An exit handler may make calls when its thread's variables are gone.
#[inline(always)]
fn with_spares<R: Default>(work: impl FnOnce(&mut Spares) -> R) -> R {
    SPARES.try_with(|spares| work(&mut spares.borrow_mut())).unwrap_or_default()
}

/// An empty list for the blocks of a side.
#[inline]
pub fn for_buffers() -> Vec<Buffer> {
    with_spares(|spares| spares.buffers.pop().unwrap_or_default())
}

/// The length of each of `blocks`.
#[inline]
pub(super) fn lengths_of(blocks: &[Buffer]) -> Vec<usize> {
    let mut lengths =
        if blocks.is_empty() { Vec::new() } else { with_spares(|it| it.lengths.pop().unwrap_or_default()) };
    lengths.extend(blocks.iter().map(Buffer::len));
    lengths
}

#[inline(always)]
fn keep<T>(spares: &mut Vec<Vec<T>>, list: &mut Vec<T>) {
    if list.capacity() > 0 && spares.len() < SIDES {
        list.clear();
        spares.push(take(list));
    }
}

/// Takes the lists out of the description of a call that is over.
#[inline(always)]
pub fn recycle(collective: &mut Collective, Operands { send, receive, .. }: &mut Operands) {
    use Collective::{Allgatherv, Alltoallv, Gatherv, NeighborAllgatherv, NeighborAlltoallv, Scatterv};
    let lengths = match collective {
        Alltoallv { send, receive, .. } | NeighborAlltoallv { send, receive, .. } => (Some(send), receive),
        Gatherv { receive: list, .. }
        | Scatterv { send: list, .. }
        | Allgatherv { receive: list, .. }
        | NeighborAllgatherv { receive: list, .. } => (None, list),
        _ => return,
    };
    if lengths.1.is_empty() {
        return;
    }
    with_spares(|spares| {
        lengths.0.into_iter().for_each(|list| keep(&mut spares.lengths, list));
        keep(&mut spares.lengths, lengths.1);
        for side in [send, receive] {
            if let Blocks::Many(list) = side {
                keep(&mut spares.buffers, list);
            }
        }
    });
}
