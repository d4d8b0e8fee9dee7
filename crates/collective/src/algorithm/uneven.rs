//! The v and w forms of gather, scatter and all-to-all on many ranks, in which no rank knows the others' lengths.
//!
//! They have two stages. The first tells each rank what it must know, and the second is planned from those *findings*.
//! A rank whose first stage has failed has none, and goes by its own counts.

use alloc::vec::Vec;
use core::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::positions::Listed;
use super::reduce::Operation;
use super::{allreduce, alltoall, gather, relay, scatter};
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::Team;
use crate::tree::Tree;
use crate::{Buffer, Mismatch, Peer, Span, Step};

const WORD: usize = size_of::<u64>();

/// Whether the team is large enough for the messages saved to pay for a first stage. Those between hosts cost more.
pub(crate) fn has_two_stages(plan: &Planner, team: &Team) -> bool {
    let shares_hosts = !team.is_flat() && !team.is_on_one_host();
    team.size() as usize > if shares_hosts { plan.tuning.window / 2 } else { plan.tuning.window }
}

fn store(plan: &mut Planner, words: impl ExactSizeIterator<Item = u64>) -> Span {
    let all = plan.scratch(words.len() * WORD);
    words.enumerate().for_each(|(index, value)| plan.push(Step::Store { value, into: all.part(index * WORD, WORD) }));
    all
}

fn words(findings: &[u8]) -> impl Iterator<Item = u64> {
    findings.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word))
}

/// A gather or scatter. The blocks' lengths go through a tree, and then the blocks do. Long ones go directly.
pub(crate) struct Rooted<'a> {
    pub team: &'a Team,
    pub root: u32,
    /// Only the root has them.
    pub blocks: Listed<'a>,
    pub own: Span,
    pub may_be_short: bool,
}

/// A message between the root and a child.
struct Message {
    child: Peer,
    positions: Range<usize>,
    bytes: Span,
}

