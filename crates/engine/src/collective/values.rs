//! Collectives on the engine's own values, for the parts that make communicators, windows and connections.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use rankwire_collective::{Hierarchy, Schedule, Team, plan_allgather_on_host};
use rankwire_datatype::{Kernel, Operation, Primitive};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::blocking::complete;
use super::plan::{Means, is_crowded};
use super::position::Position;
use super::setup::{Collectives, Setup};
use super::stages::Stage;
use super::summary::Scope;
use super::task::Running;
use crate::base::{Blocks, Collective, CommId, Form, Operands, Owned, Rank, Reduction, RequestId, Result, Root, Tag};
use crate::comm::{Lane, Route, Sequence, Turn};
use crate::request::{Core, Link};
use crate::wait::{Caller, Holds};

/// The values that lie in `bytes`.
pub(crate) fn unpack<V: FromBytes>(bytes: &[u8]) -> Vec<V> {
    bytes.chunks(size_of::<V>()).filter_map(|value| V::read_from_bytes(value).ok()).collect()
}

/// Room for a block of each member, with this member's in place. The blocks consist of `V`s.
struct Allgather<V>(Owned, Collective, PhantomData<V>);

impl<V: FromBytes + IntoBytes + Immutable> Allgather<V> {
    fn of_blocks(route: &Route, own: &[V], bytes: usize) -> Result<Self> {
        let all = Owned::new(bytes * route.members().size() as usize)?;
        all.buffer().write(bytes * route.me() as usize, own.as_bytes());
        Ok(Self(all, Collective::Allgather { send: bytes, receive: bytes, in_place: true }, PhantomData))
    }

    fn new(route: &Route, own: &V) -> Result<Self> {
        Self::of_blocks(route, std::slice::from_ref(own), size_of::<V>())
    }

    fn operands(&self) -> Operands {
        Operands { receive: Blocks::One(self.0.buffer()), ..Operands::default() }
    }

    fn run<H: Holds<Collectives>>(self, caller: &mut Caller<H>, comm: CommId) -> Result<Vec<V>> {
        caller.collective_of_all(comm, &self.1, &self.operands()).map(|()| unpack(&self.0.to_vec()))
    }
}

/// What a member gives to one link of a [chain](Caller::start_exchanges).
pub(crate) enum Exchange<V> {
    /// The result is the greatest of all members' first numbers, and that of their second.
    Greatest([u32; 2]),
    /// The result is the value of each member.
    OfAll(V),
    /// The same for the members on this host, in their order.
    OnHost(V),
}

impl<V: FromBytes + IntoBytes + Immutable> Exchange<V> {
    fn hierarchy<'a, T: Link>(core: &Core<T>, route: &'a Route) -> &'a Arc<Hierarchy> {
        route.hierarchy(&core.peers, 0..route.members().size())
    }

    fn shape(&self) -> Collective {
        match self {
            Self::Greatest(own) => {
                Collective::Allreduce { bytes: size_of_val(own), element: 4, commutative: true, in_place: true }
            }
            _ => Collective::Allgather { send: size_of::<V>(), receive: size_of::<V>(), in_place: true },
        }
    }

    /// Memory for the result, with this member's part in place.
    fn prepare<T: Link>(&self, core: &Core<T>, route: &Route) -> Result<(Owned, Operands)> {
        let (own, place, count, reduction) = match self {
            Self::Greatest(own) => (own.as_bytes(), 0, 1, Kernel::new(Operation::Max, Primitive::Unsigned)),
            Self::OfAll(own) => (own.as_bytes(), route.me() as usize, route.members().size() as usize, None),
            Self::OnHost(own) => {
                let host = Self::hierarchy(core, route).host();
                (own.as_bytes(), host.iter().filter(|&&member| member < route.me()).count(), host.len(), None)
            }
        };
        let memory = Owned::new(own.len() * count)?;
        memory.buffer().write(own.len() * place, own);
        let (receive, reduction) = (Blocks::One(memory.buffer()), reduction.map(Reduction::predefined));
        Ok((memory, Operands { send: Blocks::default(), receive, reduction }))
    }

    /// For a link after the first. Other collectives may have claimed the next rounds in the slots, so it uses none.
    fn stage<T: Link>(&self, core: &Core<T>, route: &Route) -> (Owned, Stage) {
        let team = Team { crowded: is_crowded(core, route), ..Team::of(Arc::clone(Self::hierarchy(core, route))) };
        let mut schedule = Schedule::default();
        match self {
            Self::OnHost(_) => schedule = plan_allgather_on_host(&team, size_of::<V>()),
            _ => self.shape().plan(&team, &mut schedule).expect("a few bytes from each member fit any team"),
        }
        // With no memory the stage fails at its first step, and tells the others.
        let (memory, operands) = self.prepare(core, route).unwrap_or_default();
        (memory, Stage { schedule: Rc::new(schedule), operands: Some(operands), ends_on_any_loss: true })
    }
}

