//! The nonblocking collectives that find out their counts, and so take several steps.
//!
//! The later steps begin at moments that differ between ranks. So they run on a duplicate of the communicator, which
//! keeps them out of the order of the program's own collectives.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use rankwire_engine::{RequestId, RequestState, Stage};

use crate::data::types::blanks;
use crate::error::refuse;
use crate::request::nonblocking::OnDrop;
use crate::{Comm, Error, Operation, OwnedComm, Receivable, Request, Result, Root, op};

/// Runs the steps of one collective, as a future that the engine's progress polls.
struct Steps {
    comm: OwnedComm,
    /// The request after which the future goes on.
    awaited: Arc<AtomicU64>,
}

impl Steps {
    async fn run<B: 'static>(&self, operation: Operation<B>) -> Result<B> {
        let mut request = self.comm.start(operation)?;
        poll_fn(|_| {
            if self.comm.engine()?.state(request.id)? == RequestState::Pending {
                self.awaited.store(request.id.to_bits(), Ordering::Relaxed);
                return Poll::Pending;
            }
            Poll::Ready(request.finish().map(|(buffers, _)| buffers))
        })
        .await
    }
}

struct InEngine<F>(Pin<Box<F>>);

// SAFETY: this file's futures hold only handles and `Data`, and the engine polls them on threads that may call it.
unsafe impl<F> Send for InEngine<F> {}

impl<F: Future> InEngine<F> {
    fn poll(&mut self) -> Poll<F::Output> {
        self.0.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }
}

impl<'m> Comm<'m> {
    /// A request that runs `body`, and gives back what `finish` makes of its result on the thread that waits.
    fn start_steps<F: Future<Output = Result<V>> + 'static, V: Send + 'static, R>(
        &self,
        body: impl FnOnce(Steps) -> F + 'static,
        finish: impl FnOnce(V) -> Result<R> + Send + 'static,
    ) -> Result<Request<'m, R>> {
        // SAFETY: only the engine goes on with it, and so MPI runs.
        let mut duplicating = unsafe {
            std::mem::transmute::<Request<'m, Self>, Request<'static, OwnedComm>>(self.start_bare_duplicate()?)
        };
        let (first, awaited, result) = (duplicating.id, Arc::new(AtomicU64::new(0)), Arc::new(Mutex::new(None)));
        let (next, outcome) = (Arc::clone(&awaited), Arc::clone(&result));
        let mut future =
            InEngine(Box::pin(async move { body(Steps { comm: duplicating.finish()?.0, awaited }).await }));
        let resume = move || match future.poll() {
            Poll::Pending => Stage::After(RequestId::from_bits(next.load(Ordering::Relaxed))),
            Poll::Ready(value) => {
                *outcome.lock().unwrap_or_else(PoisonError::into_inner) = Some(value);
                Stage::Over(Ok(0))
            }
        };
        let id = self.engine()?.start_procedure(self.id, Stage::After(first), resume);
        Ok(Request::making(self.permit, id, OnDrop::RunsOn, move |_| {
            let value = result.lock().unwrap_or_else(PoisonError::into_inner).take();
            finish(value.ok_or_else(|| Error::other("the collective has ended with no result"))??)
        }))
    }

    /// Refuses at once what a later step would.
    fn check_root(&self, root: Root) -> Result<()> {
        match root {
            Root::Rank(rank) if rank >= self.peers() => refuse!(Root, "there is no rank {rank} to be the root"),
            _ => Ok(()),
        }
    }

    /// The nonblocking form of [`broadcast_vec`](Self::broadcast_vec). It gives back the root's vector.
    pub fn start_broadcast_vec<T: Receivable>(
        &self,
        items: Vec<T>,
        root: impl Into<Root>,
    ) -> Result<Request<'m, Vec<T>>> {
        self.start_broadcast_and(items, root.into(), Ok)
    }

    pub(crate) fn start_broadcast_and<T: Receivable, R>(
        &self,
        items: Vec<T>,
        root: Root,
        finish: impl FnOnce(Vec<T>) -> Result<R> + Send + 'static,
    ) -> Result<Request<'m, R>> {
        self.check_root(root)?;
        let body = async move |steps: Steps| {
            let count = *steps.run(op::broadcast(Box::new(items.len()), root)).await?;
            steps.run(op::broadcast(if count == items.len() { items } else { blanks(count)? }, root)).await
        };
        self.start_steps(body, finish)
    }
}

#[cfg(feature = "serde")]
mod of_bytes {
    use super::{Comm, Request, Result, Steps, blanks, op};
    use crate::Split;
    use crate::collective::blocking::room_for;

    impl<'m> Comm<'m> {
        /// With no root, every rank gathers. One that does not gets no blocks.
        pub(crate) fn start_gather_and<R>(
            &self,
            data: Vec<u8>,
            root: Option<usize>,
            finish: impl FnOnce(Split<Vec<u8>>) -> Result<R> + Send + 'static,
        ) -> Result<Request<'m, R>> {
            root.map_or(Ok(()), |root| self.check_root(root.into()))?;
            let senders = if root.is_none_or(|root| root == self.rank()) { self.size() } else { 0 };
            let body = async move |steps: Steps| {
                let (count, counts) = (Box::new(data.len()), vec![0; senders]);
                let counting = match root {
                    Some(root) => op::gather(count, counts, root),
                    None => op::all_gather(count, counts),
                };
                let all = room_for(steps.run(counting).await?.1)?;
                let gathering = match root {
                    Some(root) => op::gather_varying(data, all, root),
                    None => op::all_gather_varying(data, all),
                };
                Ok(steps.run(gathering).await?.1)
            };
            self.start_steps(body, finish)
        }

        pub(crate) fn start_scatter_and<R>(
            &self,
            blocks: Vec<Vec<u8>>,
            root: usize,
            finish: impl FnOnce(Vec<u8>) -> Result<R> + Send + 'static,
        ) -> Result<Request<'m, R>> {
            self.check_root(root.into())?;
            let body = async move |steps: Steps| {
                let counts = Vec::from_iter(blocks.iter().map(Vec::len));
                let count = *steps.run(op::scatter(counts, Box::new(0usize), root)).await?.1;
                Ok(steps.run(op::scatter_varying(blocks, blanks::<u8>(count)?, root)).await?.1)
            };
            self.start_steps(body, finish)
        }
    }
}
