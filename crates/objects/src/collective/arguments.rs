//! Collectives as the standard's prototypes give them. An argument is read only on the ranks where it has a meaning,
//! since elsewhere it may be anything.

use std::sync::Arc;

use rankwire_engine::{Blocks, Buffer, Collective, Neighbors, Operands, Reduction, Root, is_lenient};

use super::call::{Call, Lengths, Members, Reducing};
use super::overlap;
use crate::failure::{Result, refuse};

/// Where to put what the engine needs to know of a collective. It starts as a barrier with no operands.
///
/// A result would be copied on its way out, and each such copy waits for all earlier stores, such as those to another core.
pub type Description<'a> = (&'a mut Collective, &'a mut Operands);

/// The arguments for the sending or the receiving side, not yet read.
pub trait Side: Copy {
    /// Whether each block has a count of its own, so that [`Self::read`] gives [`Blocks::Many`].
    const VARIES: bool;

    /// Whether the buffer is `MPI_IN_PLACE`.
    fn is_in_place(self) -> bool;

    /// The memory of this many blocks.
    fn read(self, blocks: usize) -> Result<Blocks>;
}

/// The two buffers, the datatype and the operation of a reduction, not yet read.
pub trait Vectors: Copy {
    /// The address of the send buffer, or `None` for `MPI_IN_PLACE`; and that of the receive buffer.
    fn addresses(self) -> (Option<usize>, usize);

    /// The first `count` elements of the send buffer.
    fn send(self, count: i64) -> Result<Buffer>;

    /// The first `count` elements of the receive buffer.
    fn receive(self, count: i64) -> Result<Buffer>;

    /// The operation on the datatype, and whether it commutes.
    fn operation(self) -> Result<(Reduction, bool)>;
}

#[inline(always)]
fn read_if<S: Side>(is_used: bool, side: S, blocks: usize) -> Result<Blocks> {
    match is_used {
        true => side.read(blocks),
        false if S::VARIES => Ok(Blocks::Many(Vec::new())),
        false => Ok(Blocks::default()),
    }
}

/// What a description starts with owns nothing, which the compiler cannot see.
#[inline(always)]
fn fill<T>(place: &mut T, value: T) {
    std::mem::forget(std::mem::replace(place, value));
}

#[inline(always)]
fn call(members: Members, in_place: bool) -> Call {
    Call { members, in_place, lengths: Lengths::Counted }
}

/// Whether the caller is the root, and whether it has a block of its own. The root of an intracommunicator has. The
/// engine refuses a root that does not exist.
#[inline(always)]
fn role(members: Members, root: Root) -> (bool, bool) {
    (members.is_root(root), matches!(root, Root::Rank(_)))
}

/// `MPI_Bcast`.
#[inline(always)]
pub fn broadcast(members: Members, data: impl Side, root: Root, (shape, sides): Description) -> Result {
    let (is_root, has_block) = role(members, root);
    fill(&mut sides.receive, read_if(is_root || has_block, data, 1)?);
    fill(shape, call(members, false).broadcast(sides, root));
    Ok(())
}

/// `MPI_Gather` and `MPI_Gatherv`.
#[inline(always)]
pub fn gather(
    members: Members,
    send: impl Side,
    receive: impl Side,
    root: Root,
    (shape, sides): Description,
) -> Result {
    let (is_root, has_block) = role(members, root);
    let in_place = is_root && has_block && send.is_in_place();
    fill(&mut sides.send, read_if(has_block && !in_place, send, 1)?);
    fill(&mut sides.receive, read_if(is_root, receive, members.peers())?);
    fill(shape, call(members, in_place).gather(sides, root)?);
    Ok(())
}

/// `MPI_Scatter` and `MPI_Scatterv`.
#[inline(always)]
pub fn scatter(
    members: Members,
    send: impl Side,
    receive: impl Side,
    root: Root,
    (shape, sides): Description,
) -> Result {
    let (is_root, has_block) = role(members, root);
    let (in_place, all) = (is_root && has_block && receive.is_in_place(), read_if(is_root, send, members.peers())?);
    let (send, receive) = if in_place { (Blocks::default(), all) } else { (all, read_if(has_block, receive, 1)?) };
    fill(&mut sides.send, send);
    fill(&mut sides.receive, receive);
    fill(shape, call(members, in_place).scatter(sides, root)?);
    Ok(())
}

/// `MPI_Allgather` and `MPI_Allgatherv`.
#[inline(always)]
pub fn allgather(members: Members, send: impl Side, receive: impl Side, (shape, sides): Description) -> Result {
    let in_place = send.is_in_place();
    fill(&mut sides.send, read_if(!in_place, send, 1)?);
    fill(&mut sides.receive, receive.read(members.peers())?);
    fill(shape, call(members, in_place).allgather(sides)?);
    Ok(())
}

/// `MPI_Alltoall` and its v and w forms.
#[inline(always)]
pub fn alltoall(members: Members, send: impl Side, receive: impl Side, (shape, sides): Description) -> Result {
    let (in_place, peers) = (send.is_in_place(), members.peers());
    fill(&mut sides.send, if in_place { Blocks::default() } else { send.read(peers)? });
    fill(&mut sides.receive, receive.read(peers)?);
    fill(shape, call(members, in_place).alltoall(sides)?);
    Ok(())
}

