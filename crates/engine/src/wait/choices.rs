//! The calls whose answer timing decides, while a [`Chooser`](crate::base::chooser::Chooser) has a say in it.
//!
//! A call that polls asks whether there is a tool here, and not in its round of progress. So without one it does no more.

use rankwire_diagnose::Need;
use rankwire_replay::{Call, CallKind};

use super::{Caller, Holder};
use crate::base::chooser::{Question, Wish};
use crate::base::{Awaited, Platform, RequestId, Result, cold};
use crate::request::RequestState;

/// Gives the answers that a call could give now, or only the one that it is asked about.
pub(crate) type Look<'a, H> = &'a dyn Fn(&mut Caller<H>, Option<u32>) -> Result<Vec<u32>>;
/// Says what a call waits for, until it has any answer or the one that is given.
pub(crate) type ExplainAnswer<'a, H> = &'a dyn Fn(&mut Caller<H>, Option<u32>) -> Awaited;

/// The answer of a call that says only whether something has happened.
const YES: u32 = 1;

impl<H: Holder> Caller<H> {
    /// Takes a step, for an engine that has a chooser. The answer is empty if a poll has found nothing.
    pub(crate) fn choose(
        &mut self,
        question: Question<'_>,
        look: Look<'_, H>,
        explain: ExplainAnswer<'_, H>,
    ) -> Result<Vec<u32>> {
        let (step, dictated) = self.with_chooser(|chooser, _| chooser.begin(&question)).unwrap_or_default();
        let mut wait_for = |wanted: Option<u32>| {
            let explain = |it: &mut Self| {
                let mut awaited = explain(it, wanted);
                awaited.is_dictated |= wanted.is_some();
                awaited
            };
            self.wait_until(explain, |it| {
                Some(look(it, wanted)).filter(|found| !found.as_ref().is_ok_and(Vec::is_empty))
            })
        };
        let answer = match dictated {
            Some(nothing) if nothing.is_empty() => {
                if look(self, None).is_ok_and(|ready| !ready.is_empty()) {
                    self.with_chooser(|chooser, _| chooser.withhold());
                }
                nothing
            }
            Some(answer) => answer.iter().try_for_each(|&wanted| wait_for(Some(wanted)).map(drop)).map(|()| answer)?,
            None => {
                let ready = if question.call.kind.polls() { look(self, None) } else { wait_for(None) }?;
                self.steer(&question, ready, look)?
            }
        };
        self.with_chooser(|chooser, _| chooser.end(step, question.call, &answer));
        Ok(answer)
    }

    /// Makes an answer of those that are `ready`. Even a poll waits for its wish, since it must not fail once it could
    /// have succeeded.
    fn steer(&mut self, question: &Question<'_>, mut ready: Vec<u32>, look: Look<'_, H>) -> Result<Vec<u32>> {
        if ready.is_empty() || question.call.kind.takes_several() {
            return Ok(ready);
        }
        let Some((turn, wish)) = self.with_chooser(|chooser, _| chooser.take_turn(question)).flatten() else {
            return Ok(vec![ready[0]]);
        };
        if let Some(Wish { answer, until }) = wish {
            let has_come = |it: &mut Self| answer.is_some() && look(it, answer).is_ok_and(|found| !found.is_empty());
            self.await_exploration(|it| has_come(it) || H::Platform::now() >= until);
            ready = [look(self, None)?, look(self, answer).unwrap_or_default()].concat();
        }
        // Meanwhile another thread may have taken a message, or its sender have cancelled it.
        Ok(Vec::from_iter(
            self.with_chooser(|it, _| (!ready.is_empty()).then(|| it.pick(question, turn, &ready))).flatten(),
        ))
    }

    /// A wait that ends by itself.
    pub(crate) fn await_exploration(&mut self, is_over: impl Fn(&mut Self) -> bool) {
        let explain = |_: &mut Self| Awaited::new(Need::Nothing, "another match, for --explore".into());
        self.wait_until(explain, |it| is_over(it).then_some(()));
    }

