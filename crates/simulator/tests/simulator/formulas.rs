//! Each textbook algorithm, written with sends and receives, takes on the simulator what its formula says.

use std::iter::successors;

use rankwire_engine::{CommId, Party, Rank, RequestId, Result, SendMode, Tag};
use rankwire_simulator::costs::{Cluster, REDUCE};
use rankwire_simulator::textbook::Ranks;
use rankwire_simulator::{Engine, Job, Link, Payloads, receive_buffer, send_buffer};
use rankwire_transport::{Transport, Work};

/// The formulas leave out that ranks drift apart, and that a message may come before its receive.
const TOLERANCE: f64 = 1.25;

const ALL_LEVELS: Cluster = Cluster { hosts: 4, sockets: 2, caches: 2, cores: 2 };
const LEADERS: Cluster = Cluster { hosts: 16, sockets: 1, caches: 1, cores: 1 };
const HOST: Cluster = Cluster { hosts: 1, sockets: 1, caches: 4, cores: 4 };
/// Each with a radix that divides all its levels.
const CLUSTERS: [(Cluster, &[usize]); 4] = [(ALL_LEVELS, &[2]), (LEADERS, &[2]), (LEADERS, &[4]), (HOST, &[4])];
const VECTORS: [usize; 3] = [256, 32 << 10, 2 << 20];
const BLOCKS: [usize; 3] = [8, 1 << 10, 32 << 10];
const SEGMENT: usize = 8 << 10;

fn party(&rank: &usize) -> Party {
    Party::Rank(Rank(rank as u32))
}

struct Member<'a> {
    engine: &'a mut Engine,
    me: usize,
    size: usize,
    radix: usize,
}

impl Member<'_> {
    fn post(&mut self, from: &[usize], bytes: usize) -> Result<Vec<RequestId>> {
        let start = |from| self.engine.start_receive(CommId::WORLD, party(from), None, receive_buffer(bytes));
        from.iter().map(start).collect()
    }

    fn finish(&mut self, requests: Vec<RequestId>, bytes: usize, reduces: bool) -> Result<()> {
        for request in requests {
            self.engine.wait(request)?.into_result()?;
            if reduces {
                Link::only_counts(Work::Reduce, bytes);
            }
        }
        Ok(())
    }

    /// Messages of one length, which are all started and then all waited for.
    fn round(&mut self, to: &[usize], from: &[usize], bytes: usize, reduces: bool) -> Result<()> {
        let (receives, mode) = (self.post(from, bytes)?, SendMode::Standard);
        let start = |to| self.engine.start_send(CommId::WORLD, party(to), Tag(0), mode, send_buffer(bytes));
        let sends = to.iter().map(start).collect::<Result<_>>()?;
        self.finish(receives, bytes, reduces)?;
        self.finish(sends, bytes, false)
    }

    /// The distance between partners in each round, from the nearest.
    fn distances(&self) -> Vec<usize> {
        successors(Some(1), |distance| Some(distance * self.radix)).take_while(|&it| it < self.size).collect()
    }

    /// The ranks that differ from this one only in the digit of `distance`, from the next.
    fn partners(&self, distance: usize) -> Vec<usize> {
        let digit = self.me / distance % self.radix;
        (1..self.radix).map(|step| self.me - digit * distance + (digit + step) % self.radix * distance).collect()
    }

    fn exchanges(&mut self, bytes: impl Fn(usize) -> usize, reduces: bool) -> Result<()> {
        self.distances().into_iter().try_for_each(|distance| {
            let to = self.partners(distance);
            self.round(&to, &to.iter().rev().copied().collect::<Vec<_>>(), bytes(distance), reduces)
        })
    }

    /// This rank's children and parent in a k-nomial tree, in the round of `distance`.
    fn family(&self, distance: usize) -> (Vec<usize>, Vec<usize>) {
        match self.me % (distance * self.radix) {
            0 => (self.partners(distance), Vec::new()),
            offset if offset.is_multiple_of(distance) => (Vec::new(), vec![self.me - offset]),
            _ => Default::default(),
        }
    }

    fn down(&mut self, bytes: impl Fn(usize) -> usize) -> Result<()> {
        self.distances().into_iter().rev().try_for_each(|distance| {
            let (children, parent) = self.family(distance);
            self.round(&children, &parent, bytes(distance), false)
        })
    }

    fn up(&mut self, bytes: impl Fn(usize) -> usize, reduces: bool) -> Result<()> {
        self.distances().into_iter().try_for_each(|distance| {
            let (children, parent) = self.family(distance);
            self.round(&parent, &children, bytes(distance), reduces)
        })
    }

    /// All receives are posted first, so that no segment is unexpected.
    fn pipeline(&mut self, to: &[usize], from: &[usize], bytes: usize, reduces: bool) -> Result<()> {
        let segments = (0..bytes / SEGMENT).map(|_| self.post(from, SEGMENT)).collect::<Result<Vec<_>>>()?;
        segments.into_iter().try_for_each(|receives| {
            self.finish(receives, SEGMENT, reduces)?;
            self.round(to, &[], SEGMENT, false)
        })
    }

    /// Its children and parent in a binary tree.
    fn binary_family(&self) -> (Vec<usize>, Vec<usize>) {
        let children = [2 * self.me + 1, 2 * self.me + 2].into_iter().filter(|&child| child < self.size);
        (children.collect(), self.me.checked_sub(1).map(|it| it / 2).into_iter().collect())
    }

    fn others(&self) -> Vec<usize> {
        (1..self.size).map(|step| (self.me + step) % self.size).collect()
    }
}

