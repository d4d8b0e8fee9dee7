//! Whether the members' calls of one collective go together.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use serde::{Deserialize, Serialize};

use super::Signature;
use super::races::Clock;

/// What one member gives to each of its partners, or takes from each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shares {
    /// It has no part in this direction.
    #[default]
    None,
    /// The same for every partner.
    Same(Signature),
    /// One for each partner, in order.
    Each(Vec<Signature>),
    /// For these members, some perhaps more than once, and then in the order in which the blocks meet.
    Neighbors(Vec<(u32, Signature)>),
}

/// The root, as one member names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Root {
    /// By its rank among the partners.
    Rank(u32),
    /// `MPI_ROOT`.
    Here,
    /// `MPI_PROC_NULL`.
    Bystander,
}

/// One member's call. Members are numbered through both groups of an intercommunicator.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Participant {
    /// Its rank in the job.
    pub rank: u32,
    /// Its number.
    pub member: u32,
    /// The members that its ranks name.
    pub partners: Range<u32>,
    /// The call and its source line.
    pub origin: String,
    /// It has gone on, and wants no verdict.
    pub is_ahead: bool,
    /// Which collective it is.
    pub kind: String,
    /// For the collectives that have one.
    pub root: Option<Root>,
    /// For those that reduce.
    pub operation: Option<String>,
    /// What it sends.
    pub gives: Shares,
    /// What it expects.
    pub takes: Shares,
    /// Its clock when it called.
    pub clock: Clock,
}

impl Participant {
    /// Whether the members that [wait](Self::waits_for_others) cannot end before this one has called.
    pub fn is_awaited(&self) -> bool {
        self.gives != Shares::None || self.takes == Shares::None
    }

    /// Whether the standard makes it wait, which it does not if it only gives.
    pub fn waits_for_others(&self) -> bool {
        self.takes != Shares::None || self.gives == Shares::None
    }

    /// The blocks of one side for a partner.
    fn blocks<'a>(&self, shares: &'a Shares, partner: u32) -> Option<Vec<&'a Signature>> {
        match shares {
            Shares::None => None,
            Shares::Same(block) => Some(alloc::vec![block]),
            Shares::Each(blocks) => Some(alloc::vec![blocks.get(partner.checked_sub(self.partners.start)? as usize)?]),
            Shares::Neighbors(blocks) => Some(blocks.iter().filter(|it| it.0 == partner).map(|it| &it.1).collect()),
        }
    }

    fn root_words(&self) -> String {
        match self.root {
            Some(Root::Rank(rank)) => format!("root {rank}"),
            Some(Root::Here) => "root MPI_ROOT".into(),
            _ => "root MPI_PROC_NULL".into(),
        }
    }

    /// The member that it takes for the root.
    fn named_root(&self) -> Option<u32> {
        match self.root? {
            Root::Rank(rank) => Some(self.partners.start.saturating_add(rank)),
            Root::Here => Some(self.member),
            Root::Bystander => None,
        }
    }
}

fn both(subject: &str, sides: [(&Participant, String); 2]) -> String {
    let line =
        |(member, words): (&Participant, String)| format!("\n  rank {}: {}: {words}", member.rank, member.origin);
    format!("the ranks of a collective disagree on {subject}{}", String::from_iter(sides.map(line)))
}

/// Explains the first way in which the calls of all members, in their order, do not go together.
pub fn disagreement(members: &[Participant]) -> Option<String> {
    let differing = |subject, words: fn(&Participant) -> Option<String>| {
        let mut said = members.iter().filter_map(|member| Some((member, words(member)?)));
        let first = said.next()?;
        said.find(|other| other.1 != first.1).map(|other| both(subject, [first, other]))
    };
    differing("which collective it is", |member| Some(member.kind.clone()))
        .or_else(|| different_roots(members))
        .or_else(|| differing("the operation", |member| member.operation.clone()))
        .or_else(|| different_data(members))
}

fn different_roots(members: &[Participant]) -> Option<String> {
    let first = members.iter().find(|member| member.named_root().is_some());
    let (first, odd) = match first {
        None => (members.first().filter(|member| member.root.is_some())?, members.last()?),
        Some(first) => {
            let root = first.named_root()?;
            let is_odd = |member: &&Participant| match member.named_root() {
                Some(named) => named != root,
                None => member.member == root || member.partners.contains(&root),
            };
            (first, members.iter().find(is_odd)?)
        }
    };
    Some(both("the root", [first, odd].map(|member| (member, member.root_words()))))
}

fn different_data(members: &[Participant]) -> Option<String> {
    // The usual case, which then takes no look at each pair.
    let mut sides = members.iter().flat_map(|it| [&it.gives, &it.takes]).filter(|side| **side != Shares::None);
    if sides.next().is_none_or(|first| matches!(first, Shares::Same(_)) && sides.all(|side| side == first)) {
        return None;
    }
    for giver in members.iter().filter(|member| member.gives != Shares::None) {
        for taker in giver.partners.clone().filter_map(|partner| members.get(partner as usize)) {
            let blocks = giver.blocks(&giver.gives, taker.member).zip(taker.blocks(&taker.takes, giver.member));
            for (given, taken) in blocks.into_iter().flat_map(|(given, taken)| given.into_iter().zip(taken)) {
                let subject = match (given.clash(taken), given.bytes() == taken.bytes()) {
                    (None, true) => continue,
                    (None, false) => "the count".into(),
                    (Some(clash), _) => format!("the datatype, as the type signatures do not match: {clash}"),
                };
                let gives = format!("gives rank {} {given}", taker.rank);
                return Some(both(
                    &subject,
                    [(giver, gives), (taker, format!("expects {taken} of rank {}", giver.rank))],
                ));
            }
        }
    }
    None
}
