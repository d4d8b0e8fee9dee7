//! Works out a collective's counts from the lengths of its buffers, and refuses lengths that do not go together.

use std::mem::take;
use std::sync::Arc;

use rankwire_engine::{Access, Blocks, Collective as Shape, ErrorClass, Neighbors, Operands, Reduction};

use crate::error::refuse;
use crate::reduce::sealed::Combiner;
use crate::{Comm, Error, Result, Root};

/// Who gives what to whom. A side that has [`Blocks::Many`] makes it the varying form.
#[derive(Clone)]
pub(crate) enum Pattern {
    Barrier,
    Broadcast(Root),
    Gather(Root),
    Scatter(Root),
    AllGather,
    AllToAll,
    NeighborAllGather,
    NeighborAllToAll,
    Reducing(Reducing, Combiner),
}

#[derive(Clone)]
pub(crate) enum Reducing {
    ToRoot(Root),
    ToAll,
    Scan,
    ExclusiveScan,
    /// With each rank's count, unless all are equal.
    Scatter(Option<Vec<usize>>),
}

#[derive(Clone)]
pub(crate) struct Collective {
    pub pattern: Pattern,
    /// The packed size of an item.
    pub item: usize,
    /// There is one buffer, which comes as the receiving side.
    pub in_place: bool,
    /// Lengths that do not go together are let through, for a call that is known to fail.
    pub is_lenient: bool,
}

#[inline]
fn length(side: &Blocks) -> usize {
    match side {
        Blocks::One(buffer) => buffer.len(),
        Blocks::Many(blocks) => blocks.iter().map(|block| block.len()).sum(),
    }
}

#[inline]
fn lengths(side: &Blocks) -> Option<Vec<usize>> {
    if let Blocks::Many(blocks) = side { Some(blocks.iter().map(|block| block.len()).collect()) } else { None }
}

/// Makes one buffer `count` blocks of `bytes`, which it is known to hold.
fn cut(side: &mut Blocks, count: usize, bytes: usize) {
    if let Blocks::One(whole) = side {
        *side = Blocks::Many((0..count).map(|index| whole.part(index * bytes, bytes)).collect());
    }
}

/// What a rank other than the root gives to an in-place form: its own block alone.
fn only_block(side: Blocks) -> Result<Blocks> {
    let Blocks::Many(blocks) = side else { return Ok(side) };
    match <[_; 1]>::try_from(blocks) {
        Ok([block]) => Ok(Blocks::One(block)),
        Err(blocks) => refuse!(Count, "in place, a rank other than the root has one block, not {}", blocks.len()),
    }
}

pub(crate) fn neighbors<'c>(comm: &'c Comm<'_>) -> Result<&'c Arc<Neighbors>> {
    let Some(neighbors) = &comm.neighbors else { refuse!(Topology, "the communicator has no topology") };
    Ok(neighbors)
}

impl Collective {
    #[inline]
    pub fn reduction(&self) -> Option<Reduction> {
        if let Pattern::Reducing(_, combiner) = &self.pattern { Some(combiner.reduction.clone()) } else { None }
    }

    /// The bytes of one of `count` equal blocks.
    #[inline]
    fn share(&self, bytes: usize, count: usize) -> Result<usize> {
        if !bytes.is_multiple_of(self.item * count) && !self.is_lenient {
            refuse!(Count, "{} items cannot be cut into {count} equal blocks", bytes / self.item);
        }
        Ok(bytes.checked_div(count).unwrap_or(0))
    }

    #[inline]
    fn expect(&self, room: usize, blocks: usize, bytes: usize) -> Result<()> {
        if Some(room) != blocks.checked_mul(bytes) && !self.is_lenient {
            let (room, due) = (room / self.item, (bytes / self.item) as u128 * blocks as u128);
            refuse!(Count, "the buffer to receive into holds {room} items, but {due} are due");
        }
        Ok(())
    }

