//! A shape that does not fit its team is an error that names the values at fault.

use std::sync::Arc;

use crate::Collective::*;
use crate::{Neighbors, Root, Schedule, Team};

#[test]
fn unfit_shapes_are_refused_and_leave_the_schedule_empty() {
    let intra = &Team::new(1, 3);
    let inter = &Team { remote_size: Some(2), ..Team::new(1, 3) };
    let (element, commutative, in_place) = (4, true, false);
    let neighbors = Arc::new(Neighbors { sources: vec![Some(7)], ..Neighbors::default() });
    for (team, collective, message) in [
        (intra, Broadcast { bytes: 1, root: Root::Rank(3) }, "rank 3 is not in a group of 3"),
        (inter, Broadcast { bytes: 1, root: Root::Rank(2) }, "rank 2 is not in a group of 2"),
        (intra, Broadcast { bytes: 1, root: Root::Here }, "not defined on an intracommunicator"),
        (inter, Scan { bytes: 4, element, in_place }, "a scan is not defined on an intercommunicator"),
        (inter, Allgather { send: 0, receive: 1, in_place: true }, "MPI_IN_PLACE is not defined"),
        (intra, Allreduce { bytes: 6, element, commutative, in_place }, "6 bytes are not a whole number"),
        (intra, Allreduce { bytes: 6, element: 0, commutative, in_place }, "elements of 0 bytes"),
        (intra, Allgatherv { send: 1, receive: vec![1; 2], in_place }, "2 entries where 3 are needed"),
        (intra, Allgatherv { send: 2, receive: vec![1; 3], in_place }, "2 bytes does not fit a buffer of 1"),
        (intra, Alltoall { send: 1, receive: 2, in_place }, "blocks of 1 bytes are sent, but blocks of 2"),
        (intra, Gather { bytes: usize::MAX / 2, in_place, root: Root::Rank(0) }, "larger than the address space"),
        (intra, Alltoallv { send: vec![], receive: vec![usize::MAX; 3], in_place: true }, "larger than the address"),
        (intra, NeighborAlltoall { neighbors, send: 1, receive: 1 }, "rank 7 is not in a group of 3"),
    ] {
        let mut schedule = Schedule::default();
        Barrier.plan(intra, &mut schedule).unwrap();
        let error = collective.plan(team, &mut schedule).unwrap_err().to_string();
        assert!(error.contains(message), "{collective:?}: {error}");
        assert_eq!(schedule, Schedule::default());
    }
}