impl Rooted<'_> {
    fn is_root(&self) -> bool {
        self.team.rank() == self.root
    }

    fn tree(&self, plan: &Planner) -> Tree {
        Tree::of_team(plan, self.team, self.root, true)
    }

    /// From this many bytes a block goes directly. In a large job that is only once a host's might not fit one message.
    fn long_block(&self, plan: &Planner) -> usize {
        let (hosts, tuning) = (self.team.hosts(), plan.tuning);
        let are_many = hosts.count() > 1 && hosts.size() > tuning.most_direct && hosts.are_consecutive();
        tuning.long_block.max(if are_many { tuning.longest_forwarded / hosts.most() } else { 0 })
    }

    fn rank_at(&self, position: usize) -> usize {
        let (hosts, host) = (self.team.hosts(), self.team.hosts().at(position));
        hosts.rank(host, position - hosts.start(host)) as usize
    }

    /// By position, at the root. Its own block is not sent.
    fn lengths_at_root(&self) -> Vec<usize> {
        self.team
            .hosts()
            .ranks()
            .map(|rank| if rank == self.root as usize { 0 } else { self.blocks.lengths[rank] })
            .collect()
    }

    /// The lengths of the subtree's blocks, and the pieces that the short ones make.
    fn found(&self, plan: &Planner, tree: &Tree, findings: Option<&[u8]>) -> (Vec<usize>, Pieces<'static>) {
        let lengths: Vec<usize> = match findings {
            Some(findings) => words(findings).map(|length| length as usize).collect(),
            None if self.is_root() => self.lengths_at_root(),
            None => tree.members.clone().map(|position| if position == tree.me { self.own.len } else { 0 }).collect(),
        };
        let long = self.long_block(plan);
        let short = Pieces::listed(lengths.iter().map(|&len| if len < long { len } else { 0 }));
        let first = tree.members.start;
        (lengths, Pieces::computed(tree.members.end, move |position| short.start(position - first)))
    }

    /// The root's messages in order, in batches whose scratch is bounded. Neighbouring batches share none, so one can be
    /// copied while the other travels. A message needs none if it is a run of the joined blocks.
    fn batches(&self, plan: &mut Planner, children: Vec<(Peer, Range<usize>)>, pieces: &Pieces) -> Vec<Vec<Message>> {
        let in_blocks = |positions: &Range<usize>| {
            let run = self.blocks.run(positions.clone()).filter(|_| self.team.hosts().are_consecutive())?;
            positions.clone().all(|it| pieces.bytes(it..it + 1) == self.blocks.lengths[it]).then_some(run)
        };
        let places: Vec<Option<Span>> = children.iter().map(|(_, positions)| in_blocks(positions)).collect();
        let copied = children.iter().zip(&places).filter(|it| it.1.is_none()).map(|it| pieces.bytes(it.0.1.clone()));
        let (total, room) = (copied.clone().sum::<usize>(), copied.fold(plan.tuning.longest_forwarded, usize::max));
        let buffers = [plan.scratch(total.min(room)), plan.scratch(if total > room { room } else { 0 })];
        let (mut batches, mut batch, mut used) = (Vec::new(), Vec::new(), 0);
        for ((child, positions), place) in children.into_iter().zip(places) {
            let copied = if place.is_some() { 0 } else { pieces.bytes(positions.clone()) };
            if used + copied > room {
                batches.push(core::mem::take(&mut batch));
                used = 0;
            }
            let bytes = place.unwrap_or(buffers[batches.len() % 2].part(used, copied));
            batch.push(Message { child, positions, bytes });
            used += copied;
        }
        batches.push(batch);
        batches
    }

    /// The blocks of a batch that are in scratch: where, and their places in the root's buffer.
    fn copies(&self, batch: &[Message], pieces: &Pieces) -> impl Iterator<Item = (Span, Span)> {
        batch.iter().filter(|message| message.bytes.buffer == Buffer::Scratch).flat_map(move |message| {
            message.positions.clone().map(move |position| {
                let place = self.blocks.block(self.rank_at(position));
                let len = pieces.bytes(position..position + 1).min(place.len);
                (message.bytes.part(pieces.bytes(message.positions.start..position), len), place)
            })
        })
    }

    fn mismatch(&self, sender: u32, sent: usize, expected: usize) -> Option<Mismatch> {
        (sent > expected || (sent < expected && !self.may_be_short)).then_some(Mismatch::Block {
            sender,
            sent,
            expected,
        })
    }

    pub fn gather_lengths(&self, plan: &mut Planner) {
        let (tree, pieces) = (self.tree(plan), Pieces::equal(WORD, self.team.size() as usize));
        let own = store(plan, [if self.is_root() { 0 } else { self.own.len as u64 }].into_iter());
        let all = plan.scratch(if self.is_root() { pieces.total() } else { 0 });
        let subtree = gather::up_tree(plan, &tree, &pieces, own, all);
        plan.find(subtree);
    }

    pub fn gather_blocks(&self, plan: &mut Planner, findings: Option<&[u8]>) -> Option<Mismatch> {
        let tree = self.tree(plan);
        let (lengths, pieces) = self.found(plan, &tree, findings);
        let forwarded = self.own.part(0, pieces.bytes(tree.me..tree.me + 1));
        if !self.is_root() {
            relay::pass_up(plan, self.team, &tree, &pieces, forwarded);
            if forwarded != self.own {
                plan.send(Peer::Local(self.root), self.own);
            }
            return None;
        }
        let (tree, long, mut mismatch) =
            (relay::by_message(plan, self.team, tree, &pieces), self.long_block(plan), None);
        let mut arrived = Vec::new();
        for batch in self.batches(plan, tree.children, &pieces).into_iter().chain([Vec::new()]) {
            batch.iter().for_each(|message| plan.receive(message.child, message.bytes));
            self.copies(&arrived, &pieces).for_each(|(forwarded, place)| plan.copy(forwarded, place));
            plan.wait();
            arrived = batch;
        }
        for (position, rank) in self.team.hosts().ranks().enumerate() {
            let (place, sent) = (self.blocks.block(rank), lengths[position]);
            if position == tree.me {
                plan.copy(self.own, place);
            } else if sent >= long {
                plan.receive(Peer::Local(rank as u32), place);
            } else {
                mismatch = mismatch.or(self.mismatch(rank as u32, sent, place.len));
            }
        }
        mismatch
    }

    pub fn scatter_lengths(&self, plan: &mut Planner) {
        let (tree, pieces) = (self.tree(plan), Pieces::equal(WORD, self.team.size() as usize));
        let lengths = if self.is_root() { self.lengths_at_root() } else { Vec::new() };
        let (all, own) = (store(plan, lengths.into_iter().map(|length| length as u64)), plan.scratch(WORD));
        let subtree = scatter::down_tree(plan, &tree, &pieces, all, own);
        plan.find(subtree);
    }

    pub fn scatter_blocks(&self, plan: &mut Planner, findings: Option<&[u8]>) -> Option<Mismatch> {
        let (tree, long) = (self.tree(plan), self.long_block(plan));
        let (lengths, pieces) = self.found(plan, &tree, findings);
        if !self.is_root() {
            let (sent, forwarded) = (lengths[tree.me - tree.members.start], pieces.bytes(tree.me..tree.me + 1));
            let into = if forwarded <= self.own.len { self.own.part(0, forwarded) } else { plan.scratch(forwarded) };
            relay::pass_down(plan, self.team, &tree, &pieces, into);
            if sent >= long {
                plan.receive(Peer::Local(self.root), self.own);
                return None;
            }
            plan.copy(into.part(0, sent.min(self.own.len)), self.own);
            return self.mismatch(self.root, sent, self.own.len);
        }
        let mut tree = relay::by_message(plan, self.team, tree, &pieces);
        tree.children.reverse();
        for batch in self.batches(plan, tree.children, &pieces) {
            for (forwarded, block) in self.copies(&batch, &pieces) {
                plan.copy(block.part(0, forwarded.len), forwarded);
            }
            plan.wait();
            batch.iter().for_each(|it| scatter::send_to_subtree(plan, it.child, &it.positions, it.bytes));
        }
        plan.wait();
        for (_, rank) in self.team.hosts().ranks().enumerate().filter(|&(position, _)| lengths[position] >= long) {
            plan.send(Peer::Local(rank as u32), self.blocks.block(rank));
        }
        plan.copy(self.blocks.block(self.root as usize), self.own);
        None
    }
}

