//! Works out a collective's sizes from the lengths of its buffers, and refuses lengths that do not go together.

use std::mem::take;
use std::sync::Arc;

use rankwire_engine::{Access, Blocks, Collective, CommId, Neighbors, Operands, Reduction, Result, Root};

use super::lists;
use crate::failure::refuse;

/// The ranks of a communicator, as one of them sees them.
#[derive(Clone, Copy, Debug)]
pub struct Members {
    /// The caller's.
    pub rank: usize,
    /// Of the caller's group.
    pub size: usize,
    /// Of the other group of an intercommunicator.
    pub remote_size: Option<usize>,
}

impl Members {
    /// Those of `comm`.
    #[inline(always)]
    pub fn of(engine: &Access, comm: CommId) -> Result<Self> {
        let (rank, size) = (engine.rank(comm)?.0 as usize, engine.size(comm)? as usize);
        Ok(Self { rank, size, remote_size: engine.remote_size(comm)?.map(|size| size as usize) })
    }

    /// How many ranks can be sent to.
    #[inline(always)]
    pub fn peers(self) -> usize {
        self.remote_size.unwrap_or(self.size)
    }

    /// Whether the caller is `root`.
    #[inline(always)]
    pub fn is_root(self, root: Root) -> bool {
        root == if self.remote_size.is_some() { Root::Here } else { Root::Rank(self.rank as u32) }
    }
}

/// How the lengths of a rank's buffers must agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lengths {
    /// The program gave a count for each side, and may offer more room than it fills.
    Counted,
    /// The lengths are the counts, of items of this many bytes, and must agree exactly.
    Exact(usize),
    /// They need not, as the call is known to fail and only takes its turn.
    Unchecked,
}

/// Who gets the result of a reduction.
#[derive(Clone, Debug)]
pub enum Reducing {
    /// The root.
    ToRoot(Root),
    /// Every rank.
    ToAll,
    /// Each rank, of the ranks up to itself.
    Scan,
    /// Each rank, of the ranks before itself.
    ExclusiveScan,
    /// Each rank a share: of these bytes, or else an equal one.
    Scatter(Option<Vec<usize>>),
}

/// One rank's call of a collective. Each method puts the buffers where its result wants them. A side that has
/// [`Blocks::Many`] makes it the varying form.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Who calls.
    pub members: Members,
    /// There is one buffer, which comes as the receiving side. At a rank other than the root, it is that rank's block.
    pub in_place: bool,
    /// What is checked.
    pub lengths: Lengths,
}

#[inline(always)]
fn length(side: &Blocks) -> usize {
    match side {
        Blocks::One(buffer) => buffer.len(),
        Blocks::Many(blocks) => blocks.iter().map(|block| block.len()).sum(),
    }
}

#[inline(always)]
fn lengths(side: &Blocks) -> Option<Vec<usize>> {
    if let Blocks::Many(blocks) = side { Some(lists::lengths_of(blocks)) } else { None }
}

/// What a rank other than the root gives to an in-place form: its own block alone.
fn only_block(side: Blocks) -> Result<Blocks> {
    let Blocks::Many(blocks) = side else { return Ok(side) };
    match <[_; 1]>::try_from(blocks) {
        Ok([block]) => Ok(Blocks::One(block)),
        Err(blocks) => refuse!(Count, "in place, a rank other than the root has one block, not {}", blocks.len()),
    }
}

impl Call {
    /// The bytes of one of `count` equal blocks.
    #[inline(always)]
    fn share(self, bytes: usize, count: usize) -> Result<usize> {
        if let Lengths::Exact(item) = self.lengths
            && !bytes.is_multiple_of(item * count)
        {
            refuse!(Count, "{} items cannot be cut into {count} equal blocks", bytes / item);
        }
        Ok(bytes.checked_div(count).unwrap_or(0))
    }

    /// Makes one buffer `count` equal blocks, and gives the bytes of each.
    fn cut(self, side: &mut Blocks, count: usize) -> Result<usize> {
        let bytes = self.share(length(side), count)?;
        if let Blocks::One(whole) = side {
            *side = Blocks::Many((0..count).map(|index| whole.part(index * bytes, bytes)).collect());
        }
        Ok(bytes)
    }

