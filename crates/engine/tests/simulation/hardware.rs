//! Ranks on described machines.

use rankwire_engine::hardware::{Affinity, Location, Shape};
use rankwire_engine::{CommId, Placement};
use rankwire_protocol::Limits;
use rankwire_transport::PeerId;
use rankwire_transport::simulated::Network;

use crate::cluster::{EAGER_LIMIT, Engine};

#[test]
fn a_rank_knows_the_locations_that_it_was_given_and_no_other() {
    let shape: Shape = "2x1x12x4x2".parse().unwrap();
    let mut placement = Placement::new(0, 1, 4);
    placement.locations =
        [(1, 5), (3, 95)].map(|(rank, core)| (rank, Affinity::of_core(shape, core).location())).into();
    let engine = Engine::new(Network::new(4, 0).link(PeerId(1)), placement, Limits::new(EAGER_LIMIT, 4));
    let at = |socket, numa, cache| Location { socket: Some(socket), numa: Some(numa), cache: Some(cache) };
    let anywhere = Location::default();
    assert_eq!(engine.locations(CommId::WORLD).unwrap(), [anywhere, at(0, 0, 4), anywhere, at(48, 1, 92)]);
}