fn check(
    clusters: &[(Cluster, &'static [usize])],
    lengths: &[usize],
    formula: impl Fn(&Ranks, f64) -> f64,
    program: impl Fn(&mut Member, usize) -> Result<()>,
) {
    let mut ratios = Vec::new();
    for &(cluster, radices) in clusters {
        let (mut job, size, radix) = (Job::new(cluster), cluster.ranks(), radices[0]);
        for &bytes in lengths {
            let run = job.run(Payloads::Counted, |engine, me| program(&mut Member { engine, me, size, radix }, bytes));
            ratios.push(run.nanoseconds / formula(&Ranks::all(cluster).with_radices(radices), bytes as f64));
        }
    }
    let agrees = |ratio: &f64| (1.0 / TOLERANCE..=TOLERANCE).contains(ratio);
    assert!(ratios.iter().all(agrees), "the runs took {ratios:.2?} times what the formula says");
}

#[test]
fn a_broadcast_down_a_tree() {
    check(&CLUSTERS, &VECTORS, Ranks::tree_down, |member, bytes| member.down(|_| bytes));
}

#[test]
fn a_reduction_up_a_tree() {
    check(&CLUSTERS, &VECTORS, |ranks, bytes| ranks.tree_up(bytes, REDUCE), |member, bytes| member.up(|_| bytes, true));
}

#[test]
fn a_scatter_down_a_tree() {
    check(&CLUSTERS, &BLOCKS, Ranks::tree_scatter, |member, block| member.down(|ranks| ranks * block));
}

#[test]
fn a_gather_up_a_tree() {
    check(&CLUSTERS, &BLOCKS, Ranks::tree_gather, |member, block| member.up(|ranks| ranks * block, false));
}

#[test]
fn recursive_doubling() {
    let formula = |ranks: &Ranks, bytes| ranks.doubling(bytes, REDUCE);
    check(&CLUSTERS, &VECTORS, formula, |member, bytes| member.exchanges(|_| bytes, true));
}

#[test]
fn recursive_halving() {
    let program = |member: &mut Member, bytes: usize| {
        let radix = member.radix;
        member.exchanges(|distance| bytes / distance / radix, true)
    };
    check(&CLUSTERS, &VECTORS, |ranks, bytes| ranks.halving(bytes, REDUCE), program);
}

#[test]
fn a_ring() {
    let program = |member: &mut Member, block| {
        let others = member.others();
        others.iter().try_for_each(|_| member.round(&others[..1], &others[others.len() - 1..], block, false))
    };
    check(&CLUSTERS, &BLOCKS, |ranks, block| ranks.ring(block, 0.0), program);
}

#[test]
fn a_pipelined_chain() {
    let program = |member: &mut Member, bytes| {
        let next = Vec::from_iter(Some(member.me + 1).filter(|&next| next < member.size));
        member.pipeline(&next, member.me.checked_sub(1).as_slice(), bytes, false)
    };
    check(&CLUSTERS, &[256 << 10], |ranks, bytes| ranks.pipelined_chain(bytes, SEGMENT as f64, 0.0), program);
}

#[test]
fn a_pipeline_down_a_binary_tree() {
    let program = |member: &mut Member, bytes| {
        let (children, parent) = member.binary_family();
        member.pipeline(&children, &parent, bytes, false)
    };
    check(&CLUSTERS[2..], &[256 << 10], |ranks, bytes| ranks.pipelined_down(bytes, SEGMENT as f64), program);
}

#[test]
fn a_pipeline_up_a_binary_tree() {
    let program = |member: &mut Member, bytes| {
        let (children, parent) = member.binary_family();
        member.pipeline(&parent, &children, bytes, true)
    };
    check(&CLUSTERS[2..], &[256 << 10], |ranks, bytes| ranks.pipelined_up(bytes, SEGMENT as f64, REDUCE), program);
}

#[test]
fn a_linear_scatter() {
    check(&CLUSTERS, &BLOCKS, Ranks::linear_scatter, |member, block| match member.me {
        0 => member.round(&member.others().into_iter().rev().collect::<Vec<_>>(), &[], block, false),
        _ => member.round(&[], &[0], block, false),
    });
}

#[test]
fn a_linear_gather() {
    check(&CLUSTERS, &BLOCKS, Ranks::linear_gather, |member, block| match member.me {
        0 => member.round(&[], &member.others(), block, false),
        _ => member.round(&[0], &[], block, false),
    });
}

#[test]
fn a_pairwise_exchange() {
    check(&CLUSTERS, &BLOCKS, Ranks::pairwise, |member, block| {
        member.round(&member.others(), &member.others(), block, false)
    });
}

#[test]
fn brucks_exchange() {
    check(&CLUSTERS, &BLOCKS, Ranks::bruck, |member, block| {
        let bytes = block * member.size / member.radix;
        member.distances().into_iter().try_for_each(|distance| {
            let partners = member.partners(distance);
            Link::only_counts(Work::Copy, partners.len() * bytes);
            member.round(&partners, &partners, bytes, false)?;
            Link::only_counts(Work::Copy, partners.len() * bytes);
            Ok(())
        })
    });
}