    #[inline(always)]
    fn expect(self, room: usize, blocks: usize, bytes: usize) -> Result<()> {
        if let Lengths::Exact(item) = self.lengths
            && Some(room) != blocks.checked_mul(bytes)
        {
            let (room, due) = (room / item, (bytes / item) as u128 * blocks as u128);
            refuse!(Count, "the buffer to receive into holds {room} items, but {due} are due");
        }
        Ok(())
    }

    #[inline(always)]
    fn sends_to_itself(self) -> bool {
        !self.in_place && self.members.remote_size.is_none()
    }

    /// Checks the block that a rank gives itself, if it does.
    #[inline(always)]
    fn expect_own(self, room: Option<&usize>, sent: Option<&usize>) -> Result<()> {
        room.zip(sent).filter(|_| self.sends_to_itself()).map_or(Ok(()), |(&room, &sent)| self.expect(room, 1, sent))
    }

    /// The engine is told one size for both sides of a gather or a scatter, so it cannot check this itself.
    #[inline(always)]
    fn check_root_fits(self, sent: usize, room: usize) -> Result<()> {
        if self.lengths == Lengths::Counted && self.sends_to_itself() && sent > room {
            refuse!(Truncate, "the root's own block of {sent} bytes does not fit a buffer of {room}");
        }
        Ok(())
    }

    /// The bytes of the block that comes from each peer, at a rank that sends `sent`.
    #[inline(always)]
    fn gathered(self, sent: usize, room: usize) -> Result<usize> {
        match self.sends_to_itself() && self.lengths != Lengths::Counted {
            true => self.expect(room, self.members.peers(), sent).map(|()| sent),
            false => self.share(room, self.members.peers()),
        }
    }

    /// `MPI_Bcast`.
    #[inline(always)]
    pub fn broadcast(self, sides: &Operands, root: Root) -> Collective {
        Collective::Broadcast { bytes: length(&sides.receive), root }
    }

    /// `MPI_Gather` and `MPI_Gatherv`.
    #[inline(always)]
    pub fn gather(self, sides: &mut Operands, root: Root) -> Result<Collective> {
        let (is_root, blocks) = (self.members.is_root(root), lengths(&sides.receive));
        if self.in_place && !is_root {
            sides.send = only_block(take(&mut sides.receive))?;
        }
        let (sent, in_place) = (length(&sides.send), self.in_place && is_root);
        if let Some(receive) = blocks {
            self.expect_own(receive.get(self.members.rank).filter(|_| is_root), Some(&sent))?;
            let may_be_short = self.lengths == Lengths::Counted;
            return Ok(Collective::Gatherv { send: sent, receive, may_be_short, in_place, root });
        }
        let bytes = if is_root { self.gathered(sent, length(&sides.receive))? } else { sent };
        self.check_root_fits(sent, bytes).map(|()| Collective::Gather { bytes, in_place, root })
    }

    /// `MPI_Scatter` and `MPI_Scatterv`.
    #[inline(always)]
    pub fn scatter(self, sides: &mut Operands, root: Root) -> Result<Collective> {
        let is_root = self.members.is_root(root);
        let blocks = lengths(if self.in_place { &sides.receive } else { &sides.send });
        if self.in_place && is_root {
            sides.send = take(&mut sides.receive);
        } else if self.in_place {
            sides.receive = only_block(take(&mut sides.receive))?;
        }
        let (room, in_place) = (length(&sides.receive), self.in_place && is_root);
        if let Some(send) = blocks {
            self.expect_own(Some(&room), send.get(self.members.rank).filter(|_| is_root))?;
            let may_be_short = self.lengths == Lengths::Counted;
            return Ok(Collective::Scatterv { send, receive: room, may_be_short, in_place, root });
        }
        let bytes = if is_root { self.share(length(&sides.send), self.members.peers())? } else { room };
        self.expect_own(Some(&room), Some(&bytes))?;
        self.check_root_fits(bytes, room).map(|()| Collective::Scatter { bytes, in_place, root })
    }