/// `MPI_Neighbor_allgather` and its v form.
pub fn neighbor_allgather(
    members: Members,
    neighbors: Arc<Neighbors>,
    send: impl Side,
    receive: impl Side,
    (shape, sides): Description,
) -> Result {
    let (to, from) = (neighbors.destinations.len(), neighbors.sources.len());
    fill(&mut sides.send, read_if(to > 0, send, 1)?);
    fill(&mut sides.receive, read_if(from > 0, receive, from)?);
    fill(shape, call(members, false).neighbor_allgather(sides, neighbors)?);
    Ok(())
}

/// `MPI_Neighbor_alltoall` and its v and w forms.
pub fn neighbor_alltoall(
    members: Members,
    neighbors: Arc<Neighbors>,
    send: impl Side,
    receive: impl Side,
    (shape, sides): Description,
) -> Result {
    let (to, from) = (neighbors.destinations.len(), neighbors.sources.len());
    fill(&mut sides.send, read_if(to > 0, send, to)?);
    fill(&mut sides.receive, read_if(from > 0, receive, from)?);
    fill(shape, call(members, false).neighbor_alltoall(sides, neighbors)?);
    Ok(())
}

/// A side has a count, or `None` where this rank does not use it. In place, the receive buffer holds what the send
/// buffer would have. `reducing` is told the bytes that are sent.
#[inline(always)]
fn reduction(
    members: Members,
    vectors: impl Vectors,
    counts: (Option<i64>, Option<i64>),
    reducing: impl FnOnce(usize) -> Reducing,
    (shape, sides): Description,
) -> Result {
    let (sent, room, in_place) = match (counts, vectors.addresses()) {
        ((Some(count), Some(_)), (None, _)) => (None, Some(count), true),
        ((Some(count @ 1..), Some(1..)), (Some(from @ 1..), into)) if from == into => match is_lenient() {
            true => (None, Some(count), true),
            false => return overlap::refusal(),
        },
        ((sent, room), _) => (sent, room, false),
    };
    let send = sent.map(|count| vectors.send(count)).transpose()?.unwrap_or_default();
    let receive = room.map(|count| vectors.receive(count)).transpose()?.unwrap_or_default();
    let ((operation, commutative), reducing) = (vectors.operation()?, reducing(send.len().max(receive.len())));
    fill(&mut sides.send, Blocks::One(send));
    fill(&mut sides.receive, Blocks::One(receive));
    fill(shape, call(members, in_place).reduction(sides, reducing, operation, commutative)?);
    Ok(())
}

/// `MPI_Reduce`.
#[inline(always)]
pub fn reduce(members: Members, vectors: impl Vectors, count: i64, root: Root, into: Description) -> Result {
    if root == Root::Bystander {
        *into.0 = Collective::Reduce { bytes: 0, element: 1, commutative: true, in_place: false, root };
        return Ok(());
    }
    let (is_root, has_block) = role(members, root);
    reduction(
        members,
        vectors,
        (has_block.then_some(count), is_root.then_some(count)),
        |_| Reducing::ToRoot(root),
        into,
    )
}

/// `MPI_Allreduce`.
#[inline(always)]
pub fn allreduce(members: Members, vectors: impl Vectors, count: i64, into: Description) -> Result {
    reduction(members, vectors, (Some(count), Some(count)), |_| Reducing::ToAll, into)
}

/// `MPI_Scan`.
#[inline(always)]
pub fn scan(members: Members, vectors: impl Vectors, count: i64, into: Description) -> Result {
    reduction(members, vectors, (Some(count), Some(count)), |_| Reducing::Scan, into)
}

/// `MPI_Exscan`.
#[inline(always)]
pub fn exscan(members: Members, vectors: impl Vectors, count: i64, into: Description) -> Result {
    // Rank 0 gets no result, but treats one buffer for both sides as the others do, or it could be left waiting.
    let (from, to) = vectors.addresses();
    let room = (members.rank > 0 || from.is_none_or(|from| from == to)).then_some(count);
    reduction(members, vectors, (Some(count), room), |_| Reducing::ExclusiveScan, into)
}

/// The number of elements in all the shares of a reduce-scatter.
fn total(mut counts: impl Iterator<Item = i64>) -> Result<i64> {
    counts.try_fold(0, |sum: i64, count| match sum.checked_add(count) {
        _ if count < 0 => refuse!(Count, "a receive count is {count}, but may not be negative"),
        Some(sum) => Ok(sum),
        None => refuse!(Count, "the sum of the counts exceeds 64 bits"),
    })
}

/// `MPI_Reduce_scatter_block`.
#[inline(always)]
pub fn reduce_scatter_block(members: Members, vectors: impl Vectors, count: i64, into: Description) -> Result {
    let total = total(std::iter::repeat_n(count, members.size))?;
    reduction(members, vectors, (Some(total), Some(count)), |_| Reducing::Scatter(None), into)
}

/// `MPI_Reduce_scatter`. `counts` has an entry for each rank of the caller's group.
pub fn reduce_scatter<C: Copy + Into<i64>>(
    members: Members,
    vectors: impl Vectors,
    counts: &[C],
    into: Description,
) -> Result {
    let total = total(counts.iter().map(|&count| count.into()))?;
    let shares = |bytes: usize| {
        let size = bytes.checked_div(total as usize).unwrap_or(0);
        Reducing::Scatter(Some(counts.iter().map(|&count| count.into() as usize * size).collect()))
    };
    reduction(members, vectors, (Some(total), Some(counts[members.rank].into())), shares, into)
}
