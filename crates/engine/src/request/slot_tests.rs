//! Tests of how communicators share slots, which need the whole of a `Core`.

use rankwire_protocol::Limits;
use rankwire_transport::simulated::{Link, Network};
use rankwire_transport::{PeerId, Transport};

use crate::base::CommId;
use crate::comm::{Contexts, Sequence};
use crate::peers::Placement;
use crate::request::Core;

/// Gives each core a duplicate of the world, and says how many levels of it have slots at rank 0.
fn duplicate(cores: &mut [Core<Link>]) -> (Vec<CommId>, usize) {
    let offers = Vec::from_iter(cores.iter_mut().map(|core| core.comms.take_slot(core.endpoint.link().slots())));
    let add = |core: &mut Core<Link>| {
        let mut route = core.comms.route(CommId::WORLD).unwrap().with_contexts(Contexts::Same(0));
        let memory = core.endpoint.link().slots();
        core.comms.share_slots(&mut route, &core.peers, |member| offers[member as usize], memory.as_deref());
        core.comms.add(route)
    };
    let comms = Vec::from_iter(cores.iter_mut().map(add));
    let route = cores[0].comms.route(comms[0]).unwrap();
    let levels = (0..).take_while(|&level| route.slots_of_level(level, Sequence::Blocking).is_some()).count();
    (comms, levels)
}

#[test]
fn communicators_have_slots_until_they_run_out_and_again_once_all_members_have_freed_one() {
    for (size, levels) in [(3, 1), (34, 2)] {
        let network = Network::new(size, 1).with_slots(size);
        let core = |me| Core::new(network.link(PeerId(me)), Placement::new(0, me, size), Limits::new(100, size));
        let mut cores = Vec::from_iter((0..size).map(core));
        let made = std::iter::repeat_with(|| duplicate(&mut cores)).take_while(|made| made.1 == levels);
        let made = Vec::from_iter(made);
        assert!(made.len() > 16);
        for (last, comm) in made[0].0.iter().enumerate() {
            assert!(last > 1 || duplicate(&mut cores).1 == 0);
            let core = &mut cores[last];
            core.comms.remove(*comm, core.endpoint.link().slots()).unwrap();
        }
        while !network.is_quiet() {
            cores.iter_mut().for_each(|core| _ = core.endpoint.link().slots());
        }
        assert_eq!([(); 2].map(|()| duplicate(&mut cores).1), [levels, 0]);
    }
}
