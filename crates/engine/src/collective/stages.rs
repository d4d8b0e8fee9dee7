//! What follows the first schedule of a collective on many ranks. It is chosen anew in each run.

use std::rc::Rc;

use rankwire_collective::{Collective, Layout, Mismatch, Schedule, Team};

use crate::base::{Blocks, Buffer, Operands};

/// A schedule that follows another in one run, under the same tag.
pub(super) struct Stage {
    pub schedule: Rc<Schedule>,
    /// In place of the call's.
    pub operands: Option<Operands>,
    /// A rank that has heard of a loss in an earlier stage does not know how the others go on. So none may wait for it.
    pub ends_on_any_loss: bool,
}

/// What a plan's second stage is made from.
pub(super) struct Rest {
    pub collective: Collective,
    pub team: Team,
    /// An allgatherv needs no findings, and does everything in this stage. These are its schedules for blocks that are
    /// [apart](Layout::Apart) and [joined](Layout::Joined).
    pub ready: Option<[Rc<Schedule>; 2]>,
}

/// The blocks as one stream, if they lie one after another and are as long as their counts say.
fn joined(blocks: &Blocks, lengths: &[usize]) -> Option<Blocks> {
    let Blocks::Many(blocks) = blocks else { return None };
    let is_exact = blocks.iter().map(Buffer::len).eq(lengths.iter().copied());
    Buffer::joined(blocks).filter(|_| is_exact).map(Blocks::One)
}

impl Rest {
    /// For a plan whose `first` stage this may replace.
    pub fn of(collective: &Collective, team: Team, first: &mut Schedule) -> Option<Box<Self>> {
        let ready = (collective.plan_joined(&team))
            .map(|joined| [std::mem::replace(first, Schedule::empty_first_stage()), joined].map(Rc::new));
        first.findings().map(|_| Box::new(Self { collective: collective.clone(), team, ready }))
    }

    /// Whether the first stage passes on only the lengths of blocks, as a rank that has no data can do too.
    pub fn follows_lengths(&self) -> bool {
        matches!(self.collective, Collective::Gatherv { .. } | Collective::Scatterv { .. })
    }

    /// The memory of its schedules.
    pub fn bytes(&self) -> usize {
        self.ready.iter().flatten().map(|schedule| size_of_val(schedule.steps())).sum()
    }

    pub fn stage(&self, findings: Option<&[u8]>, operands: &Operands) -> (Stage, Option<Mismatch>) {
        let Operands { send, receive, .. } = operands;
        let sides = match &self.collective {
            Collective::Scatterv { send: lengths, .. } => joined(send, lengths).map(|send| (send, receive.clone())),
            Collective::Gatherv { receive: lengths, .. } | Collective::Allgatherv { receive: lengths, .. } => {
                joined(receive, lengths).map(|receive| (send.clone(), receive))
            }
            _ => None,
        };
        let operands = sides.map(|(send, receive)| Operands { send, receive, reduction: None });
        if let Some([apart, joined]) = &self.ready {
            let schedule = Rc::clone(if operands.is_some() { joined } else { apart });
            return (Stage { schedule, operands, ends_on_any_loss: false }, None);
        }
        let (layout, mut schedule) =
            (if operands.is_some() { Layout::Joined } else { Layout::Apart }, Schedule::default());
        let mismatch = self.collective.plan_rest(&self.team, findings, layout, &mut schedule);
        (Stage { schedule: Rc::new(schedule), operands, ends_on_any_loss: true }, mismatch)
    }
}
