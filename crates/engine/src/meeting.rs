//! A shortcut for a collective that is one round of short notes on the board.
//!
//! It takes the steps of the collective's schedule without looking that up, so the members need not all use it. If a
//! note is late, the schedule takes over from its second step, and explains the wait.

use rankwire_datatype::Kernel;
use rankwire_transport::Transport;

use crate::collective::{Scope, Sequence};
use crate::run::Run;
use crate::window::Windows;
use crate::{Access, Blocks, Buffer, Collective, CommId, Engine, Operands, Result};

/// How often a note is looked for before anything else is: about a microsecond, longer than it takes to cross cores.
pub(crate) const NOTE_SPINS: u32 = 64;
/// The same on a crowded host, where one turn of every rank is usually enough.
const NOTE_YIELDS: u32 = 4;

/// What shares a cache line with a note's stamp.
pub(crate) const SHORT_NOTE: usize = 48;

/// How a call takes part.
#[derive(Clone, Copy)]
pub(crate) struct Manner {
    sequence: Sequence,
    /// How often it looks for each note.
    pub looks: u32,
    /// Between two looks it gives up its core.
    pub yields: bool,
}

impl Manner {
    pub const NONBLOCKING: Self = Self { sequence: Sequence::Nonblocking, looks: 1, yields: false };

    /// What comes between two looks.
    #[inline(always)]
    pub fn rest(self) {
        if self.yields { std::thread::yield_now() } else { std::hint::spin_loop() }
    }
}

/// How a meeting went.
pub(crate) enum Meeting {
    /// Nothing has been done.
    Unsuitable,
    /// Every member's note has been read.
    Over,
    /// This member's note is out, and the rest of the schedule must follow.
    Begun,
}

impl<T: Transport> Engine<T> {
    /// Publishes `note`, and shows `read` each member's in turn, for as long as each comes in time and `read` says
    /// `true`.
    #[inline(always)]
    pub(crate) fn meet(
        &mut self,
        comm: CommId,
        note: &[u8],
        manner: Manner,
        mut read: impl FnMut(&mut Windows, u32, &[u8]) -> bool,
    ) -> Meeting {
        let (Some(communicator), None, Some(slots)) =
            (self.communicators.get_mut(comm.key()), &self.observer, self.endpoint.link().slots())
        else {
            return Meeting::Unsuitable;
        };
        let route = &*communicator.route;
        let is_plain = !communicator.unfinished && route.boundary().is_none();
        let Some(board) = route.board(manner.sequence).filter(|board| is_plain && board.finished == board.claimed)
        else {
            return Meeting::Unsuitable;
        };
        let round = board.claimed.get() + 1;
        board.publish_bytes(slots, route.me, round, note);
        for member in 0..board.members() {
            let look = |_| {
                let note = board.read(slots, member, round);
                if note.is_none() {
                    manner.rest();
                }
                note
            };
            let note = if member == route.me { Some(note) } else { (0..manner.looks).find_map(look) };
            if !note.is_some_and(|note| read(&mut self.windows, member, note)) {
                return Meeting::Begun;
            }
        }
        board.claimed.set(round);
        board.finished.set(round);
        communicator.count_collective(manner.sequence);
        Meeting::Over
    }

    /// Runs a barrier or a short predefined allreduce.
    #[inline(always)]
    pub(crate) fn meet_if_short(
        &mut self,
        comm: CommId,
        collective: &Collective,
        operands: &Operands,
        manner: Manner,
    ) -> Meeting {
        match (collective, operands) {
            (Collective::Barrier, _) => self.meet_in_barrier(comm, manner),
            (
                &Collective::Allreduce { bytes: bytes @ ..=SHORT_NOTE, in_place, .. },
                Operands { send: Blocks::One(send), receive: Blocks::One(output), reduction: Some(reduction) },
            ) => {
                let input = if in_place { output } else { send };
                match reduction.kernel().filter(|kernel| bytes.is_multiple_of(kernel.element_size())) {
                    // If a note were late, the schedule would fetch the input from its device a second time.
                    Some(kernel) if input.len() == bytes && output.len() == bytes && !input.is_on_device() => {
                        self.meet_to_reduce(comm, kernel, input, output, manner)
                    }
                    _ => Meeting::Unsuitable,
                }
            }
            _ => Meeting::Unsuitable,
        }
    }

    #[inline(never)]
    fn meet_in_barrier(&mut self, comm: CommId, manner: Manner) -> Meeting {
        // A longer note is a failure, which the schedule reports.
        self.meet(comm, &[], manner, |_, _, note| note.len() <= SHORT_NOTE)
    }

    /// In rank order, as the schedule does. The output is written only once all notes have come.
    #[inline(never)]
    fn meet_to_reduce(
        &mut self,
        comm: CommId,
        kernel: Kernel,
        input: &Buffer,
        output: &Buffer,
        manner: Manner,
    ) -> Meeting {
        let (mut own, mut total) = ([0; SHORT_NOTE], [0; SHORT_NOTE]);
        let (own, total) = (&mut own[..input.len()], &mut total[..input.len()]);
        input.read(0, own);
        let meeting = self.meet(comm, own, manner, |_, member, note| {
            let fits = note.len() == total.len();
            match member {
                _ if !fits => {}
                0 => rankwire_transport::copy_slice(note, total),
                _ => kernel.apply_slice(total, note),
            }
            fits
        });
        if let Meeting::Over = meeting {
            output.write(0, total);
        }
        meeting
    }
}

impl Access {
    #[inline(always)]
    pub(crate) fn blocking_manner(&mut self) -> Manner {
        let (looks, yields) = match self.may_spin() {
            true => (NOTE_SPINS, false),
            false if self.may_yield_blindly() => (NOTE_YIELDS, true),
            false => (1, false),
        };
        Manner { sequence: Sequence::Blocking, looks, yields }
    }

    /// Runs the rest of the collective whose meeting has only [begun](Meeting::Begun).
    #[inline(never)]
    pub(crate) fn conclude_meeting(
        &mut self,
        comm: CommId,
        collective: &Collective,
        operands: &Operands,
    ) -> Result<()> {
        let setup = self.set_up(comm, Scope::Usual, collective)?;
        let mut run = Run::begin(&setup, operands, &mut self.spare_space);
        run.skip_signal(&setup);
        self.complete_run(run, &setup, operands)
    }
}
