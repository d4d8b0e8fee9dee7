//! What a blocked rank says about itself, for the analysis.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::Ranks;

/// What must happen before a wait can end. The monitor numbers the ranks of all its jobs in a row, and
/// takes a number beyond them for a process that is running.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Need {
    /// It will end with no rank's help.
    #[default]
    Nothing,
    /// This rank's program must make another call.
    Program(u32),
    /// The program of one of these must.
    AnyProgram(Ranks),
    /// One of this rank's collectives must move on, which it may do while its program stays blocked.
    Progress(u32),
    /// Each of these ranks must have begun this many collectives on a communicator.
    Joined {
        /// As in [`Stall::collectives`].
        communicator: u64,
        /// Modulo 2^31.
        count: u32,
        /// Those without whom the collective cannot end.
        members: Ranks,
    },
    /// Each of these.
    All(Vec<Need>),
    /// One of these.
    Any(Vec<Need>),
}

impl Need {
    /// Each of `needs`, without repeats.
    pub fn all(needs: impl IntoIterator<Item = Self>) -> Self {
        Self::All(distinct(needs))
    }

    /// One of `needs`, without repeats.
    pub fn any(needs: impl IntoIterator<Item = Self>) -> Self {
        Self::Any(distinct(needs))
    }

    /// Whether it is met with no rank's help.
    pub fn ends_by_itself(&self) -> bool {
        match self {
            Self::Nothing => true,
            Self::All(needs) => needs.iter().all(Self::ends_by_itself),
            Self::Any(needs) => needs.iter().any(Self::ends_by_itself),
            _ => false,
        }
    }

    fn renumber(&mut self, number: &dyn Fn(u32) -> u32) {
        match self {
            Self::Nothing => {}
            Self::Program(rank) | Self::Progress(rank) => *rank = number(*rank),
            Self::AnyProgram(ranks) => *ranks = ranks.iter().map(number).collect(),
            Self::Joined { communicator, members, .. } => {
                renumber_communicator(communicator, number);
                *members = members.iter().map(number).collect();
            }
            Self::All(needs) | Self::Any(needs) => needs.iter_mut().for_each(|need| need.renumber(number)),
        }
    }
}

fn renumber_communicator(communicator: &mut u64, number: &dyn Fn(u32) -> u32) {
    *communicator = u64::from(number((*communicator >> 32) as u32)) << 32 | u64::from(*communicator as u32);
}

fn distinct(needs: impl IntoIterator<Item = Need>) -> Vec<Need> {
    BTreeSet::from_iter(needs).into_iter().collect()
}

/// One rank's counters for one peer. If the two sides' agree, nothing is in flight between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    /// The other rank.
    pub peer: u32,
    /// What has been sent, by kind. Each entry must equal the same one of the peer's `received`.
    pub sent: [u64; 2],
    /// What has arrived.
    pub received: [u64; 2],
    /// A frame waits to leave, or is partly in.
    pub busy: bool,
}

/// The state of a rank none of whose threads can go on by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stall {
    /// Differs between two stalls if the rank has done anything meanwhile.
    pub moves: u64,
    /// What its program needs, to go on.
    pub needs: Need,
    /// Its program will make no more calls.
    pub finalizing: bool,
    /// For each collective under way, what its next step needs.
    pub steps: Vec<Need>,
    /// How many collectives it has begun on some communicators, each named by a number that all members share.
    /// Its high half is the first member.
    pub collectives: Vec<(u64, u32)>,
    /// Those that are not all zero, in order of peer.
    pub accounts: Vec<Account>,
}

impl Stall {
    /// Gives every rank that it mentions another number. Accounts that get the same number are added up.
    pub fn renumber(&mut self, number: &dyn Fn(u32) -> u32) {
        self.steps.iter_mut().chain([&mut self.needs]).for_each(|need| need.renumber(number));
        self.collectives.iter_mut().for_each(|entry| renumber_communicator(&mut entry.0, number));
        self.accounts.iter_mut().for_each(|account| account.peer = number(account.peer));
        self.accounts.sort_by_key(|account| account.peer);
        self.accounts.dedup_by(|next, kept| {
            if next.peer == kept.peer {
                kept.sent = [0, 1].map(|kind| kept.sent[kind] + next.sent[kind]);
                kept.received = [0, 1].map(|kind| kept.received[kind] + next.received[kind]);
                kept.busy |= next.busy;
            }
            next.peer == kept.peer
        });
    }

    pub(crate) fn account(&self, peer: u32) -> Account {
        let found = self.accounts.binary_search_by_key(&peer, |account| account.peer);
        found.map_or(Account { peer, ..Account::default() }, |index| self.accounts[index])
    }

    /// Whether nothing has happened since `earlier`, but for traffic with ranks that do not `matter`.
    pub(crate) fn continues(&self, earlier: &Self, matters: impl Fn(u32) -> bool) -> bool {
        let [now, then] = [self, earlier].map(|stall| stall.accounts.iter().filter(|account| matters(account.peer)));
        (self.moves, &self.needs, &self.steps) == (earlier.moves, &earlier.needs, &earlier.steps) && now.eq(then)
    }

    /// A communicator that is not listed gets the benefit of the doubt.
    pub(crate) fn has_joined(&self, communicator: u64, count: u32) -> bool {
        let begun = self.collectives.iter().find(|entry| entry.0 == communicator);
        begun.is_none_or(|(_, begun)| begun.wrapping_sub(count) & 1 << 30 == 0)
    }
}
