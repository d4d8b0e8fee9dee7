//! Duplicates a communicator.
//!
//! A few members gather each other's addresses. Many first find out whether they have all chosen the same context, as
//! they mostly have, and then need only the slots of their own host. If they have not, each tries to move up to the
//! highest. That fails only where another construction has taken it meanwhile, and then they gather after all. No member
//! ever waits for a context, so two constructions never block each other.

use std::rc::Rc;

use super::Constructs;
use super::entry::{Address, share_slots};
use crate::base::{CommId, RequestId, Result};
use crate::collective::{Exchange, unpack};
use crate::comm::{Contexts, Route};
use crate::request::{Core, Link};
use crate::wait::Caller;

/// Up to this many members, gathering their addresses takes less time than a comparison and a second exchange.
const MOST_GATHERED: u32 = 64;

/// The exchange that is under way.
#[derive(Clone, Copy)]
enum Awaited {
    Comparison { is_first: bool },
    AllAddresses,
    AddressesOnHost,
}

struct Duplication {
    original: Rc<Route>,
    copy: CommId,
    own: Address,
    awaited: Awaited,
}

impl Duplication {
    fn exchange(&self) -> Exchange<Address> {
        match self.awaited {
            // The greatest complement is that of the lowest context.
            Awaited::Comparison { .. } => Exchange::Greatest([self.own.context.get(), !self.own.context.get()]),
            Awaited::AllAddresses => Exchange::OfAll(self.own),
            Awaited::AddressesOnHost => Exchange::OnHost(self.own),
        }
    }

    fn next<T: Link>(&mut self, core: &mut Core<T>, result: Option<&[u8]>) -> Option<Exchange<Address>> {
        let (Awaited::Comparison { is_first }, Some(result)) = (self.awaited, result) else {
            let route = result.map(|addresses| self.route(core, &unpack(addresses)));
            core.comms.finish_duplicate(self.copy, route);
            return None;
        };
        let [highest, complement] = unpack::<[u32; 2]>(result)[0];
        self.awaited = if highest == !complement {
            Awaited::AddressesOnHost
        } else if is_first {
            self.own.context = core.comms.raise_context(self.copy, highest).into();
            Awaited::Comparison { is_first: false }
        } else {
            Awaited::AllAddresses
        };
        Some(self.exchange())
    }

    fn route<T: Link>(&self, core: &mut Core<T>, addresses: &[Address]) -> Route {
        let mut route = self.original.with_contexts(Contexts::of(addresses.iter().map(|it| it.context.get())));
        if let Awaited::AddressesOnHost = self.awaited {
            let mut host = self.original.hierarchy(&core.peers, 0..route.members().size()).host().to_vec();
            host.sort_unstable();
            share_slots(core, &mut route, |member| addresses[host.partition_point(|&other| other < member)]);
        } else {
            share_slots(core, &mut route, |member| addresses[member as usize]);
        }
        route
    }
}

impl<H: Constructs> Caller<H> {
    /// Starts to duplicate a communicator and its topology. The copy can be used once the request completes.
    pub fn start_duplicate(&mut self, comm: CommId) -> Result<(CommId, RequestId)> {
        let (original, own) = (Rc::clone(self.route(comm)?), Address::new(self, true));
        let copy = self.comms.add_unfinished(comm, own.context.get())?;
        let size = original.members().size();
        let are_many = size > MOST_GATHERED && original.hierarchy(&self.peers, 0..size).host().len() < size as usize;
        let awaited = if are_many { Awaited::Comparison { is_first: true } } else { Awaited::AllAddresses };
        let mut duplication = Duplication { original, copy, own, awaited };
        let request = self.start_exchanges(comm, duplication.exchange(), move |core, it| duplication.next(core, it));
        Ok((copy, request.inspect_err(|_| self.comms.finish_duplicate(copy, None))?))
    }

    /// `MPI_Comm_dup`.
    pub fn duplicate(&mut self, comm: CommId) -> Result<CommId> {
        let (copy, request) = self.start_duplicate(comm)?;
        self.wait(request)?.into_result().map(|_| copy)
    }
}