/// An all-to-all. If most blocks are there and all are short, they are padded to one length and travel together.
/// Otherwise each goes directly, but for the empty ones, which would cost far more than the data.
pub(crate) struct Exchange<'a> {
    pub team: &'a Team,
    pub send: &'a [usize],
    pub receive: &'a [usize],
    pub in_place: bool,
}

/// The lengths that blocks may be padded to.
const PADDED: [usize; 4] = [8, 32, 128, 512];

impl Exchange<'_> {
    pub fn directly(&self, plan: &mut Planner) {
        let (group, incoming) = (&self.team.everyone(), |member| Buffer::Receive.block(member, self.receive[member]));
        match self.in_place {
            true => alltoall::in_place(plan, group, incoming),
            false => alltoall::direct(plan, group, |member| Buffer::Send.block(member, self.send[member]), incoming),
        }
    }

    /// Sums up a checksum, the blocks that are not empty, and the ranks with a block that is too long for each padding.
    ///
    /// No message will show that a rank takes a block for empty which is not, or for shorter than it is. So each block
    /// adds to the checksum at one end what it takes away at the other.
    pub fn survey(&self, plan: &mut Planner) {
        let of_block = |from: usize, to: usize, bytes: usize| {
            xxh3_64([from, to, bytes].map(|it| (it as u64).to_le_bytes()).as_flattened())
        };
        let me = self.team.rank() as usize;
        let (mut checksum, mut blocks, mut longest) = (0_u64, 0, 0);
        for other in (0..self.send.len()).filter(|&other| other != me) {
            let (sent, received) = (self.send[other], self.receive[other]);
            checksum = checksum.wrapping_add(of_block(me, other, sent)).wrapping_sub(of_block(other, me, received));
            (blocks, longest) = (blocks + u64::from(sent > 0), longest.max(sent));
        }
        let [a, b, c, d] = PADDED.map(|padded| u64::from(longest > padded));
        let sums = store(plan, [checksum, blocks, a, b, c, d].into_iter());
        allreduce::across_levels(plan, self.team, Operation { element: WORD, commutative: true }, sums, sums);
        plan.find(sums);
    }

    pub fn exchange(&self, plan: &mut Planner, findings: Option<&[u8]>) -> Option<Mismatch> {
        // All ranks have failed alike, unless one has died. Those that go on then give up when they hear of it.
        let sums: Vec<u64> = words(findings?).collect();
        if sums[0] != 0 {
            return Some(Mismatch::Somewhere);
        }
        let (size, me) = (self.send.len(), self.team.rank() as usize);
        let is_dense = sums[1] as usize / size >= size / 4;
        let padded = PADDED.into_iter().zip(&sums[2..]).find(|&(_, &longer)| longer == 0).map(|(padded, _)| padded);
        let Some(padded) = padded.filter(|_| is_dense) else {
            plan.without_empty_messages(|plan| self.directly(plan));
            return None;
        };
        let (source, all) = (if self.in_place { Buffer::Receive } else { Buffer::Send }, plan.scratch(size * padded));
        let others = || (0..size).filter(|&other| other != me);
        others().for_each(|other| plan.copy(source.block(other, self.send[other]), all.part(other * padded, padded)));
        alltoall::across_levels(plan, self.team, all, all, padded);
        for (other, len) in others().map(|other| (other, self.receive[other])) {
            plan.copy(all.part(other * padded, len), Buffer::Receive.block(other, len));
        }
        plan.copy(source.block(me, self.send[me]), Buffer::Receive.block(me, self.receive[me]));
        None
    }
}
