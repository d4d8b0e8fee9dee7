//! A shortcut for a blocking collective that is one round of short notes in the shared slots.
//!
//! It takes the steps of the collective's schedule without looking that up, so the members need not all use it. If a
//! note is late, the schedule takes over from its second step, and explains the wait.

use rankwire_datatype::Kernel;
use rankwire_transport::Transport;

use crate::base::{Blocks, Buffer, Collective, CommId, Operands};
use crate::comm::Sequence;
use crate::request::{Core, Link};
use crate::wait::{Caller, Holder, Patience};

/// What shares a cache line with a note's stamp.
pub(crate) const SHORT_NOTE: usize = 48;

/// How far the shortcut has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Round {
    /// Nothing has been done.
    Unsuitable,
    /// This member's note is out, and the rest of the schedule must follow.
    Begun,
    /// Every member's note has been read.
    Over,
}

/// Publishes `note`, and shows `read` each member's in turn, for as long as each comes in time and `read` says `true`.
#[inline(always)]
pub(super) fn exchange_notes<H: Holder>(
    caller: &mut Caller<H>,
    comm: CommId,
    note: &[u8],
    read: impl FnMut(u32, &[u8]) -> bool,
) -> Round {
    let mut patience = caller.patience();
    let round = exchange_with::<H>(caller, comm, note, &mut patience, read);
    caller.return_patience(patience);
    round
}

#[inline(always)]
fn exchange_with<H: Holder>(
    core: &mut Core<H::Link>,
    comm: CommId,
    note: &[u8],
    patience: &mut Patience,
    mut read: impl FnMut(u32, &[u8]) -> bool,
) -> Round {
    let (Some(route), Some(memory)) = (core.comms.find_route(comm), core.endpoint.link().slots()) else {
        return Round::Unsuitable;
    };
    let Some((slots, Some(round))) = route.slots(Sequence::Blocking).map(|slots| (slots, slots.next_round_if_idle()))
    else {
        return Round::Unsuitable;
    };
    slots.publish_bytes(memory, round, note);
    for member in 0..slots.members() {
        let note = match member == route.me() {
            true => Some(note),
            false => patience.watch::<H::Platform, _>(|| slots.read(memory, member, round)),
        };
        if !note.is_some_and(|note| read(member, note)) {
            return Round::Begun;
        }
    }
    slots.claim(1);
    slots.finish(round);
    core.comms.take_turn(comm, Sequence::Blocking);
    Round::Over
}

/// Shows `read` the short notes of the last round, from the member `first` on.
#[inline(never)]
pub(super) fn read_late_notes<T: Link>(core: &mut Core<T>, comm: CommId, first: u32, read: &mut dyn FnMut(&[u8])) {
    let slots = core.comms.find_route(comm).and_then(|route| route.slots(Sequence::Blocking));
    if let (Some(slots), Some(memory)) = (slots, core.endpoint.link().slots()) {
        let notes = (first..slots.members()).filter_map(|member| slots.read(memory, member, slots.claim(0)));
        notes.filter(|note| note.len() <= SHORT_NOTE).for_each(read);
    }
}

/// Runs a barrier or a short predefined allreduce.
#[inline(always)]
pub(super) fn try_collective<H: Holder>(
    caller: &mut Caller<H>,
    comm: CommId,
    collective: &Collective,
    operands: &Operands,
) -> Round {
    match (collective, operands) {
        (Collective::Barrier, _) => barrier(caller, comm),
        (
            &Collective::Allreduce { bytes: bytes @ ..=SHORT_NOTE, in_place, .. },
            Operands { send: Blocks::One(send), receive: Blocks::One(output), reduction: Some(reduction) },
        ) => {
            let input = if in_place { output } else { send };
            match reduction.kernel().filter(|kernel| bytes.is_multiple_of(kernel.element_size())) {
                // If a note were late, the schedule would fetch the input from its device a second time.
                Some(kernel) if input.len() == bytes && output.len() == bytes && !input.is_on_device() => {
                    allreduce(caller, comm, kernel, input, output)
                }
                _ => Round::Unsuitable,
            }
        }
        _ => Round::Unsuitable,
    }
}

#[inline(never)]
fn barrier<H: Holder>(caller: &mut Caller<H>, comm: CommId) -> Round {
    // A longer note is a failure, which the schedule reports.
    exchange_notes(caller, comm, &[], |_, note| note.len() <= SHORT_NOTE)
}

/// In rank order, as the schedule does. The output is written only once all notes have come.
#[inline(never)]
fn allreduce<H: Holder>(
    caller: &mut Caller<H>,
    comm: CommId,
    kernel: Kernel,
    input: &Buffer,
    output: &Buffer,
) -> Round {
    let (mut own, mut total) = ([0; SHORT_NOTE], [0; SHORT_NOTE]);
    let (own, total) = (&mut own[..input.len()], &mut total[..input.len()]);
    input.read(0, own);
    let round = exchange_notes(caller, comm, own, |member, note| {
        let fits = note.len() == total.len();
        match member {
            _ if !fits => {}
            0 => rankwire_transport::copy_slice(note, total),
            _ => kernel.apply_slice(total, note),
        }
        fits
    });
    if round == Round::Over {
        output.write(0, total);
    }
    round
}
