//! Ranks on described machines.

use rankwire_engine::hardware::{Affinity, Level, Location, Shape};
use rankwire_engine::{CommId, HardwareSplit, Placement, Rank, Result, Tag};
use rankwire_protocol::Limits;
use rankwire_transport::PeerId;
use rankwire_transport::simulated::Network;

use crate::WORLD;
use crate::cluster::{Cluster, EAGER_LIMIT, Engine, clusters};
use crate::oracle::barrier;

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

const LEVELS: [Level; 8] =
    [Level::Host, Level::Socket, Level::Numa, Level::L3, Level::L2, Level::L1, Level::Core, Level::Thread];

/// Ranks with random bindings, and the parts that the launcher's map puts them in.
struct Bindings {
    cluster: Cluster,
    shape: Shape,
    processors: Vec<Vec<usize>>,
}

impl Bindings {
    fn new(cluster: Cluster) -> Self {
        let (shape, mut rng) = ("2x2x2x2x2".parse().unwrap(), cluster.rng());
        let cores = 2 << rng.usize(..4);
        let bind = |_| (0..rng.usize(1..=2)).map(|_| rng.usize(..cores) + 16 * rng.usize(..2)).collect();
        Self { cluster, shape, processors: (0..cluster.size).map(bind).collect() }
    }

    fn of(&self, rank: usize) -> Affinity {
        Affinity::described(self.shape, self.processors[rank].clone())
    }

    /// Those of `ranks` that lie wholly in the same part as `me`.
    fn sharing(&self, ranks: &[usize], me: usize, level: Level) -> Option<Vec<usize>> {
        let part_of = self.shape.machine().part_of(level);
        let part = |rank: usize| {
            let first = part_of[&self.processors[rank][0]];
            self.processors[rank].iter().all(|it| part_of[it] == first).then_some((self.cluster.host(rank), first))
        };
        part(me).map(|own| ranks.iter().copied().filter(|&rank| part(rank) == Some(own)).collect())
    }
}

/// The members' ranks in the world, once they have met on the communicator.
fn members(engine: &mut Engine, comm: CommId) -> Result<Vec<usize>> {
    barrier(engine, comm)?;
    let (group, world) = (engine.group(comm)?, engine.group(WORLD)?);
    (0..engine.size(comm)?).map(|rank| Ok(group.translate(Rank(rank), &world)?.unwrap().0 as usize)).collect()
}

#[test]
fn a_guided_split_gathers_those_within_one_part_while_another_abstains() {
    for cluster in clusters().filter(|cluster| !cluster.is_crowded) {
        let (bindings, joining) = (Bindings::new(cluster), Vec::from_iter(1..cluster.size));
        cluster.run(|engine, me| {
            for level in LEVELS {
                let expected = bindings.sharing(&joining, me, level);
                let alone = expected.clone().or(Some(vec![me]));
                for (split, expected) in
                    [(HardwareSplit::Guided(level), expected), (HardwareSplit::GuidedOrAlone(level), alone)]
                {
                    if me == 0 {
                        assert_eq!(engine.split_by_host(WORLD, false, 0)?, None);
                        continue;
                    }
                    let made = engine.split_by_hardware(WORLD, split, &bindings.of(me), 0)?;
                    assert_eq!(made.map(|(comm, _)| members(engine, comm)).transpose()?, expected, "{split:?}");
                }
            }
            Ok(())
        });
    }
}

#[test]
fn unguided_splits_take_the_largest_part_that_is_a_strict_subset() {
    for cluster in clusters() {
        let bindings = Bindings::new(cluster);
        cluster.run(|engine, me| {
            let mut next = Some((WORLD, Vec::from_iter(0..cluster.size)));
            while let Some((comm, ranks)) = next {
                let strict = |level| Some((bindings.sharing(&ranks, me, level).filter(|part| *part != ranks)?, level));
                let made = engine.split_by_hardware(comm, HardwareSplit::Unguided, &bindings.of(me), 0)?;
                let found = made.map(|(comm, level)| Result::Ok((members(engine, comm)?, level))).transpose()?;
                assert_eq!(found, LEVELS.into_iter().find_map(strict));
                next = made.zip(found).map(|((comm, _), (ranks, _))| (comm, ranks));
            }
            Ok(())
        });
    }
}

#[test]
fn an_intercommunicator_splits_where_both_groups_share_a_part() {
    let shape: Shape = "2x1x1x3x1".parse().unwrap();
    let sizes = Cluster::one_host(4).run(|engine, me| {
        let side = engine.split(WORLD, Some(me as u32 % 2), 0)?.unwrap();
        let bridge = engine.bridge(side, Rank(0), WORLD, Rank(1 - me as u32 % 2), Tag(0))?;
        let inter = engine.create_inter_within_job(side, Rank(0), &bridge)?.unwrap();
        let made =
            engine.split_by_hardware(inter, HardwareSplit::Guided(Level::Socket), &Affinity::of_core(shape, me), 0)?;
        made.map(|(comm, _)| Ok((engine.size(comm)?, engine.remote_size(comm)?))).transpose()
    });
    assert_eq!(sizes, [Some((2, Some(1))), Some((1, Some(2))), Some((2, Some(1))), None]);
}
