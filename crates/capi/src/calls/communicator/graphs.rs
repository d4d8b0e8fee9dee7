//! Graph topologies, whole and distributed. Ranks keep their order, whatever `reorder` allows.
#![allow(unsafe_code)]

use super::construction::derive;
use super::groups::{rank_or, ranks};
use crate::abi::*;
use crate::argument::{cell, slice};
use crate::calls::object::info;
use crate::failure::{Result, fail};
use crate::handles::on_engine;
use rankwire_engine::Rank;
use rankwire_engine::topology::{DistributedGraph, Edge, Graph, Layout, Neighbor};

/// Writes as many of `values` as there is room for.
fn fill(places: &[Cell<c_int>], values: impl IntoIterator<Item = u32>) {
    places.iter().zip(values).for_each(|(place, value)| place.set(value as c_int));
}

fn all_non_negative(values: &[c_int], name: &str) -> Result<Vec<u32>> {
    if let Some(index) = values.iter().position(|&value| value < 0) {
        fail!(ERR_ARG, "{name}[{index}] is {}, but may not be negative", values[index]);
    }
    Ok(values.iter().map(|&value| value as u32).collect())
}

pub(crate) fn topo_test(comm: CommHandle, kind: &Cell<c_int>) -> Result {
    on_engine(comm, |engine, comm| {
        kind.set(match engine.layout(comm)? {
            Some(Layout::Cartesian(_)) => CART,
            Some(Layout::Graph(_)) => GRAPH,
            Some(Layout::Distributed(_)) => DIST_GRAPH,
            None => UNDEFINED,
        });
        Ok(())
    })
}

/// # Safety
/// `edges` has as many elements as the last of `index` says.
unsafe fn read_graph(index: &[c_int], edges: *const c_int) -> Result<Graph> {
    let ends = all_non_negative(index, "index")?;
    // SAFETY: the caller's promise.
    let edges = unsafe { slice(edges, ends.last().map_or(0, |&end| end as usize), "edges") }?;
    Ok(Graph::new(ends, ranks(edges).collect())?)
}

/// # Safety
/// As for [`read_graph`].
pub(crate) unsafe fn graph_create(
    comm: CommHandle,
    index: &[c_int],
    edges: *const c_int,
    new: &Cell<CommHandle>,
) -> Result {
    // SAFETY: the caller's promise.
    let graph = unsafe { read_graph(index, edges) }?;
    derive(comm, new, |engine, comm| engine.create_graph(comm, graph))
}

/// # Safety
/// As for [`read_graph`].
pub(crate) unsafe fn graph_map(comm: CommHandle, index: &[c_int], edges: *const c_int, rank: &Cell<c_int>) -> Result {
    // SAFETY: the caller's promise.
    let nodes = unsafe { read_graph(index, edges) }?.size();
    rank.set(rank_or(on_engine(comm, |engine, comm| engine.rank_in_topology(comm, nodes))?, UNDEFINED));
    Ok(())
}

pub(crate) fn graphdims_get(comm: CommHandle, nodes: &Cell<c_int>, edges: &Cell<c_int>) -> Result {
    on_engine(comm, |engine, comm| {
        let graph = engine.graph(comm)?;
        nodes.set(graph.size() as c_int);
        edges.set(graph.edges().len() as c_int);
        Ok(())
    })
}

pub(crate) fn graph_get(comm: CommHandle, index: &[Cell<c_int>], edges: &[Cell<c_int>]) -> Result {
    on_engine(comm, |engine, comm| {
        let graph = engine.graph(comm)?;
        fill(index, graph.ends().iter().copied());
        fill(edges, graph.edges().iter().map(|rank| rank.0));
        Ok(())
    })
}

pub(crate) fn graph_neighbors_count(comm: CommHandle, rank: c_int, count: &Cell<c_int>) -> Result {
    count.set(on_engine(comm, |engine, comm| Ok(engine.graph(comm)?.neighbors(Rank(rank as u32))?.len()))? as c_int);
    Ok(())
}

pub(crate) fn graph_neighbors(comm: CommHandle, rank: c_int, neighbors: &[Cell<c_int>]) -> Result {
    on_engine(comm, |engine, comm| {
        fill(neighbors, engine.graph(comm)?.neighbors(Rank(rank as u32))?.iter().map(|rank| rank.0));
        Ok(())
    })
}

/// The array at `weights`, which is empty for `MPI_UNWEIGHTED`.
///
/// # Safety
/// `weights` is null, one of the standard's two constants, or valid for `count` elements and for `'a`.
unsafe fn weight_array<'a, T>(weights: *const T, count: usize, name: &'static str) -> Result<&'a [T]> {
    match weights.addr() {
        UNWEIGHTED => Ok(&[]),
        WEIGHTS_EMPTY if count > 0 => fail!(ERR_ARG, "{name} is MPI_WEIGHTS_EMPTY, but there are {count} edges"),
        // SAFETY: the caller's promise.
        _ => unsafe { slice(weights, count, name) },
    }
}

