//! The wait and test families, and `MPI_Request_get_status` with its relatives, which leave a request as it is.

use super::statuses::Statuses;
use super::{generalized, id, is_generalized, report};
use crate::abi::*;
use crate::failure::{Failure, Result};
use crate::handles::engine;
use rankwire_engine::{Access, Awaited, CallKind, RequestId, RequestState, Status};

/// A request as a call gets it: in a cell if the call uses it up, by value if it only looks.
pub(crate) trait Given {
    fn handle(&self) -> RequestHandle;
    /// Reports on a request that is not pending.
    fn conclude(&self, status: Option<&CStatus>) -> Result;
}

impl Given for Cell<RequestHandle> {
    fn handle(&self) -> RequestHandle {
        self.get()
    }

    fn conclude(&self, status: Option<&CStatus>) -> Result {
        wait(self, status)
    }
}

impl Given for RequestHandle {
    fn handle(&self) -> RequestHandle {
        *self
    }

    fn conclude(&self, status: Option<&CStatus>) -> Result {
        if is_generalized(*self) {
            return generalized::query(*self, status);
        }
        let mut engine = engine()?;
        if state(&engine, *self)? == RequestState::Inactive {
            set_empty(status);
            return Ok(());
        }
        report(engine.peek(id(*self))?, status)
    }
}

#[inline(always)]
fn state(engine: &Access, request: RequestHandle) -> Result<RequestState> {
    Ok(if request == REQUEST_NULL { RequestState::Inactive } else { engine.state(id(request))? })
}

#[inline(always)]
fn set_empty(status: Option<&CStatus>) {
    if let Some(status) = status {
        status.set_empty();
    }
}

#[inline(always)]
fn ids(requests: &[impl Given]) -> impl Iterator<Item = RequestId> {
    requests.iter().map(|request| id(request.handle()))
}

/// For a tool that chooses among them.
#[inline(always)]
fn listed(requests: &[impl Given]) -> impl Iterator<Item = Option<RequestId>> {
    requests.iter().map(|request| (request.handle() != REQUEST_NULL).then(|| id(request.handle())))
}

/// Waits for a request that is not generalized, in a call that waits for `all` these.
#[inline(never)]
fn await_any_kind(
    engine: &mut Access,
    request: &Cell<RequestHandle>,
    all: &[Cell<RequestHandle>],
    status: Option<&CStatus>,
) -> Result {
    if state(engine, request.get())? == RequestState::Inactive {
        set_empty(status);
        return Ok(());
    }
    engine.settle_among(id(request.get()), ids(all))?;
    let completion = engine.finish(id(request.get()))?;
    if !completion.persistent {
        request.set(REQUEST_NULL);
    }
    report(completion, status)
}

#[inline(always)]
pub(crate) fn wait(request: &Cell<RequestHandle>, status: Option<&CStatus>) -> Result {
    if is_generalized(request.get()) {
        return generalized::await_and_free(request, status);
    }
    let mut engine = engine()?;
    let Some(succeeded) = engine.wait_if_plain(id(request.get())) else {
        return await_any_kind(&mut engine, request, &[], status);
    };
    conclude_plain(request, succeeded, status);
    Ok(())
}

#[inline(always)]
fn conclude_plain(request: &Cell<RequestHandle>, (succeeded, is_persistent): (Status, bool), status: Option<&CStatus>) {
    if !is_persistent {
        request.set(REQUEST_NULL);
    }
    status.inspect(|status| status.set(&succeeded));
}

/// Refuses a list with a stale handle before any request is awaited, since the one it was meant for may be what the
/// others wait for.
#[inline(always)]
fn check_live(engine: &Access, requests: &[impl Given]) -> Result {
    requests.iter().position(|request| is_stale(engine, request)).map_or(Ok(()), |index| Err(stale(index)))
}

#[inline(always)]
fn is_stale(engine: &Access, request: &impl Given) -> bool {
    request.handle() != REQUEST_NULL && !engine.is_live(id(request.handle()))
}

#[cold]
#[inline(never)]
fn stale(index: usize) -> Failure {
    Failure::new(ERR_REQUEST, format_args!("request {index} has been completed or freed already, or never was one"))
}

