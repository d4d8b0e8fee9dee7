//! An all-to-all in which each rank knows only whom it sends to.
//!
//! A rank sends synchronously, and enters a barrier once all its messages have been matched. It receives until the
//! barrier is over, since then everyone's have. This is the NBX of Hoefler, Siebert and Lumsdaine.

use rankwire_engine::{Access, Awaited, Party, RequestState};

use crate::{Comm, Input, Message, Receivable, Request, Result, op};

impl Comm<'_> {
    /// Sends each of `messages` to its rank, and returns those that were sent to this one, each with its sender, in
    /// the order of the senders. All ranks call it. Messages may be of any length, and several may go to one rank.
    ///
    /// Besides its messages it costs a duplicate and a barrier.
    ///
    /// ```
    /// rankwire::run(|world| {
    ///     let received = world.sparse_all_to_all([(0, vec![world.rank(); 2])])?;
    ///     assert_eq!(received.len(), if world.rank() == 0 { world.size() } else { 0 });
    ///     Ok(())
    /// });
    /// ```
    pub fn sparse_all_to_all<T: Receivable>(
        &self,
        messages: impl IntoIterator<Item = (usize, impl Input<Item = T>)>,
    ) -> Result<Vec<(usize, Vec<T>)>> {
        // No other message can be taken for one of these, not even one of the next call.
        let (comm, mut received) = (self.start_bare_duplicate()?.wait()?.0, Vec::new());
        comm.scope(|scope| {
            let sends = messages.into_iter().map(|(to, data)| scope.start(op::send_synchronous(data, to, 0)));
            sends.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(|send| comm.receive_during(send, &mut received))
        })?;
        comm.receive_during(comm.start(op::barrier())?, &mut received)?;
        received.sort_by_key(|&(sender, _)| sender);
        received.into_iter().map(|(sender, items)| Ok((sender, items?))).collect()
    }

    /// A message that is bad does not keep this rank from its part, which the others wait for.
    fn receive_during<B, T: Receivable>(
        &self,
        request: Request<'_, B>,
        received: &mut Vec<(usize, Result<Vec<T>>)>,
    ) -> Result<()> {
        let explain =
            |it: &mut Access| Awaited::any([it.explain(request.id), it.explain_probe(self.id, Party::Any, None)]);
        let next = |engine: &mut Access| match engine.claim(self.id, Party::Any, None) {
            Ok(None) if engine.state(request.id) == Ok(RequestState::Pending) => None,
            found => Some(found),
        };
        loop {
            let found = self.engine()?.wait_until(explain, next)?;
            let Some(message) = found.map(Message::new) else { return request.wait().map(drop) };
            let sender = message.status().source().expect("a message has a sender");
            received.push((sender, self.receive_claimed_vec(message).map(|(items, _)| items)));
        }
    }
}
