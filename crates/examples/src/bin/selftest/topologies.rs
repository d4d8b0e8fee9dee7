//! Grids, graphs and the neighbourhood collectives.

use rankwire::{Comm, ErrorKind, Result, dims_create, op};

use crate::collectives::in_every_form;
use crate::{Check, assert_fails, block, ring};

pub const CHECKS: &[Check] =
    &[a_grid_knows_its_neighbors, graphs_carry_blocks_along_their_edges, weights_reach_both_ends];

fn a_grid_knows_its_neighbors(comm: &Comm) -> Result<()> {
    let (me, mut sizes) = (comm.rank(), [0; 2]);
    dims_create(comm.size(), &mut sizes)?;
    let [rows, columns] = sizes;
    assert!(rows * columns == comm.size() && rows >= columns);
    assert_fails(dims_create(7, &mut [2, 0]), ErrorKind::Topology);
    assert_fails(comm.cartesian(), ErrorKind::Topology);
    assert_eq!(comm.create_cartesian(&[1], &[true])?.is_some(), me == 0);

    let comm = comm.create_cartesian(&sizes, &[false, true])?.unwrap().duplicate()?;
    let (grid, row, column) = (comm.cartesian()?, me / columns, me % columns);
    assert_eq!(
        (grid.sizes(), grid.periodic(), grid.coordinates(me)?),
        (sizes.into(), vec![false, true], vec![row, column])
    );
    let (above, below) = (me.checked_sub(columns), Some(me + columns).filter(|&rank| rank < comm.size()));
    let [left, right] = [columns - 1, 1].map(|step| row * columns + (column + step) % columns);
    assert_eq!((grid.shift(0, -1)?, grid.rank_at(&[row as isize, column as isize - 1])?), ((below, above), left));
    let neighbors = [above, below, Some(left), Some(right)];
    assert_eq!(comm.sources()?, neighbors);
    assert_eq!(
        comm.slice_cartesian(&[false, true])?.all_gather(&me)?,
        Vec::from_iter(me - column..me - column + columns)
    );

    let due = neighbors.map(|rank| rank.unwrap_or(99));
    let gather = |(data, into)| op::neighbor_all_gather(data, into);
    in_every_form(&comm, || (vec![me], vec![99; 4]), gather, |b| assert_eq!(b.1, due))?;
    // What is sent one way arrives from the other.
    let due = Vec::from_iter((0..4).map(|way| neighbors[way].map_or((99, 99), |rank| (rank, way ^ 1))));
    let sides = || (Vec::from_iter((0..4).map(|way| (me, way))), vec![(99, 99); 4]);
    in_every_form(&comm, sides, |(data, into)| op::neighbor_all_to_all(data, into), |b| assert_eq!(b.1, due))
}

fn graphs_carry_blocks_along_their_edges(comm: &Comm) -> Result<()> {
    let (me, size) = (comm.rank(), comm.size());
    let complete: Vec<Vec<usize>> = (0..size).map(|rank| (0..size).filter(|&other| other != rank).collect()).collect();
    let graph = comm.create_graph(&complete)?.unwrap();
    assert_eq!(graph.graph()?, complete);
    check_edges(&graph, &complete[me], &complete[me])?;

    let (previous, next) = ring(comm);
    check_edges(&comm.create_adjacent_graph(&[previous], &[next])?, &[previous], &[next])?;

    let (spokes, at_hub) = (Vec::from_iter(1..size), me == 0);
    let edges = Vec::from_iter(spokes.iter().filter(|_| me == size - 1).map(|&spoke| (0, spoke)));
    check_edges(
        &comm.create_distributed_graph(&edges)?,
        if at_hub { &[] } else { &[0] },
        if at_hub { &spokes } else { &[] },
    )
}

fn weights_reach_both_ends(comm: &Comm) -> Result<()> {
    let (me, (previous, next)) = (comm.rank(), ring(comm));
    let due = Some((vec![10 + previous], vec![10 + me]));
    let adjacent = comm.create_weighted_adjacent_graph(&[(previous, 10 + previous)], &[(next, 10 + me)])?;
    let distributed = comm.create_weighted_distributed_graph(&[(me, next, 10 + me)])?;
    for graph in [adjacent.duplicate()?, distributed] {
        assert_eq!(graph.weights()?, due);
        check_edges(&graph, &[previous], &[next])?;
    }
    assert_eq!(comm.create_adjacent_graph(&[previous], &[next])?.weights()?, None);
    assert_fails(comm.weights(), ErrorKind::Topology);
    assert_fails(comm.create_weighted_distributed_graph(&[(me, next, 1 << 31)]), ErrorKind::Topology);
    Ok(())
}

fn check_edges(comm: &Comm, sources: &[usize], destinations: &[usize]) -> Result<()> {
    let (me, present) = (comm.rank(), |ranks: &[usize]| Vec::from_iter(ranks.iter().copied().map(Some)));
    assert_eq!((comm.sources()?, comm.destinations()?), (present(sources), present(destinations)));
    let mut heard = vec![0; sources.len()];
    comm.run(op::neighbor_all_gather(&me, &mut heard))?;
    assert_eq!(heard, sources);
    let gathered = comm.neighbor_all_gather_varying(&block(me, 0, me))?;
    assert!(gathered.blocks().eq(sources.iter().map(|&from| block(from, 0, from))));
    let sent = Vec::from_iter(destinations.iter().map(|&to| block(me, to, 2 * me + to)));
    let received = comm.neighbor_all_to_all_varying(sent)?;
    assert!(received.blocks().eq(sources.iter().map(|&from| block(from, me, 2 * from + me))));
    Ok(())
}