/// Every request completes even if one fails, so no status ever says `MPI_ERR_PENDING`.
#[inline]
pub(crate) fn waitall(requests: &[Cell<RequestHandle>], statuses: Option<&[CStatus]>) -> Result {
    let (mut statuses, mut access) = (Statuses::new(statuses), engine()?);
    check_live(&access, requests)?;
    // The last tends to complete last, so waiting for it first takes the messages in batches. Errors come below.
    if let Some(last) = requests.iter().map(Cell::get).rfind(|&last| last != REQUEST_NULL && !is_generalized(last)) {
        let _ = access.settle_among(id(last), ids(requests));
    }
    for (index, request) in requests.iter().enumerate() {
        let status = statuses.vacant();
        let plain = access.finish_if_plain(id(request.get()));
        if let Some(succeeded) = plain.or_else(|| access.wait_if_plain(id(request.get()))) {
            conclude_plain(request, succeeded, status);
            statuses.record(index, Ok(()));
        } else if is_generalized(request.get()) {
            drop(access);
            statuses.record(index, generalized::await_and_free(request, status));
            access = engine()?;
        } else {
            statuses.record(index, await_any_kind(&mut access, request, requests, status));
        }
    }
    statuses.verdict()
}

/// How far a list of requests is.
enum Survey {
    AllInactive,
    NoneComplete,
    Complete(usize),
}

fn survey(engine: &mut Access, requests: &[impl Given]) -> Result<Survey> {
    let mut otherwise = Survey::AllInactive;
    let found = engine.search_list(requests.len(), |engine, index| {
        let request = Some(requests[index].handle()).filter(|&request| request != REQUEST_NULL)?;
        match engine.state(id(request)) {
            Ok(RequestState::Complete) => return Some(Ok(Survey::Complete(index))),
            Ok(RequestState::Pending) => otherwise = Survey::NoneComplete,
            Ok(RequestState::Inactive) => {}
            Err(error) => return Some(Err(error.into())),
        }
        None
    });
    found.unwrap_or(Ok(otherwise))
}

impl Survey {
    fn of_choice(indices: &[u32]) -> Self {
        indices.first().map_or(Self::NoneComplete, |&index| Self::Complete(index as usize))
    }
}

fn survey_until_settled(engine: &mut Access, requests: &[impl Given]) -> Result<Survey> {
    let explain = |engine: &mut Access| {
        let active = ids(requests).filter(|&id| engine.state(id).is_ok_and(|state| state != RequestState::Inactive));
        Awaited::any(active.collect::<Vec<_>>().into_iter().map(|id| engine.explain(id)))
    };
    engine.wait_for_any(explain, |engine| {
        Some(survey(engine, requests)).filter(|found| !matches!(found, Ok(Survey::NoneComplete)))
    })
}

fn conclude_any(found: Survey, requests: &[impl Given], index: &Cell<c_int>, status: Option<&CStatus>) -> Result {
    index.set(UNDEFINED);
    match found {
        Survey::AllInactive => set_empty(status),
        Survey::NoneComplete => {}
        Survey::Complete(found) => {
            index.set(found as c_int);
            requests[found].conclude(status)?;
        }
    }
    Ok(())
}

/// Reports on the requests that a tool has `chosen`, or else on all that are complete.
#[inline(always)]
fn conclude_some(
    (found, chosen): (Survey, Option<&[u32]>),
    requests: &[impl Given],
    count: &Cell<c_int>,
    indices: &[Cell<c_int>],
    statuses: Option<&[CStatus]>,
) -> Result {
    count.set(if let Survey::AllInactive = found { UNDEFINED } else { 0 });
    let Survey::Complete(_) = found else { return Ok(()) };
    let (mut statuses, mut concluded, mut access) = (Statuses::new(statuses), 0, engine()?);
    for (index, request) in requests.iter().enumerate() {
        access.poll_along_list(index);
        let is_chosen = chosen.is_none_or(|chosen| chosen.binary_search(&(index as u32)).is_ok());
        if is_chosen && state(&access, request.handle())? == RequestState::Complete {
            drop(access);
            statuses.record(index, request.conclude(statuses.vacant()));
            indices[concluded].set(index as c_int);
            concluded += 1;
            count.set(concluded as c_int);
            access = engine()?;
        }
    }
    statuses.verdict()
}

