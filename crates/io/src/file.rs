//! An open file, and the calls on it that move no data.

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use rankwire_datatype::Datatype;
use rankwire_engine::{CommId, RequestId, Result};

use crate::atomicity::Exclusion;
use crate::driving::{block_on, engine, finish, lock, own_request};
use crate::error::refuse;
use crate::opening::Temporary;
use crate::shared_pointer::SharedPointer;
use crate::storage::Storage;
use crate::team::{Team, Topic};
use crate::tiling::within_limit;
use crate::view::Layout;
use crate::{Hints, Mode, View};

/// A file that the ranks of a communicator have open. Places in it are counted in the etypes of the caller's view.
pub struct File(pub(crate) Arc<Open>);

/// What the operations under way share with their file.
pub(crate) struct Open {
    pub team: Team,
    pub mode: Mode,
    pub storage: Storage,
    pub pointer: SharedPointer,
    /// Chosen when atomic mode is first turned on.
    pub exclusion: OnceLock<Exclusion>,
    pub temporary: Mutex<Temporary>,
    /// Never held during a wait or a user's callback.
    pub state: Mutex<State>,
}

pub(crate) struct State {
    pub layout: Arc<Layout>,
    pub displacement: u64,
    /// The individual pointer.
    pub place: u64,
    pub is_atomic: bool,
    pub hints: Hints,
    /// Completes when the nonblocking collective call that was started last has ended.
    pub last_turn: Option<RequestId>,
    /// How many nonblocking independent calls are under way.
    pub independent_calls: usize,
    /// Closing waits for this, which the last of them completes.
    pub last_independent_call: Option<RequestId>,
}

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The pointer.
    Current,
    /// The end of the file.
    End,
}

impl Open {
    pub fn layout(&self) -> Arc<Layout> {
        Arc::clone(&lock(&self.state).layout)
    }

    pub fn require_writable(&self) -> Result<()> {
        if self.mode.contains(Mode::READ_ONLY) {
            refuse!(ReadOnly, "{:?} was opened only for reading", self.storage.path);
        }
        Ok(())
    }

    pub fn require_random_access(&self) -> Result<()> {
        if self.mode.contains(Mode::SEQUENTIAL) {
            refuse!(UnsupportedOperation, "{:?} was opened for sequential access only", self.storage.path);
        }
        Ok(())
    }

    fn sought(&self, current: u64, offset: i64, whence: Whence) -> Result<u64> {
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.layout().end(self.storage.size()?),
        };
        match u128::from(origin).checked_add_signed(offset.into()) {
            Some(place) => within_limit(place),
            None => refuse!(Arg, "a seek of {offset} from {origin} leads before the start of the view"),
        }
    }

    /// Waits for the independent calls that are under way, which may be waiting for rank 0.
    pub async fn finish_independent_calls(&self) -> Result<()> {
        let last = own_request(|engine| Ok(engine.start_generalized()))?;
        let is_idle = {
            let mut state = lock(&self.state);
            state.last_independent_call = (state.independent_calls > 0).then_some(last);
            state.independent_calls == 0
        };
        if is_idle {
            engine()?.complete_generalized(last)?;
        }
        finish(last).await.map(drop)
    }

    /// Has rank 0 do `work`, and gives all ranks the outcome.
    pub async fn lead(&self, topic: Topic, work: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let outcome = if self.team.is_leader() { work() } else { Ok(0) };
        Ok(self.team.gather(topic, outcome).await?[0])
    }
}

impl File {
    /// Makes a collective operation wait for those before it, so that all ranks make their exchanges in one order.
    pub(crate) fn in_turn<T, F: Future<Output = Result<T>>>(
        &self,
        operation: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let earlier = lock(&self.0.state).last_turn.take();
        async move {
            if let Some(earlier) = earlier {
                finish(earlier).await?;
            }
            operation.await
        }
    }

    /// Like [`File::in_turn`], for an operation that later ones may have to wait for.
    pub(crate) fn ahead_of_others<T, F: Future<Output = Result<T>>>(
        &self,
        operation: F,
    ) -> Result<impl Future<Output = Result<T>> + use<T, F>> {
        let (turn, operation) = (own_request(|engine| Ok(engine.start_generalized()))?, self.in_turn(operation));
        lock(&self.0.state).last_turn = Some(turn);
        Ok(async move {
            let outcome = operation.await;
            engine()?.complete_generalized(turn).and(outcome)
        })
    }

    /// Makes closing wait for an independent operation.
    pub(crate) fn ahead_of_closing<T, F: Future<Output = Result<T>>>(
        &self,
        operation: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let open = Arc::clone(&self.0);
        lock(&open.state).independent_calls += 1;
        async move {
            let outcome = operation.await;
            let awaited = {
                let mut state = lock(&open.state);
                state.independent_calls -= 1;
                state.last_independent_call.filter(|_| state.independent_calls == 0)
            };
            awaited.map_or(Ok(()), |last| engine()?.complete_generalized(last)).and(outcome)
        }
    }

    /// The file's own communicator, which is that of its requests. It must carry nothing else.
    pub fn comm(&self) -> CommId {
        self.0.team.comm
    }

    /// The mode that it was opened in.
    pub fn mode(&self) -> Mode {
        self.0.mode
    }

    /// Its name.
    pub fn path(&self) -> &Path {
        &self.0.storage.path
    }