/// # Safety
/// As for [`weight_array`], with an element for each of `ends`.
unsafe fn read_neighbors(ends: &[c_int], weights: *const c_int, name: &'static str) -> Result<Vec<Neighbor>> {
    // SAFETY: the caller's promise.
    let mut weights = all_non_negative(unsafe { weight_array(weights, ends.len(), name) }?, name)?.into_iter();
    Ok(ranks(ends).map(|rank| Neighbor { rank, weight: weights.next().unwrap_or(1) }).collect())
}

/// # Safety
/// Each array of weights is one of the standard's two constants, or is as long as its array of ranks.
pub(crate) unsafe fn dist_graph_create_adjacent(
    comm: CommHandle,
    sources: &[c_int],
    source_weights: *const c_int,
    destinations: &[c_int],
    destination_weights: *const c_int,
    hints: InfoHandle,
    new: &Cell<CommHandle>,
) -> Result {
    info::read(hints)?;
    let weighted = source_weights.addr() != UNWEIGHTED || destination_weights.addr() != UNWEIGHTED;
    let lacks_weights = |ends: &[c_int], weights: *const c_int| !ends.is_empty() && weights.addr() == UNWEIGHTED;
    if weighted && (lacks_weights(sources, source_weights) || lacks_weights(destinations, destination_weights)) {
        fail!(ERR_ARG, "only one of sourceweights and destweights is MPI_UNWEIGHTED, but it must be both or neither");
    }
    // SAFETY: the caller's promise.
    let sources = unsafe { read_neighbors(sources, source_weights, "sourceweights") }?;
    // SAFETY: the caller's promise.
    let destinations = unsafe { read_neighbors(destinations, destination_weights, "destweights") }?;
    let graph = DistributedGraph { sources, destinations, weighted };
    derive(comm, new, |engine, comm| engine.create_adjacent_graph(comm, graph))
}

/// # Safety
/// `destinations` has as many elements as `degrees` add up to. So has `weights`, or it is one of the two constants.
pub(crate) unsafe fn dist_graph_create(
    comm: CommHandle,
    sources: &[c_int],
    degrees: &[c_int],
    destinations: *const c_int,
    weights: *const c_int,
    hints: InfoHandle,
    new: &Cell<CommHandle>,
) -> Result {
    info::read(hints)?;
    let degrees = all_non_negative(degrees, "degrees")?.into_iter().map(|degree| degree as usize);
    // SAFETY: the caller's promise.
    let ends =
        unsafe { read_neighbors(slice(destinations, degrees.clone().sum(), "destinations")?, weights, "weights") }?;
    let starts = ranks(sources).zip(degrees).flat_map(|(source, degree)| std::iter::repeat_n(source, degree));
    let edge = |(source, Neighbor { rank, weight })| Edge { source, destination: rank, weight };
    let edges: Vec<Edge> = starts.zip(ends).map(edge).collect();
    derive(comm, new, |engine, comm| engine.create_distributed_graph(comm, &edges, weights.addr() != UNWEIGHTED))
}

pub(crate) fn dist_graph_neighbors_count(
    comm: CommHandle,
    indegree: &Cell<c_int>,
    outdegree: &Cell<c_int>,
    weighted: &Cell<c_int>,
) -> Result {
    on_engine(comm, |engine, comm| {
        let graph = engine.distributed_graph(comm)?;
        indegree.set(c_int::or_undefined(graph.sources.len()));
        outdegree.set(c_int::or_undefined(graph.destinations.len()));
        weighted.set(graph.weighted.into());
        Ok(())
    })
}

/// # Safety
/// Each array of weights is one of the standard's two constants, or is as long as its array of ranks.
pub(crate) unsafe fn dist_graph_neighbors(
    comm: CommHandle,
    sources: &[Cell<c_int>],
    source_weights: *mut c_int,
    destinations: &[Cell<c_int>],
    destination_weights: *mut c_int,
) -> Result {
    let graph = on_engine(comm, |engine, comm| engine.distributed_graph(comm).cloned())?;
    for (neighbors, ends, weights, name) in [
        (graph.sources, sources, source_weights, "sourceweights"),
        (graph.destinations, destinations, destination_weights, "destweights"),
    ] {
        fill(ends, neighbors.iter().map(|neighbor| neighbor.rank.0));
        if graph.weighted {
            // SAFETY: the caller's promise.
            let weights = unsafe { weight_array(cell(weights), ends.len().min(neighbors.len()), name) }?;
            fill(weights, neighbors.iter().map(|neighbor| neighbor.weight));
        }
    }
    Ok(())
}
