//! Groups, constructors, intercommunicators, names and attributes.

use std::sync::Arc;

use rankwire::reduce::Sum;
use rankwire::{Attribute, Comm, Comparison, ErrorKind, HardwareLevel, Mpi, Result, Root, op};

use crate::{Check, assert_fails, block};

pub const CHECKS: &[Check] = &[
    splits_order_by_key,
    splits_follow_the_hardware,
    groups_make_communicators,
    attributes_follow_duplicates_that_ask,
    collectives_cross_an_intercommunicator,
];

/// The ranks in `parent` of the members of `child`.
fn members(child: &Comm, parent: &Comm) -> Result<Vec<usize>> {
    child.all_gather(&parent.rank())
}

fn splits_order_by_key(comm: &Comm) -> Result<()> {
    let (me, size) = (comm.rank(), comm.size());
    let reversed = comm.split(me as u32 % 2, -(me as i32))?;
    assert_eq!(members(&reversed, comm)?, Vec::from_iter((me % 2..size).step_by(2).rev()));
    let others = comm.split_some((me > 0).then_some(4), 0)?;
    assert_eq!(others.map(|others| (others.rank(), others.size())), (me > 0).then(|| (me - 1, size - 1)));
    let names = comm.all_gather_varying(&rankwire::processor_name())?;
    let here = names.blocks().filter(|&name| name == rankwire::processor_name().as_bytes()).count();
    assert_eq!(comm.split_by_host()?.size(), here);
    let (copy, _) = comm.start_duplicate()?.wait()?;
    assert_eq!((comm.compare(&copy)?, comm.compare(comm)?), (Comparison::Congruent, Comparison::Identical));
    comm.start_duplicate().map(drop)
}

fn splits_follow_the_hardware(comm: &Comm) -> Result<()> {
    let host = comm.split_by_hardware(HardwareLevel::Host)?.expect("a rank is on one host");
    assert_eq!(members(&host, comm)?, members(&comm.split_by_host()?, comm)?);
    for level in [HardwareLevel::Socket, HardwareLevel::Core] {
        assert_eq!(comm.split_by_hardware(level)?.is_some(), rankwire::is_bound_within(level)? == Some(true));
    }
    let smaller = comm.split_by_largest_parts()?;
    assert!(smaller.as_ref().is_none_or(|(part, _)| part.size() < comm.size()));
    assert_eq!(smaller.is_some_and(|(_, level)| level == HardwareLevel::Host), host.size() < comm.size());
    Ok(())
}

fn groups_make_communicators(comm: &Comm) -> Result<()> {
    let (me, size, all) = (comm.rank(), comm.size(), comm.group()?);
    let (even, odd) = (all.include((0..size).step_by(2))?, all.exclude((0..size).step_by(2))?);
    assert_eq!(
        (even.rank(), all.translate(me, &odd)?),
        ((me % 2 == 0).then_some(me / 2), (me % 2 == 1).then_some(me / 2))
    );
    assert_eq!((even.intersection(&odd).size(), all.difference(&even).compare(&odd)), (0, Comparison::Identical));
    assert_eq!(odd.union(&even).compare(&all), if size > 1 { Comparison::Similar } else { Comparison::Identical });
    assert_fails(all.include(0..), ErrorKind::Rank);
    let among = if me % 2 == 0 { comm.create_among(&even, 3)? } else { None };
    for made in [among, comm.create(&even)?] {
        let found = made.map(|made| members(&made, comm)).transpose()?;
        assert_eq!(found, (me % 2 == 0).then(|| (0..size).step_by(2).collect()));
    }
    Ok(())
}

