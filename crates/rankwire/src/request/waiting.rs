//! Waiting for several requests at once.

use rankwire_engine::{Access, Awaited, CallKind, RequestId, RequestState};

use crate::{Request, Result, Status};

/// Waits for all, and gives back their buffers and statuses in order. The first error comes only once all have ended.
///
/// It takes a list of requests of one type, and gives a `Vec`. Or it takes a tuple, each of whose members is a request
/// or a `Vec` or array of them, and gives a tuple.
///
/// ```
/// use rankwire::op;
///
/// rankwire::run(|world| {
///     let sends = vec![world.start(op::send("hi", world.rank(), 0))?];
///     let receive = world.start(op::receive(vec![0u8; 2], world.rank(), 0))?;
///     let (_sent, (bytes, _status)) = rankwire::wait_all((sends, receive))?;
///     assert_eq!(bytes, b"hi");
///     Ok(())
/// });
/// ```
pub fn wait_all<'a, B: Kind + ?Sized>(requests: impl Requests<'a, B>) -> Result<B::Output> {
    requests.wait_all()
}

/// Tells the two forms of [`wait_all`] apart, and what each gives. For a list it is the type of the buffers. For a
/// tuple it is a slice, since buffers are never that.
pub trait Kind {
    /// What [`wait_all`] gives.
    type Output;
}

impl<B> Kind for B {
    type Output = Vec<(B, Status)>;
}

impl<T> Kind for [T] {
    type Output = T;
}

/// What [`wait_all`] takes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a list of requests nor a tuple of them",
    note = "pass requests by value: in a `Vec`, array or iterator if they have one type, and otherwise in a tuple"
)]
pub trait Requests<'a, B: Kind + ?Sized> {
    #[doc(hidden)]
    fn wait_all(self) -> Result<B::Output>;
}

impl<'a, B, I: IntoIterator<Item = Request<'a, B>>> Requests<'a, B> for I {
    fn wait_all(self) -> Result<Vec<(B, Status)>> {
        // A lazy iterator must start every operation before the first is waited for.
        Vec::from_iter(self).wait_beside(&[])
    }
}

/// A member of a tuple of requests.
pub trait Member {
    /// What waiting for it gives.
    type Output;

    #[doc(hidden)]
    fn ids(&self) -> Vec<RequestId>;

    #[doc(hidden)]
    fn wait_beside(self, others: &[RequestId]) -> Result<Self::Output>;
}

impl<B> Member for Request<'_, B> {
    type Output = (B, Status);

    fn ids(&self) -> Vec<RequestId> {
        vec![self.id]
    }

    fn wait_beside(self, others: &[RequestId]) -> Result<Self::Output> {
        self.wait_among(others.iter().copied())
    }
}

impl<B> Member for Vec<Request<'_, B>> {
    type Output = Vec<(B, Status)>;

    fn ids(&self) -> Vec<RequestId> {
        self.iter().map(|request| request.id).collect()
    }

    fn wait_beside(self, others: &[RequestId]) -> Result<Self::Output> {
        let mut started = self.into_iter();
        let mut ended = Vec::with_capacity(started.len());
        while let Some(request) = started.next() {
            ended.push(request.wait_among(started.as_slice().iter().map(|it| it.id).chain(others.iter().copied())));
        }
        ended.into_iter().collect()
    }
}

impl<B, const N: usize> Member for [Request<'_, B>; N] {
    type Output = Vec<(B, Status)>;

    fn ids(&self) -> Vec<RequestId> {
        self.iter().map(|request| request.id).collect()
    }

    fn wait_beside(self, others: &[RequestId]) -> Result<Self::Output> {
        Vec::from(self).wait_beside(others)
    }
}

macro_rules! tuples {
    ($(($($index:tt $member:ident),*))*) => {$(
        impl<$($member: Member),*> Requests<'_, [($($member::Output,)*)]> for ($($member,)*) {
            fn wait_all(self) -> Result<($($member::Output,)*)> {
                let ids = [$(self.$index.ids()),*];
                let ended = ($(self.$index.wait_beside(&ids[$index + 1..].concat()),)*);
                Ok(($(ended.$index?,)*))
            }
        }
    )*};
}

tuples!((0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D) (0 A, 1 B, 2 C, 3 D, 4 E) (0 A, 1 B, 2 C, 3 D, 4 E, 5 F));

/// Waits until a request is complete, and returns its index, or `None` if there are no requests. Take it out and
/// [wait](Request::wait) for it to get its buffers.
pub fn wait_any<B>(requests: &[Request<'_, B>]) -> Result<Option<usize>> {
    let Some(first) = requests.first() else { return Ok(None) };
    let explain = |engine: &mut Access| Awaited::any(requests.iter().map(|request| engine.explain(request.id)));
    let mut engine = first.permit.engine()?;
    Ok(match engine.choose_requests(CallKind::Waitany, listed(requests)) {
        Some(chosen) => indices(chosen).next(),
        None => Some(engine.wait_for_any(explain, |engine| any_complete(engine, requests))),
    })
}

/// Like [`wait_any`], but returns the indices of all that are complete, in rising order.
pub fn wait_some<B>(requests: &[Request<'_, B>]) -> Result<Vec<usize>> {
    wait_any(requests)?;
    test_some(requests)
}

/// Makes progress, and says whether [`wait_all`] would return at once.
pub fn test_all<B>(requests: &[Request<'_, B>]) -> Result<bool> {
    let look = |engine: &mut Access| complete(engine, requests).count() < requests.len();
    Ok(!after_poll(CallKind::Test, requests, |chosen| chosen.is_empty(), look)?)
}

/// Like [`wait_any`], but does not wait.
pub fn test_any<B>(requests: &[Request<'_, B>]) -> Result<Option<usize>> {
    after_poll(CallKind::Testany, requests, |chosen| indices(chosen).next(), |engine| any_complete(engine, requests))
}

/// Like [`wait_some`], but does not wait.
pub fn test_some<B>(requests: &[Request<'_, B>]) -> Result<Vec<usize>> {
    let look = |engine: &mut Access| complete(engine, requests).collect();
    after_poll(CallKind::Testsome, requests, |chosen| indices(chosen).collect(), look)
}

/// The answer is made of what a tool has chosen, or else by a `look` at the requests.
fn after_poll<B, R: Default>(
    kind: CallKind,
    requests: &[Request<'_, B>],
    of_choice: impl FnOnce(Vec<u32>) -> R,
    look: impl FnOnce(&mut Access) -> R,
) -> Result<R> {
    let Some(first) = requests.first() else { return Ok(R::default()) };
    let mut engine = first.permit.engine()?;
    Ok(engine.poll_and_choose(kind, listed(requests)).map_or_else(|| look(&mut engine), of_choice))
}

fn listed<B>(requests: &[Request<'_, B>]) -> impl Iterator<Item = Option<RequestId>> {
    requests.iter().map(|request| Some(request.id))
}

fn indices(chosen: Vec<u32>) -> impl Iterator<Item = usize> {
    chosen.into_iter().map(|index| index as usize)
}

fn any_complete<B>(engine: &mut Access, requests: &[Request<'_, B>]) -> Option<usize> {
    engine.search_list(requests.len(), |engine, index| {
        (engine.state(requests[index].id) != Ok(RequestState::Pending)).then_some(index)
    })
}

fn complete<B>(engine: &mut Access, requests: &[Request<'_, B>]) -> impl Iterator<Item = usize> {
    (0..requests.len()).filter(|&index| {
        engine.poll_along_list(index);
        engine.state(requests[index].id) != Ok(RequestState::Pending)
    })
}
