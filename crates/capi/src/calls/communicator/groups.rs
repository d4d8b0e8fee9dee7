//! Groups of processes.

use crate::abi::*;
use crate::failure::{Result, bad_handle};
use crate::handles::on_engine;
use rankwire_engine::{Comparison, Group, Rank, RankRange, SessionId};
use rankwire_objects::{Id, objects};

pub(crate) fn find(group: GroupHandle) -> Result<Group> {
    if group == GROUP_EMPTY {
        return Ok(Group::EMPTY);
    }
    objects().groups.get(Id(group.0)).map(|(members, _)| members.clone()).ok_or_else(|| bad_handle(ERR_GROUP, group))
}

pub(super) fn session_of(group: GroupHandle) -> Option<SessionId> {
    objects().groups.get(Id(group.0))?.1
}

/// Makes a handle, which the program will free.
pub(crate) fn create(group: Group) -> GroupHandle {
    create_in(None, group)
}

pub(crate) fn create_in(session: Option<SessionId>, group: Group) -> GroupHandle {
    if group.size() == 0 { GROUP_EMPTY } else { GroupHandle(objects().groups.insert((group, session)).0) }
}

pub(super) fn comparison(comparison: Comparison) -> c_int {
    match comparison {
        Comparison::Identical => IDENT,
        Comparison::Congruent => CONGRUENT,
        Comparison::Similar => SIMILAR,
        Comparison::Unequal => UNEQUAL,
    }
}

/// A negative rank becomes one that the engine refuses, and reports as it was given.
pub(super) fn ranks(ranks: &[c_int]) -> impl Iterator<Item = Rank> {
    ranks.iter().map(|&rank| Rank(rank as u32))
}

pub(super) fn rank_or(rank: Option<Rank>, otherwise: c_int) -> c_int {
    rank.map_or(otherwise, |rank| rank.0 as c_int)
}

fn ranges(triples: &[Cell<[c_int; 3]>]) -> impl Iterator<Item = RankRange> {
    triples.iter().map(Cell::get).map(|[first, last, stride]| RankRange { first, last, stride })
}

pub(crate) fn group_size(group: GroupHandle, size: &Cell<c_int>) -> Result {
    size.set(find(group)?.size() as c_int);
    Ok(())
}

pub(crate) fn group_rank(group: GroupHandle, rank: &Cell<c_int>) -> Result {
    let group = find(group)?;
    rank.set(rank_or(on_engine(COMM_SELF, |engine, _| Ok(engine.rank_in(&group)))?, UNDEFINED));
    Ok(())
}

pub(crate) fn group_translate_ranks(
    from: GroupHandle,
    ranks: &[c_int],
    to: GroupHandle,
    translated: &[Cell<c_int>],
) -> Result {
    let (from, to) = (find(from)?, find(to)?);
    for (&rank, place) in ranks.iter().zip(translated) {
        place.set(if rank == PROC_NULL { rank } else { rank_or(from.translate(Rank(rank as u32), &to)?, UNDEFINED) });
    }
    Ok(())
}

pub(crate) fn group_compare(first: GroupHandle, second: GroupHandle, result: &Cell<c_int>) -> Result {
    result.set(comparison(find(first)?.compare(&find(second)?)));
    Ok(())
}

pub(crate) fn group_union(first: GroupHandle, second: GroupHandle, new: &Cell<GroupHandle>) -> Result {
    new.set(create_in(session_of(first).or(session_of(second)), find(first)?.union(&find(second)?)));
    Ok(())
}

pub(crate) fn group_intersection(first: GroupHandle, second: GroupHandle, new: &Cell<GroupHandle>) -> Result {
    new.set(create_in(session_of(first), find(first)?.intersection(&find(second)?)));
    Ok(())
}

pub(crate) fn group_difference(first: GroupHandle, second: GroupHandle, new: &Cell<GroupHandle>) -> Result {
    new.set(create_in(session_of(first), find(first)?.difference(&find(second)?)));
    Ok(())
}

pub(crate) fn group_incl(group: GroupHandle, chosen: &[c_int], new: &Cell<GroupHandle>) -> Result {
    new.set(create_in(session_of(group), find(group)?.include(ranks(chosen))?));
    Ok(())
}

pub(crate) fn group_excl(group: GroupHandle, chosen: &[c_int], new: &Cell<GroupHandle>) -> Result {
    new.set(create_in(session_of(group), find(group)?.exclude(ranks(chosen))?));
    Ok(())
}

pub(crate) fn group_range_incl(group: GroupHandle, chosen: &[Cell<[c_int; 3]>], new: &Cell<GroupHandle>) -> Result {
    new.set(create_in(session_of(group), find(group)?.include_ranges(ranges(chosen))?));
    Ok(())
}

pub(crate) fn group_range_excl(group: GroupHandle, chosen: &[Cell<[c_int; 3]>], new: &Cell<GroupHandle>) -> Result {
    new.set(create_in(session_of(group), find(group)?.exclude_ranges(ranges(chosen))?));
    Ok(())
}

/// Any constructor may give `MPI_GROUP_EMPTY`, so freeing that is allowed.
pub(crate) fn group_free(group: &Cell<GroupHandle>) -> Result {
    if group.get() != GROUP_EMPTY {
        objects().groups.remove(Id(group.get().0)).ok_or_else(|| bad_handle(ERR_GROUP, group.get()))?;
    }
    group.set(GROUP_NULL);
    Ok(())
}