    /// The hints in force.
    pub fn hints(&self) -> Hints {
        lock(&self.0.state).hints.clone()
    }

    /// Changes those hints that can change after opening.
    pub fn update_hints<'a>(&self, value_of: impl Fn(&str) -> Option<&'a str>) {
        let mut new = self.hints();
        new.update(value_of);
        let hints = &mut lock(&self.0.state).hints;
        (hints.window_bytes, hints.two_phase) = (new.window_bytes, new.two_phase);
        hints.aggregators = new.aggregators.min(self.0.team.size as u64);
    }

    /// Its size in bytes.
    pub fn size(&self) -> Result<u64> {
        self.0.storage.size()
    }

    /// Collective: cuts or extends the file to `size` bytes.
    pub fn set_size(&self, size: Result<u64>) -> Result<()> {
        self.change_size(Topic::Resize, size, Storage::resize)
    }

    /// Collective: reserves space for the first `size` bytes, and extends the file to that if it is shorter.
    pub fn preallocate(&self, size: Result<u64>) -> Result<()> {
        self.change_size(Topic::Preallocate, size, Storage::preallocate)
    }

    fn change_size(&self, topic: Topic, size: Result<u64>, change: fn(&Storage, u64) -> Result<()>) -> Result<()> {
        let open = &*self.0;
        let size = open.require_writable().and(open.require_random_access()).and(size);
        block_on(self.in_turn(async {
            let size = size.and_then(|size| within_limit(size.into())).map(u64::cast_signed);
            let size = open.team.same(topic, "the size", size).await?.cast_unsigned();
            open.lead(topic, || change(&open.storage, size).map(|()| 0)).await.map(drop)
        }))
    }

    /// Collective: returns once all that any rank has written is on the storage device.
    pub fn sync(&self) -> Result<()> {
        block_on(self.in_turn(async { self.0.team.confirm(Topic::Sync, self.0.storage.sync()).await }))
    }

    /// Whether each access takes effect all at once.
    pub fn is_atomic(&self) -> bool {
        lock(&self.0.state).is_atomic
    }

    /// Collective: turns atomic mode on or off.
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        let open = &*self.0;
        block_on(self.in_turn(async {
            open.team.same(Topic::Atomicity, "the atomicity", Ok(is_atomic.into())).await?;
            if is_atomic && open.exclusion.get().is_none() {
                let chosen = Exclusion::choose(open.team, &open.storage, open.mode).await?;
                open.exclusion.get_or_init(|| chosen);
            }
            lock(&open.state).is_atomic = is_atomic;
            Ok(())
        }))
    }

    /// Collective: changes the view, and puts both pointers at its start. After an error the old view stays.
    pub fn set_view(&self, view: Result<View>) -> Result<()> {
        let open = &*self.0;
        let checked = view.and_then(|view| Ok((Layout::new(&view, open.mode)?, view)));
        let (mut layout, mut view, shared_place) = block_on(self.in_turn(async {
            let (layout, view) = open.team.confirm(Topic::View, checked).await?;
            Ok((layout, view, open.lead(Topic::View, || open.pointer.change(|_| 0)).await?))
        }))?;
        let displacement = view.displacement.map_or_else(|| open.layout().offset(shared_place), Ok)?;
        if view.displacement.replace(displacement).is_none() {
            layout = Layout::new(&view, open.mode - Mode::SEQUENTIAL)?;
        }
        let mut state = lock(&open.state);
        (state.layout, state.displacement, state.place) = (Arc::new(layout), displacement, 0);
        Ok(())
    }

    /// Where the view starts, in bytes.
    pub fn displacement(&self) -> u64 {
        lock(&self.0.state).displacement
    }

    /// The extent of `datatype` in the view's representation.
    pub fn extent_of(&self, datatype: &Datatype) -> Result<isize> {
        Ok(self.0.layout().representation.in_file(datatype)?.extent())
    }

    /// How many bytes into the file `place` is.
    pub fn byte_offset(&self, place: u64) -> Result<u64> {
        self.0.layout().offset(place)
    }

    /// The individual pointer.
    pub fn position(&self) -> Result<u64> {
        self.0.require_random_access().map(|()| lock(&self.0.state).place)
    }

    /// Moves the individual pointer.
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        let place = self.0.sought(self.position()?, offset, whence)?;
        lock(&self.0.state).place = place;
        Ok(())
    }

    /// The shared pointer.
    pub fn shared_position(&self) -> Result<u64> {
        within_limit(block_on(self.0.pointer.advance(self.0.team, 0))?.into())
    }

    /// Collective: moves the shared pointer. All ranks ask for the same.
    pub fn seek_shared(&self, target: Result<(i64, Whence)>) -> Result<()> {
        let (open, target) = (&*self.0, self.0.require_random_access().and(target));
        block_on(self.in_turn(async {
            let values = target.clone().map(|(offset, whence)| [offset.cast_unsigned(), whence as u64, 0, 0, 0]);
            let all_values = open.team.agree(Topic::Seek, values).await?;
            if let Some(rank) = all_values.iter().position(|values| *values != all_values[0]) {
                refuse!(NotSame, "ranks 0 and {rank} seek to different places");
            }
            let (offset, whence) = target?;
            let seek = || {
                let place = open.sought(open.pointer.change(|current| current)?, offset, whence)?;
                open.pointer.change(|_| place)
            };
            open.lead(Topic::Seek, seek).await.map(drop)
        }))
    }
}
