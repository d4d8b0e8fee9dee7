//! Lets the members of a long reduction find out whether all have it on GPUs, and so want another schedule.
//!
//! The usual schedule cuts the vector into segments that fit a processor's cache. On a GPU each of those would take
//! longer to start than to run.

use std::rc::Rc;

use rankwire_datatype::{Kernel, Operation, Primitive};

use super::blocking::complete;
use super::plan::Means;
use super::position::Position;
use super::setup::{Collectives, Setup};
use super::summary::Scope;
use crate::base::{Blocks, Collective, Operands, Owned, Reduction, Result, device};
use crate::wait::{Caller, Holds};

/// From this many bytes there is more than one segment, and asking costs a program without CUDA under 1% of its time.
const LONG: usize = 1 << 20;

/// Whether it is a reduction that may want another schedule.
pub(super) fn is_long(collective: &Collective) -> bool {
    use Collective::{Allreduce, Exscan, Reduce, Scan};
    let (Allreduce { bytes, .. } | Reduce { bytes, .. } | Scan { bytes, .. } | Exscan { bytes, .. }) = collective
    else {
        return false;
    };
    *bytes >= LONG
}

/// For a blocking collective in a job whose hosts all have a GPU's driver.
#[cold]
pub(super) fn choose<H: Holds<Collectives>>(
    caller: &mut Caller<H>,
    collective: &Collective,
    setup: &mut Setup,
    operands: &Operands,
) -> Result<()> {
    if !is_long(collective) {
        return Ok(());
    }
    let (route, (collectives, core)) = (&setup.route, caller.part::<Collectives>());
    // Between hosts the network sets the pace.
    if route.boundary().is_some() || !route.members().peers().all(|peer| core.peers.is_neighbor(peer)) {
        return Ok(());
    }
    let question = Collective::Allreduce { bytes: 1, element: 1, commutative: true, in_place: true };
    let mut plan = collectives.plan(core, route, (Scope::Usual, Means::Slots), &question)?;
    // A report of a wait here is about the program's call.
    plan.summary = setup.plan.summary.clone();
    let answer = Owned::of_bytes(&[device::collective::suits_gpu(operands).into()])?;
    let reduction = Kernel::new(Operation::BitAnd, Primitive::Byte).map(Reduction::predefined);
    let votes = Operands { send: Blocks::default(), receive: Blocks::One(answer.buffer()), reduction };
    let vote = Setup { plan: Rc::new(plan), ..setup.clone() };
    complete(caller, &vote, &votes, Position::at_start(vote.as_ref()), None)?;
    if answer.buffer().to_vec() == [1] {
        let (collectives, core) = caller.part::<Collectives>();
        setup.plan = Rc::new(collectives.plan(core, route, (Scope::Usual, Means::Gpus), collective)?);
    }
    Ok(())
}