struct Generation(u32);
struct Private(#[expect(dead_code, reason = "its count tells when it is dropped")] Arc<()>);

impl Attribute for Private {}

impl Attribute for Generation {
    fn duplicate(&self) -> Option<Self> {
        Some(Self(self.0 + 1))
    }
}

fn attributes_follow_duplicates_that_ask(comm: &Comm) -> Result<()> {
    let (parent, witness) = (comm.duplicate()?, Arc::new(()));
    parent.set_name("parent");
    parent.set_attribute(Private(Arc::clone(&witness)));
    assert!(parent.set_attribute(Generation(0)).is_none());
    assert_eq!(parent.set_attribute(Generation(1)).unwrap().0, 0);
    let child = parent.duplicate()?;
    assert_eq!((parent.name(), child.name()), ("parent".into(), String::new()));
    assert!(parent.attribute::<Private>().is_some() && child.attribute::<Private>().is_none());
    assert_eq!(child.remove_attribute::<Generation>().unwrap().0, 2);
    assert!(child.attribute::<Generation>().is_none());
    drop(parent);
    assert_eq!(Arc::strong_count(&witness), 1);
    Ok(())
}

fn collectives_cross_an_intercommunicator(comm: &Comm) -> Result<()> {
    if comm.size() == 1 {
        assert_fails(comm.merge(false), ErrorKind::Communicator);
        return Ok(());
    }
    let (me, side) = (comm.rank(), comm.rank() % 2);
    let inter = comm.split(side as u32, 0)?.connect(0, comm, 1 - side, 9)?;
    let remote: Vec<usize> = (1 - side..comm.size()).step_by(2).collect();
    assert_eq!((inter.remote_size(), inter.remote_group()?.unwrap().rank()), (Some(remote.len()), None));
    assert_eq!((inter.all_gather(&me)?, inter.all_reduce(me, Sum)?), (remote.clone(), remote.iter().sum()));
    let due: Vec<_> = remote.iter().map(|&from| block(from, me, from + me)).collect();
    let sent: Vec<_> = remote.iter().map(|&to| block(me, to, me + to)).collect();
    assert_eq!(Vec::from_iter(inter.all_to_all_varying(&sent)?.blocks()), due);
    assert_fails(inter.run(op::all_reduce_in_place(&mut 0u8, Sum)), ErrorKind::Communicator);

    let root = match (side, me) {
        (0, 0) => Root::Here,
        (0, _) => Root::Bystander,
        _ => Root::Rank(0),
    };
    let mut items = vec![me; me + 2];
    inter.broadcast_vec(&mut items, root)?;
    assert_eq!(items, if side == 1 { vec![0; 2] } else { vec![me; me + 2] });
    assert_eq!(inter.reduce(me, Sum, root)?, (me == 0).then(|| remote.iter().sum()));
    assert_eq!(inter.gather(&me, root)?, (me == 0).then(|| remote.clone()));
    let gathered = inter.gather_varying(&vec![0u8; me], root)?;
    assert_eq!(gathered.map(|all| all.counts().to_vec()), (me == 0).then(|| remote.clone()));
    assert_eq!(inter.scatter(&remote, root)?, Vec::from_iter((side == 1).then_some(me)));
    assert_eq!(inter.scatter_varying(&sent, root)?, if side == 1 { block(0, me, me) } else { vec![] });

    let odd_first = (1..comm.size()).step_by(2).chain((0..comm.size()).step_by(2));
    assert_eq!(members(&inter.merge(side == 0)?, comm)?, Vec::from_iter(odd_first));
    Ok(())
}

pub fn the_predefined_ones_are_as_the_standard_says(mpi: &Mpi) -> Result<()> {
    let (world, start) = (mpi.world(), rankwire::wall_time());
    assert_eq!((world.name().as_str(), mpi.alone().size()), ("MPI_COMM_WORLD", 1));
    assert_fails(rankwire::init(), ErrorKind::Other);
    for comm in [world, &world.duplicate()?] {
        assert_eq!(mpi.comm_from_c(comm.as_c())?.compare(comm)?, Comparison::Identical);
        comm.barrier()?;
    }
    assert_fails(mpi.comm_from_c(std::ptr::null_mut()), ErrorKind::Communicator);
    assert!(rankwire::wall_time() >= start);
    Ok(())
}