    /// The engine's shape for these buffers, which are put where that shape wants them.
    #[inline]
    pub fn fit(&self, comm: &Comm<'_>, sides: &mut Operands) -> Result<Shape> {
        let (sent, room) = (length(&sides.send), length(&sides.receive));
        let (peers, in_place, inter) = (comm.peers(), self.in_place, comm.remote_size().is_some());
        if in_place && inter {
            refuse!(Comm, "a collective on an intercommunicator cannot be in place");
        }
        Ok(match self.pattern {
            Pattern::Barrier => Shape::Barrier,
            Pattern::Broadcast(root) => Shape::Broadcast { bytes: room, root: root.for_engine()? },
            Pattern::Reducing(ref reducing, ref combiner) => self.fit_reduction(comm, sides, reducing, combiner)?,
            Pattern::Gather(root) => self.fit_gather(comm, sides, root)?,
            Pattern::Scatter(root) => self.fit_scatter(comm, sides, root)?,
            Pattern::AllGather => match lengths(&sides.receive) {
                Some(receive) => {
                    self.expect_own(comm, receive.get(comm.rank()), Some(&sent))?;
                    Shape::Allgatherv { send: sent, receive, in_place }
                }
                None if in_place || inter => {
                    Shape::Allgather { send: sent, receive: self.share(room, peers)?, in_place }
                }
                None => {
                    self.expect(room, peers, sent).map(|()| Shape::Allgather { send: sent, receive: sent, in_place })?
                }
            },
            Pattern::AllToAll => match lengths(&sides.receive) {
                Some(receive) => {
                    let send = lengths(&sides.send).unwrap_or_default();
                    self.expect_own(comm, receive.get(comm.rank()), send.get(comm.rank()))?;
                    Shape::Alltoallv { send, receive, in_place }
                }
                None => {
                    self.expect_own(comm, Some(&room), Some(&sent))?;
                    Shape::Alltoall { send: self.share(sent, peers)?, receive: self.share(room, peers)?, in_place }
                }
            },
            Pattern::NeighborAllGather | Pattern::NeighborAllToAll => self.fit_neighborhood(comm, sides)?,
        })
    }

    /// Checks the block that a rank gives itself, if it does.
    /// Like [`Self::fit`]. If the lengths of this rank's own buffers disagree, it still takes its turn, so that the others
    /// hear of that and do not take its next collective for this one.
    #[inline(always)]
    pub fn fit_or_fail(
        &self,
        comm: &Comm<'_>,
        sides: &mut Operands,
        engine: &mut Access,
        is_blocking: bool,
    ) -> Result<Shape> {
        self.fit(comm, sides).inspect_err(|error| self.fail(comm, sides, engine, is_blocking, error))
    }

    #[cold]
    fn fail(&self, comm: &Comm<'_>, sides: &Operands, engine: &mut Access, is_blocking: bool, error: &Error) {
        let emptied = |side: &Blocks| match side {
            Blocks::One(_) => Blocks::default(),
            Blocks::Many(blocks) => Blocks::Many(vec![Default::default(); blocks.len()]),
        };
        let empty = Operands { send: emptied(&sides.send), receive: emptied(&sides.receive), reduction: None };
        // The length that this rank sends is the likeliest to be the others', and so to give their algorithm.
        let failing = [sides.clone(), empty].into_iter().find_map(|mut sides| {
            let shape = Self { is_lenient: true, ..self.clone() }.fit(comm, &mut sides).ok()?;
            let failure = rankwire_engine::Error::new(ErrorClass::Count, error);
            engine.fail_collective(comm.id, &shape, is_blocking, failure).ok()
        });
        // The caller reports the error.
        match failing {
            Some(request) if is_blocking => drop(engine.wait(request)),
            Some(request) => drop(engine.free_request(request)),
            None => {}
        }
    }

    #[inline]
    fn expect_own(&self, comm: &Comm<'_>, room: Option<&usize>, sent: Option<&usize>) -> Result<()> {
        match (room, sent) {
            (Some(&room), Some(&sent)) if !self.in_place && comm.remote_size().is_none() => self.expect(room, 1, sent),
            _ => Ok(()),
        }
    }