/// A wait or a test for some requests. Progress comes first, or one that is always complete would starve the others.
#[inline(always)]
fn take_some<G: Given>(
    (kind, survey): (CallKind, impl FnOnce(&mut Access, &[G]) -> Result<Survey>),
    requests: &[G],
    count: &Cell<c_int>,
    indices: &[Cell<c_int>],
    statuses: Option<&[CStatus]>,
) -> Result {
    let mut engine = engine()?;
    if let Some(chosen) = engine.poll_and_choose(kind, listed(requests)) {
        drop(engine);
        return conclude_some((Survey::of_choice(&chosen), Some(&chosen)), requests, count, indices, statuses);
    }
    let found = survey(&mut engine, requests)?;
    drop(engine);
    conclude_some((found, None), requests, count, indices, statuses)
}

/// Makes progress, and then says, in `flag` too, whether no request is pending.
#[inline]
fn are_settled(requests: &[impl Given], flag: &Cell<c_int>) -> Result<bool> {
    let mut engine = engine()?;
    if let Some(chosen) = engine.poll_and_choose(CallKind::Test, listed(requests)) {
        flag.set((!chosen.is_empty()).into());
        return Ok(!chosen.is_empty());
    }
    flag.set(0);
    for request in requests {
        if state(&engine, request.handle())? == RequestState::Pending {
            return Ok(false);
        }
    }
    flag.set(1);
    Ok(true)
}

#[inline]
fn try_one(request: &impl Given, flag: &Cell<c_int>, status: Option<&CStatus>) -> Result {
    if are_settled(std::slice::from_ref(request), flag)? { request.conclude(status) } else { Ok(()) }
}

pub(crate) fn testany(
    requests: &[impl Given],
    index: &Cell<c_int>,
    flag: &Cell<c_int>,
    status: Option<&CStatus>,
) -> Result {
    let mut engine = engine()?;
    let found = match engine.poll_and_choose(CallKind::Testany, listed(requests)) {
        Some(chosen) => Survey::of_choice(&chosen),
        None => survey(&mut engine, requests)?,
    };
    drop(engine);
    flag.set((!matches!(found, Survey::NoneComplete)).into());
    conclude_any(found, requests, index, status)
}

pub(crate) fn testall(requests: &[impl Given], flag: &Cell<c_int>, statuses: Option<&[CStatus]>) -> Result {
    let mut statuses = Statuses::new(statuses);
    let mut access = engine()?;
    for (index, request) in requests.iter().enumerate() {
        access.poll_along_list(index);
        if is_stale(&access, request) {
            return Err(stale(index));
        }
    }
    drop(access);
    if are_settled(requests, flag)? {
        for (index, request) in requests.iter().enumerate() {
            statuses.record(index, request.conclude(statuses.vacant()));
        }
    }
    statuses.verdict()
}

pub(crate) fn waitany(requests: &[Cell<RequestHandle>], index: &Cell<c_int>, status: Option<&CStatus>) -> Result {
    let mut engine = engine()?;
    let found = match engine.choose_requests(CallKind::Waitany, listed(requests)) {
        Some(chosen) => Survey::of_choice(&chosen),
        None => survey_until_settled(&mut engine, requests)?,
    };
    if let Survey::Complete(found) = found
        && let Some(succeeded) = engine.finish_if_plain(id(requests[found].get()))
    {
        index.set(found as c_int);
        conclude_plain(&requests[found], succeeded, status);
        return Ok(());
    }
    drop(engine);
    conclude_any(found, requests, index, status)
}

pub(crate) fn waitsome(
    requests: &[Cell<RequestHandle>],
    count: &Cell<c_int>,
    indices: &[Cell<c_int>],
    statuses: Option<&[CStatus]>,
) -> Result {
    take_some((CallKind::Waitsome, survey_until_settled), requests, count, indices, statuses)
}

#[inline]
pub(crate) fn test(request: &Cell<RequestHandle>, flag: &Cell<c_int>, status: Option<&CStatus>) -> Result {
    try_one(request, flag, status)
}

pub(crate) fn testsome(
    requests: &[impl Given],
    count: &Cell<c_int>,
    indices: &[Cell<c_int>],
    statuses: Option<&[CStatus]>,
) -> Result {
    take_some((CallKind::Testsome, survey), requests, count, indices, statuses)
}

pub(crate) fn request_get_status(request: RequestHandle, flag: &Cell<c_int>, status: Option<&CStatus>) -> Result {
    try_one(&request, flag, status)
}
