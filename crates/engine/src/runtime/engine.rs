//! The struct that holds the parts.

use std::marker::PhantomData;

use rankwire_diagnose::Stall;
use rankwire_protocol::Limits;

use crate::base::{Awaited, Platform};
use crate::collective::Collectives;
use crate::p2p::SendBuffers;
use crate::peers::Placement;
use crate::request::{Core, Link};
use crate::rma::Windows;
use crate::tools::deadlock;
use crate::wait::{Caller, Holder, Holds, Waiting};

/// All of one rank's MPI state.
pub struct Engine<T> {
    pub(super) core: Core<T>,
    pub(super) waiting: Waiting,
    send_buffers: SendBuffers,
    collectives: Collectives,
    /// After the core, so that their memory outlives the transport that it is exposed to.
    windows: Windows,
}

impl<T: Link> Engine<T> {
    pub(super) fn new<P: Platform>(link: T, placement: Placement, limits: Limits) -> Self {
        Self {
            core: Core::new(link, placement, limits),
            waiting: Waiting::new(P::now()),
            send_buffers: SendBuffers::default(),
            collectives: Collectives::default(),
            windows: Windows::default(),
        }
    }
}

/// A holder of a whole engine, and so of each part.
pub trait HoldsEngine: Holder {
    /// The engine.
    fn engine(&mut self) -> &mut Engine<Self::Link>;
}

macro_rules! parts {
    ($($field:ident: $part:ty),*) => {$(
        impl<H: HoldsEngine> Holds<$part> for H {
            #[inline(always)]
            fn part(&mut self) -> (&mut $part, &mut Core<H::Link>) {
                let engine = self.engine();
                (&mut engine.$field, &mut engine.core)
            }
        }
    )*};
}

parts!(send_buffers: SendBuffers, collectives: Collectives, windows: Windows);

/// Holds an engine that no launcher and no other thread knows, so that a simulator can run many in one process.
pub struct Standalone<T, P>(Box<Engine<T>>, PhantomData<P>);

impl<T: Link, P: Platform + 'static> Holder for Standalone<T, P> {
    type Link = T;
    type Platform = P;

    fn core(&self) -> &Core<T> {
        &self.0.core
    }

    fn core_and_waiting(&mut self) -> (&mut Core<T>, &mut Waiting) {
        (&mut self.0.core, &mut self.0.waiting)
    }
}

impl<T: Link, P: Platform + 'static> HoldsEngine for Standalone<T, P> {
    fn engine(&mut self) -> &mut Engine<T> {
        &mut self.0
    }
}

impl<T: Link, P: Platform + 'static> Caller<Standalone<T, P>> {
    /// The engine of one rank. `link` knows the job's ranks as the peers of the same numbers.
    pub fn new(link: T, placement: Placement, limits: Limits) -> Self {
        Self(Standalone(Box::new(Engine::new::<P>(link, placement, limits)), PhantomData))
    }

    /// What a rank would tell the monitor if each of its threads were in one of these waits.
    pub fn stall(&mut self, waits: &[&Awaited]) -> Stall {
        deadlock::stall(self, waits)
    }
}