    #[inline]
    fn fit_reduction(
        &self,
        comm: &Comm<'_>,
        sides: &mut Operands,
        reducing: &Reducing,
        combiner: &Combiner,
    ) -> Result<Shape> {
        let (room, in_place) = (length(&sides.receive), self.in_place);
        let bytes = if in_place { room } else { length(&sides.send) };
        let (element, commutative) = (combiner.reduction.element_size(), combiner.commutative);
        sides.reduction = Some(combiner.reduction.clone());
        let (due, shape) = match *reducing {
            Reducing::ToRoot(root) => {
                let bytes = if root == Root::Here { room } else { bytes };
                let is_root = comm.is_root(root);
                if in_place && !is_root {
                    sides.send = take(&mut sides.receive);
                }
                let (in_place, root) = (in_place && is_root, root.for_engine()?);
                (if is_root { bytes } else { room }, Shape::Reduce { bytes, element, commutative, in_place, root })
            }
            Reducing::ToAll => (bytes, Shape::Allreduce { bytes, element, commutative, in_place }),
            Reducing::Scan => (bytes, Shape::Scan { bytes, element, in_place }),
            Reducing::ExclusiveScan => (bytes, Shape::Exscan { bytes, element, in_place }),
            Reducing::Scatter(None) => {
                let bytes = self.share(bytes, comm.size())?;
                (bytes, Shape::ReduceScatterBlock { bytes, element, commutative, in_place })
            }
            Reducing::Scatter(Some(ref counts)) => {
                let blocks: Vec<usize> = counts.iter().map(|count| count * self.item).collect();
                self.expect(bytes, 1, blocks.iter().sum())?;
                let own = blocks.get(comm.rank()).copied().unwrap_or(room);
                (own, Shape::ReduceScatter { blocks, element, commutative, in_place })
            }
        };
        if !in_place {
            self.expect(room, 1, due)?;
        }
        Ok(shape)
    }

    fn fit_gather(&self, comm: &Comm<'_>, sides: &mut Operands, root: Root) -> Result<Shape> {
        let (is_root, root, blocks) = (comm.is_root(root), root.for_engine()?, lengths(&sides.receive));
        if self.in_place && !is_root {
            sides.send = only_block(take(&mut sides.receive))?;
        }
        let (sent, room, in_place) = (length(&sides.send), length(&sides.receive), self.in_place && is_root);
        Ok(match blocks {
            Some(receive) => {
                self.expect_own(comm, receive.get(comm.rank()).filter(|_| is_root), Some(&sent))?;
                Shape::Gatherv { send: sent, receive, in_place, root }
            }
            None if !is_root => Shape::Gather { bytes: sent, in_place, root },
            None if in_place || comm.remote_size().is_some() => {
                Shape::Gather { bytes: self.share(room, comm.peers())?, in_place, root }
            }
            None => self.expect(room, comm.peers(), sent).map(|()| Shape::Gather { bytes: sent, in_place, root })?,
        })
    }

    fn fit_scatter(&self, comm: &Comm<'_>, sides: &mut Operands, root: Root) -> Result<Shape> {
        let (is_root, root) = (comm.is_root(root), root.for_engine()?);
        let blocks = lengths(if self.in_place { &sides.receive } else { &sides.send });
        if self.in_place && is_root {
            sides.send = take(&mut sides.receive);
        }
        sides.receive = only_block(take(&mut sides.receive))?;
        let (room, in_place) = (length(&sides.receive), self.in_place && is_root);
        Ok(match blocks {
            Some(send) => {
                self.expect_own(comm, Some(&room), send.get(comm.rank()).filter(|_| is_root))?;
                Shape::Scatterv { send, receive: room, in_place, root }
            }
            None if !is_root => Shape::Scatter { bytes: room, in_place, root },
            None => {
                let bytes = self.share(length(&sides.send), comm.peers())?;
                self.expect_own(comm, Some(&room), Some(&bytes))?;
                Shape::Scatter { bytes, in_place, root }
            }
        })
    }

    fn fit_neighborhood(&self, comm: &Comm<'_>, sides: &mut Operands) -> Result<Shape> {
        let (neighbors, sent) = (Arc::clone(neighbors(comm)?), length(&sides.send));
        let gathers = matches!(self.pattern, Pattern::NeighborAllGather);
        if let Some(receive) = lengths(&sides.receive) {
            return Ok(match lengths(&sides.send) {
                None => Shape::NeighborAllgatherv { neighbors, send: sent, receive },
                Some(send) => Shape::NeighborAlltoallv { neighbors, send, receive },
            });
        }
        let (sources, destinations) = (neighbors.sources.len(), neighbors.destinations.len());
        let receive = self.share(length(&sides.receive), sources)?;
        cut(&mut sides.receive, sources, receive);
        if gathers {
            return Ok(Shape::NeighborAllgather { neighbors, send: sent, receive });
        }
        let send = self.share(sent, destinations)?;
        cut(&mut sides.send, destinations, send);
        Ok(Shape::NeighborAlltoall { neighbors, send, receive })
    }
}