    /// Makes progress once, and says whether something `has_happened`.
    #[inline(always)]
    pub(crate) fn poll_whether(
        &mut self,
        call: Call,
        has_happened: impl Fn(&mut Self) -> Result<bool>,
        explain: impl Fn(&mut Self) -> Awaited,
    ) -> Result<bool> {
        if !self.is_observed() {
            self.poll_unobserved();
            return has_happened(self);
        }
        cold(move || {
            self.poll();
            // A call that is refused takes no step.
            let now = has_happened(self)?;
            if self.has_chooser() { self.choose_whether(call, &has_happened, &explain) } else { Ok(now) }
        })
    }

    fn choose_whether(
        &mut self,
        call: Call,
        has_happened: &dyn Fn(&mut Self) -> Result<bool>,
        explain: &dyn Fn(&mut Self) -> Awaited,
    ) -> Result<bool> {
        let question = Question { call, is_possible: &|answer| answer == YES, pattern: None };
        let look = |it: &mut Self, _| Ok(Vec::from_iter(has_happened(it)?.then_some(YES)));
        Ok(!self.choose(question, &look, &|it, _| explain(it))?.is_empty())
    }

    /// Makes progress once, for a call of this `kind` on a list of requests, which may have gaps. If a tool chooses the
    /// answer, this gives the indices to report as complete; for [`CallKind::Test`], something or nothing.
    #[inline(always)]
    pub fn poll_and_choose(
        &mut self,
        kind: CallKind,
        requests: impl Iterator<Item = Option<RequestId>>,
    ) -> Option<Vec<u32>> {
        if !self.is_observed() {
            self.poll_unobserved();
            return None;
        }
        cold(move || {
            self.poll();
            self.choose_requests(kind, requests)
        })
    }

    /// The same with no progress unless it waits.
    #[inline(always)]
    pub fn choose_requests(
        &mut self,
        kind: CallKind,
        requests: impl Iterator<Item = Option<RequestId>>,
    ) -> Option<Vec<u32>> {
        self.is_observed()
            .then(|| cold(move || self.has_chooser().then(|| self.choose_in_list(kind, requests.collect()))?))?
    }

    /// Timing has no part in the answer if a request is stale, or none is active.
    fn choose_in_list(&mut self, kind: CallKind, mut list: Vec<Option<RequestId>>) -> Option<Vec<u32>> {
        for (index, place) in list.iter_mut().enumerate() {
            self.poll_along_list(index);
            let state = place.map(|request| self.state(request)).transpose().ok()?;
            place.take_if(|_| state == Some(RequestState::Inactive));
        }
        let active = Vec::from_iter((0..).zip(&list).filter_map(|(index, &request)| Some((index, request?))));
        if active.is_empty() {
            return None;
        }
        let call = Call { kind, argument: Some(list.len() as u32) };
        let asked = |only: Option<u32>| match only {
            Some(index) => active.binary_search_by_key(&index, |it| it.0).map_or(&[][..], |at| &active[at..=at]),
            None => &active[..],
        };
        if kind == CallKind::Test {
            let are_over = |it: &mut Self| Ok(active.iter().all(|one| !it.is_pending(one.1)));
            let explain = |it: &mut Self| Awaited::all(active.iter().map(|one| it.explain(one.1)));
            return self.choose_whether(call, &are_over, &explain).ok().map(|yes| Vec::from_iter(yes.then_some(YES)));
        }
        let look =
            |it: &mut Self, only| Ok(asked(only).iter().filter(|one| !it.is_pending(one.1)).map(|one| one.0).collect());
        let explain = |it: &mut Self, only| Awaited::any(asked(only).iter().map(|one| it.explain(one.1)));
        let is_possible = |index| !asked(Some(index)).is_empty();
        self.choose(Question { call, is_possible: &is_possible, pattern: None }, &look, &explain).ok()
    }
}
