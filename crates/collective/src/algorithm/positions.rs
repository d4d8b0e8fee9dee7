//! Copies between a block for each rank and the same blocks sorted by host, in which form they travel together.

use core::ops::Range;

use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::Hosts;
use crate::{Buffer, Layout, Span};

/// The side of a v form that has a block for each rank.
pub(crate) struct Listed<'a> {
    buffer: Buffer,
    pub lengths: &'a [usize],
    /// If they are [joined](Layout::Joined).
    pieces: Option<Pieces<'static>>,
}

impl<'a> Listed<'a> {
    pub fn new(buffer: Buffer, lengths: &'a [usize], layout: Layout) -> Self {
        Listed { buffer, lengths, pieces: (layout == Layout::Joined).then(|| Pieces::listed(lengths.iter().copied())) }
    }

    pub fn block(&self, rank: usize) -> Span {
        self.run(rank..rank + 1).unwrap_or(self.buffer.block(rank, self.lengths[rank]))
    }

    /// The blocks of several ranks, if they are joined.
    pub fn run(&self, ranks: Range<usize>) -> Option<Span> {
        self.pieces.as_ref().map(|pieces| pieces.run(self.buffer.stream(pieces.total()), ranks))
    }

    /// All of them, if they are joined.
    pub fn stream(&self) -> Option<(Span, &Pieces<'static>)> {
        self.run(0..self.lengths.len()).zip(self.pieces.as_ref())
    }
}

/// The block of each rank.
#[derive(Clone, Copy)]
pub(crate) enum Blocks<'a> {
    /// One stream, with blocks of so many bytes.
    Equal(Span, usize),
    /// One stream.
    Cut(Span, &'a Pieces<'a>),
    /// Each anywhere.
    Apart(&'a dyn Fn(usize) -> Span),
}

impl Blocks<'_> {
    fn of(self, rank: usize) -> Span {
        match self {
            Blocks::Equal(stream, bytes) => stream.part(rank * bytes, bytes),
            Blocks::Cut(stream, pieces) => pieces.one(stream, rank),
            Blocks::Apart(place) => place(rank),
        }
    }

    /// Their lengths, by position.
    pub fn pieces(self, hosts: &Hosts) -> Pieces<'static> {
        match self {
            Blocks::Equal(_, bytes) => Pieces::equal(bytes, hosts.size()),
            _ => Pieces::listed(hosts.ranks().map(|rank| self.of(rank).len)),
        }
    }

    /// Where they can lie by position: in their own stream if they do already, and otherwise in scratch.
    pub fn room(self, plan: &mut Planner, hosts: &Hosts, pieces: &Pieces) -> Span {
        match self {
            Blocks::Equal(stream, _) | Blocks::Cut(stream, _) if hosts.are_consecutive() => stream,
            _ => plan.scratch(pieces.total()),
        }
    }

    /// Copies them to their [room](Blocks::room), and returns that.
    pub fn sort(self, plan: &mut Planner, hosts: &Hosts, pieces: &Pieces) -> Span {
        let sorted = self.room(plan, hosts, pieces);
        self.for_each_copy(hosts, pieces, sorted, |count, own, sorted| plan.copy_blocks(count, own, sorted));
        sorted
    }

    /// Copies them back from their [room](Blocks::room).
    pub fn unsort(self, plan: &mut Planner, hosts: &Hosts, pieces: &Pieces, sorted: Span) {
        self.for_each_copy(hosts, pieces, sorted, |count, own, sorted| plan.copy_blocks(count, sorted, own));
    }

    /// `copy` gets a count, and on both sides the first run of bytes and the distance to the next.
    fn for_each_copy(
        self,
        hosts: &Hosts,
        pieces: &Pieces,
        sorted: Span,
        mut copy: impl FnMut(usize, (Span, usize), (Span, usize)),
    ) {
        match (self, hosts.run()) {
            (Blocks::Equal(stream, _) | Blocks::Cut(stream, _), _) if stream == sorted => {}
            (Blocks::Equal(stream, bytes), Some(run)) => {
                for (host, positions) in (0..hosts.count()).map(|host| (host, hosts.positions(host))) {
                    let (runs, rest) = (positions.len() / run, positions.len() % run);
                    for (count, first, ranks) in [(runs, 0, run), (usize::from(rest > 0), runs * run, rest)] {
                        if count > 0 {
                            let own = stream.part(hosts.rank(host, first) as usize * bytes, ranks * bytes);
                            let place = sorted.part((positions.start + first) * bytes, ranks * bytes);
                            copy(count, (own, hosts.count() * run * bytes), (place, run * bytes));
                        }
                    }
                }
            }
            _ => {
                for (position, rank) in hosts.ranks().enumerate() {
                    copy(1, (self.of(rank), 0), (pieces.one(sorted, position), 0));
                }
            }
        }
    }
}
