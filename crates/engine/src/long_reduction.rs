//! Lets the members of a long reduction find out whether all have it on GPUs, and so want another schedule.
//!
//! The usual schedule cuts the vector into segments that fit a processor's cache. On a GPU each of those would take
//! longer to start than to run.

use std::rc::Rc;

use rankwire_datatype::{Kernel, Operation, Primitive};

use crate::collective::{Means, Scope};
use crate::owned::Owned;
use crate::run::Setup;
use crate::{Access, Blocks, Collective, Operands, Reduction, Result, device};

/// From this many bytes there is more than one segment, and asking costs a program without CUDA under 1% of its time.
const LONG: usize = 1 << 20;

impl Access {
    /// For a blocking collective in a job whose hosts all have a GPU's driver.
    #[cold]
    pub(crate) fn choose_schedule(
        &mut self,
        collective: &Collective,
        setup: &mut Setup,
        operands: &Operands,
    ) -> Result<()> {
        use Collective::{Allreduce, Exscan, Reduce, Scan};
        let (Allreduce { bytes: LONG.., .. }
        | Reduce { bytes: LONG.., .. }
        | Scan { bytes: LONG.., .. }
        | Exscan { bytes: LONG.., .. }) = collective
        else {
            return Ok(());
        };
        let route = Rc::clone(&setup.route);
        // Between hosts the network sets the pace. `--check` compares the members' calls before they take any step.
        let is_near = |peer| self.endpoint.is_original(peer) && self.is_on_this_host(peer);
        if route.boundary().is_some() || self.is_checked() || !route.members.peers().all(is_near) {
            return Ok(());
        }
        let question = Allreduce { bytes: 1, element: 1, commutative: true, in_place: true };
        let mut plan = self.plan(&route, Scope::Usual, &question, Means::Slots)?;
        // A report of a wait here is about the program's call.
        plan.summary = setup.plan.summary.clone();
        let answer = Owned::of_bytes(&[device::collective::suits_gpu(operands).into()])?;
        let reduction = Kernel::new(Operation::BitAnd, Primitive::Byte).map(Reduction::predefined);
        let votes = Operands { send: Blocks::default(), receive: Blocks::One(answer.buffer()), reduction };
        self.run(&Setup { plan: Rc::new(plan), ..setup.clone() }, &votes)?;
        if answer.buffer().to_vec() == [1] {
            setup.plan = Rc::new(self.plan(&route, Scope::Usual, collective, Means::Gpus)?);
        }
        Ok(())
    }
}
