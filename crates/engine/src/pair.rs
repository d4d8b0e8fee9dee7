//! One cache line on which the two members of a [board](crate::board) repeat their briefest notes.
//!
//! A note's own line crosses between the cores twice: its writer takes it, and its reader fetches it. This line brings
//! the partner's note and the right to write the next in one crossing.
//!
//! Each member has two entries that take turns, and writes one in every round, so a few bits tell the rounds apart.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rankwire_transport::copy_slice;

use crate::meeting::Manner;

/// Two words: the note, and in the last two bytes a label of the round and the note's length.
pub(crate) const ENTRY: usize = 16;
const LONGEST: usize = 14;
const LABEL_SHIFT: u32 = 48;
/// In place of a length, for a note that is only in its slot.
const ELSEWHERE: u16 = 15;

/// How many pauses come before each look. A look takes the line away, so one that comes while the partner is preparing
/// its next note costs two more crossings.
const PAUSES_A_LOOK: u32 = 2;

pub(crate) struct PairLine<'a> {
    words: &'a [AtomicU64; 8],
    me: usize,
}

#[inline(always)]
fn label(round: u64, length: u16) -> u16 {
    (round as u16) << 4 | length
}

impl<'a> PairLine<'a> {
    #[inline(always)]
    pub fn new(words: &'a [AtomicU64; 8], me: u32) -> Self {
        Self { words, me: me as usize }
    }

    #[inline(always)]
    fn entry(&self, member: usize, round: u64) -> &[AtomicU64; 2] {
        &self.words.as_chunks().0[member % 2 * 2 + round as usize % 2]
    }

    /// Follows the publication of a note in its slot, and says whether the line has the note too.
    #[inline(always)]
    pub fn repeat(&self, round: u64, note: Option<&[u8]>) -> bool {
        let (mut bytes, [first, second]) = ([0; ENTRY], self.entry(self.me, round));
        let length = note.filter(|note| note.len() <= LONGEST).map_or(ELSEWHERE, |note| {
            copy_slice(note, &mut bytes[..note.len()]);
            note.len() as u16
        });
        let both = u128::from_le_bytes(bytes);
        first.store(both as u64, Relaxed);
        second.store((both >> 64) as u64 | u64::from(label(round, length)) << LABEL_SHIFT, Release);
        length != ELSEWHERE
    }

    #[inline(always)]
    fn has_come(&self, round: u64) -> bool {
        (self.entry(self.me ^ 1, round)[1].load(Acquire) >> LABEL_SHIFT) as u16 & !ELSEWHERE == label(round, 0)
    }

    /// Says whether the partner has published its note of this round, soon enough.
    #[inline(always)]
    pub fn watch(&self, round: u64, manner: Manner) -> bool {
        let (own, pauses) = (&self.entry(self.me, round)[0], if manner.yields { 1 } else { PAUSES_A_LOOK });
        let unchanged = own.load(Relaxed);
        self.has_come(round)
            || (0..manner.looks / pauses).any(|_| {
                (0..pauses).for_each(|_| manner.rest());
                // A load alone would fetch the line without the right to write it.
                own.store(unchanged, Relaxed);
                self.has_come(round)
            })
    }

    /// The partner's note, which has come, unless it is only in its slot.
    #[inline(always)]
    pub fn read<'b>(&self, round: u64, into: &'b mut [u8; ENTRY]) -> Option<&'b [u8]> {
        let [first, second] = self.entry(self.me ^ 1, round).each_ref().map(|word| word.load(Relaxed));
        *into = (u128::from(second) << 64 | u128::from(first)).to_le_bytes();
        into[..LONGEST].get(..usize::from((second >> LABEL_SHIFT) as u16 & ELSEWHERE))
    }

    /// Readies it for another pair, once neither member uses it.
    pub fn wipe(self) {
        self.words.iter().for_each(|word| word.store(0, Relaxed));
    }
}

#[cfg(all(test, feature = "shm"))]
mod tests {
    use rankwire_protocol::Limits;
    use rankwire_transport::{LinkError, PeerId};
    use rankwire_transport_shm::ShmTransport;

    use crate::{Collective, CommId, Engine, ErrorClass, Operands, RequestState};

    #[test]
    fn a_lost_partner_is_not_taken_to_have_come_when_the_labels_wrap() {
        let mut engine = Engine::new(ShmTransport::new(PeerId(0), 2).unwrap(), 1, 0, 2, Limits::new(200, 2), false);
        engine.endpoint.lose(PeerId(1), LinkError("it was killed".into()));
        for round in 1..=4100 {
            let barrier = engine.start_collective(CommId::WORLD, &Collective::Barrier, Operands::default()).unwrap();
            while engine.state(barrier) == Ok(RequestState::Pending) {
                engine.progress();
            }
            let class = engine.finish(barrier).unwrap().error.map(|error| error.class());
            assert_eq!(class, Some(ErrorClass::ProcAborted), "in round {round}");
        }
    }
}
