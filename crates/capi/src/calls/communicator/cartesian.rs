//! Cartesian topologies. Ranks keep their order, whatever `reorder` allows.
#![allow(unsafe_code)]

use super::construction::derive;
use super::groups::rank_or;
use crate::abi::*;
use crate::argument::{non_negative, slice};
use crate::failure::{Result, fail};
use crate::handles::on_engine;
use rankwire_engine::Rank;
use rankwire_engine::topology::{self, Cartesian, Dimension};

fn grid(sizes: &[c_int], periods: &[c_int]) -> Result<Cartesian> {
    let dimension = |(&size, &period)| Dimension { size: size as u32, periodic: period != 0 };
    Ok(Cartesian::new(sizes.iter().zip(periods).map(dimension))?)
}

fn dimension_count(comm: CommHandle) -> Result<usize> {
    on_engine(comm, |engine, comm| Ok(engine.cartesian(comm)?.dimensions().len()))
}

pub(crate) fn dims_create(nodes: c_int, dims: &[Cell<c_int>]) -> Result {
    if let Some(axis) = dims.iter().position(|size| size.get() < 0) {
        fail!(ERR_DIMS, "dims[{axis}] is {}, but may not be negative", dims[axis].get());
    }
    let mut sizes: Vec<u32> = dims.iter().map(|size| size.get() as u32).collect();
    topology::dims_create(non_negative(nodes, "nnodes")? as u32, &mut sizes)?;
    dims.iter().zip(sizes).for_each(|(place, size)| place.set(size as c_int));
    Ok(())
}

pub(crate) fn cart_create(comm: CommHandle, sizes: &[c_int], periods: &[c_int], new: &Cell<CommHandle>) -> Result {
    let grid = grid(sizes, periods)?;
    derive(comm, new, |engine, comm| engine.create_cartesian(comm, grid))
}

pub(crate) fn cart_map(comm: CommHandle, sizes: &[c_int], periods: &[c_int], rank: &Cell<c_int>) -> Result {
    let nodes = grid(sizes, periods)?.size();
    rank.set(rank_or(on_engine(comm, |engine, comm| engine.rank_in_topology(comm, nodes))?, UNDEFINED));
    Ok(())
}

/// # Safety
/// `keep` has an element for each dimension.
pub(crate) unsafe fn cart_sub(comm: CommHandle, keep: *const c_int, new: &Cell<CommHandle>) -> Result {
    // SAFETY: the caller's promise.
    let keep = unsafe { slice(keep, dimension_count(comm)?, "remain_dims") }?;
    let keep: Vec<bool> = keep.iter().map(|&keep| keep != 0).collect();
    derive(comm, new, |engine, comm| engine.slice_cartesian(comm, &keep))
}

pub(crate) fn cartdim_get(comm: CommHandle, count: &Cell<c_int>) -> Result {
    count.set(dimension_count(comm)? as c_int);
    Ok(())
}

/// Gives as many dimensions as there is room for, as MPICH and Open MPI do.
pub(crate) fn cart_get(
    comm: CommHandle,
    room: c_int,
    sizes: &[Cell<c_int>],
    periods: &[Cell<c_int>],
    coordinates: &[Cell<c_int>],
) -> Result {
    on_engine(comm, |engine, comm| {
        let grid = engine.cartesian(comm)?;
        let axes = grid.dimensions().iter().zip(grid.coordinates(engine.rank(comm)?)?);
        for (axis, (dimension, at)) in axes.enumerate().take(room as usize) {
            sizes[axis].set(dimension.size as c_int);
            periods[axis].set(dimension.periodic.into());
            coordinates[axis].set(at as c_int);
        }
        Ok(())
    })
}

pub(crate) fn cart_coords(comm: CommHandle, rank: c_int, room: c_int, coordinates: &[Cell<c_int>]) -> Result {
    let count = dimension_count(comm)?;
    if (room as usize) < count {
        fail!(ERR_ARG, "maxdims is {room}, but the grid has {count} dimensions");
    }
    on_engine(comm, |engine, comm| {
        let found = engine.cartesian(comm)?.coordinates(Rank(rank as u32))?;
        coordinates.iter().zip(found).for_each(|(place, at)| place.set(at as c_int));
        Ok(())
    })
}

/// # Safety
/// `coordinates` has an element for each dimension.
pub(crate) unsafe fn cart_rank(comm: CommHandle, coordinates: *const c_int, rank: &Cell<c_int>) -> Result {
    // SAFETY: the caller's promise.
    let coordinates = unsafe { slice(coordinates, dimension_count(comm)?, "coords") }?;
    rank.set(on_engine(comm, |engine, comm| engine.cartesian(comm)?.rank(coordinates))?.0 as c_int);
    Ok(())
}

pub(crate) fn cart_shift(
    comm: CommHandle,
    direction: c_int,
    distance: c_int,
    source: &Cell<c_int>,
    destination: &Cell<c_int>,
) -> Result {
    let axis = non_negative(direction, "direction")?;
    let (from, to) = on_engine(comm, |engine, comm| engine.cartesian(comm)?.shift(engine.rank(comm)?, axis, distance))?;
    source.set(rank_or(from, PROC_NULL));
    destination.set(rank_or(to, PROC_NULL));
    Ok(())
}