impl<H: Holds<Collectives>> Caller<H> {
    /// The value of each member, of both groups on an intercommunicator.
    pub fn allgather_value<V: FromBytes + IntoBytes + Immutable>(&mut self, comm: CommId, own: &V) -> Result<Vec<V>> {
        Allgather::new(self.route(comm)?, own)?.run(self, comm)
    }

    /// Starts a chain of exchanges among all members, as one collective. `sequel` gets the result of each, unless it has
    /// failed, and gives the next until the request can complete. The `first` cannot be [`Exchange::OnHost`].
    pub(crate) fn start_exchanges<V: FromBytes + IntoBytes + Immutable + 'static>(
        &mut self,
        comm: CommId,
        first: Exchange<V>,
        mut sequel: impl FnMut(&mut Core<H::Link>, Option<&[u8]>) -> Option<Exchange<V>> + 'static,
    ) -> Result<RequestId> {
        let (collectives, core) = self.part::<Collectives>();
        let route = Rc::clone(core.route(comm)?);
        let ((mut memory, operands), shape) = (first.prepare(core, &route)?, first.shape());
        let setup = collectives.set_up(core, comm, (Scope::Everyone, Sequence::Blocking), &shape)?;
        let mut task = Running::new(setup, operands, Form::Nonblocking);
        task.sequel = Some(Box::new(move |core, has_succeeded| {
            let next = sequel(core, has_succeeded.then(|| memory.to_vec()).as_deref())?;
            let stage;
            (memory, stage) = next.stage(core, &route);
            Some(stage)
        }));
        Ok(task.launch(core, comm, &shape))
    }

    /// Like [`Self::allgather_value`], under a tag of the user's and among the members of a route that is no communicator's.
    pub(crate) fn allgather_value_among<V: FromBytes + IntoBytes + Immutable>(
        &mut self,
        route: Route,
        tag: Tag,
        own: &V,
    ) -> Result<Vec<V>> {
        let (gather, (collectives, core)) = (Allgather::new(&route, own)?, self.part::<Collectives>());
        let plan = Rc::new(collectives.plan(core, &route, (Scope::Everyone, Means::Messages), &gather.1)?);
        let turn = Turn { sequence: Sequence::Blocking, tag, number: 0 };
        let (setup, operands) =
            (Setup { route: Rc::new(route), plan, lane: Lane::Construction, turn }, gather.operands());
        complete(self, &setup, &operands, Position::at_start(setup.as_ref()), None).map(|()| unpack(&gather.0.to_vec()))
    }

    /// The bytes of each member.
    pub(crate) fn gather_bytes(&mut self, comm: CommId, own: &[u8]) -> Result<Vec<Vec<u8>>> {
        let lengths = self.allgather_value(comm, &U64::new(own.len() as u64))?;
        let lengths = lengths.into_iter().map(|length| length.get() as usize);
        let longest = lengths.clone().fold(1, usize::max);
        let all = Allgather::of_blocks(self.route(comm)?, own, longest)?.run(self, comm)?;
        Ok(all.chunks(longest).zip(lengths).map(|(bytes, length)| bytes[..length].into()).collect())
    }

    /// Gives all the bytes that only `root` has.
    pub(crate) fn broadcast_bytes(&mut self, comm: CommId, root: Rank, bytes: Option<&[u8]>) -> Result<Vec<u8>> {
        let mut broadcast = |bytes: Owned| {
            let broadcast = Collective::Broadcast { bytes: bytes.len(), root: Root::Rank(root.0) };
            let operands = Operands { receive: Blocks::One(bytes.buffer()), ..Operands::default() };
            self.collective(comm, &broadcast, operands).map(|()| bytes.to_vec())
        };
        let length = broadcast(Owned::of_bytes(U64::new(bytes.map_or(0, <[u8]>::len) as u64).as_bytes())?)?;
        let length = unpack::<U64>(&length)[0].get() as usize;
        broadcast(bytes.map_or_else(|| Owned::new(length), Owned::of_bytes)?)
    }
}
