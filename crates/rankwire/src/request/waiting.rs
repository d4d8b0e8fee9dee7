//! Waiting for several requests at once.

use rankwire_engine::{Access, Awaited, CallKind, RequestId, RequestState};

use crate::{Request, Result, Status};

/// Waits for all, and gives back their buffers in order. The first error comes only once all have ended.
pub fn wait_all<'a, B>(requests: impl IntoIterator<Item = Request<'a, B>>) -> Result<Vec<(B, Status)>> {
    // A lazy iterator must start every operation before the first is waited for.
    let mut started = Vec::from_iter(requests).into_iter();
    let mut ended = Vec::with_capacity(started.len());
    while let Some(request) = started.next() {
        ended.push(request.wait_among(started.as_slice()));
    }
    ended.into_iter().collect()
}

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