    /// `MPI_Allgather` and `MPI_Allgatherv`.
    #[inline(always)]
    pub fn allgather(self, sides: &Operands) -> Result<Collective> {
        let (send, in_place) = (length(&sides.send), self.in_place);
        let Some(receive) = lengths(&sides.receive) else {
            return Ok(Collective::Allgather { send, receive: self.gathered(send, length(&sides.receive))?, in_place });
        };
        self.expect_own(receive.get(self.members.rank), Some(&send))?;
        Ok(Collective::Allgatherv { send, receive, in_place })
    }

    /// `MPI_Alltoall` and its v and w forms.
    #[inline(always)]
    pub fn alltoall(self, sides: &Operands) -> Result<Collective> {
        let (rank, peers, in_place) = (self.members.rank, self.members.peers(), self.in_place);
        if let Some(receive) = lengths(&sides.receive) {
            let send = lengths(&sides.send).unwrap_or_default();
            self.expect_own(receive.get(rank), send.get(rank))?;
            return Ok(Collective::Alltoallv { send, receive, in_place });
        }
        let (sent, room) = (length(&sides.send), length(&sides.receive));
        self.expect_own(Some(&room), Some(&sent))?;
        Ok(Collective::Alltoall { send: self.share(sent, peers)?, receive: self.share(room, peers)?, in_place })
    }

    /// `MPI_Neighbor_allgather` and its v form.
    pub fn neighbor_allgather(self, sides: &mut Operands, neighbors: Arc<Neighbors>) -> Result<Collective> {
        let send = length(&sides.send);
        if let Some(receive) = lengths(&sides.receive) {
            return Ok(Collective::NeighborAllgatherv { neighbors, send, receive });
        }
        let receive = self.cut(&mut sides.receive, neighbors.sources.len())?;
        Ok(Collective::NeighborAllgather { neighbors, send, receive })
    }

    /// `MPI_Neighbor_alltoall` and its v and w forms.
    pub fn neighbor_alltoall(self, sides: &mut Operands, neighbors: Arc<Neighbors>) -> Result<Collective> {
        if let Some((send, receive)) = lengths(&sides.send).zip(lengths(&sides.receive)) {
            return Ok(Collective::NeighborAlltoallv { neighbors, send, receive });
        }
        let receive = self.cut(&mut sides.receive, neighbors.sources.len())?;
        let send = self.cut(&mut sides.send, neighbors.destinations.len())?;
        Ok(Collective::NeighborAlltoall { neighbors, send, receive })
    }

    /// Every collective that reduces.
    #[inline(always)]
    pub fn reduction(
        self,
        sides: &mut Operands,
        reducing: Reducing,
        reduction: Reduction,
        commutative: bool,
    ) -> Result<Collective> {
        let (room, in_place) = (length(&sides.receive), self.in_place);
        let bytes = if in_place { room } else { length(&sides.send) };
        let element = reduction.element_size().max(1);
        std::mem::forget(sides.reduction.replace(reduction));
        let (due, collective) = match reducing {
            Reducing::ToRoot(root) => {
                let (bytes, is_root) = (if root == Root::Here { room } else { bytes }, self.members.is_root(root));
                if in_place && !is_root {
                    sides.send = take(&mut sides.receive);
                }
                let in_place = in_place && is_root;
                (if is_root { bytes } else { room }, Collective::Reduce { bytes, element, commutative, in_place, root })
            }
            Reducing::ToAll => (bytes, Collective::Allreduce { bytes, element, commutative, in_place }),
            Reducing::Scan => (bytes, Collective::Scan { bytes, element, in_place }),
            Reducing::ExclusiveScan => (bytes, Collective::Exscan { bytes, element, in_place }),
            Reducing::Scatter(None) => {
                let bytes = self.share(bytes, self.members.size)?;
                (bytes, Collective::ReduceScatterBlock { bytes, element, commutative, in_place })
            }
            Reducing::Scatter(Some(blocks)) => {
                self.expect(bytes, 1, blocks.iter().sum())?;
                let own = blocks.get(self.members.rank).copied().unwrap_or(room);
                (own, Collective::ReduceScatter { blocks, element, commutative, in_place })
            }
        };
        if !in_place {
            self.expect(room, 1, due)?;
        }
        Ok(collective)
    }
}
