//! Opening, closing and deleting a file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use rankwire_engine::{CommId, Result};

use crate::driving::{self, block_on, engine, lock};
use crate::error::{refuse, refused};
use crate::file::{Open, State};
use crate::options::Striping;
use crate::shared_pointer::{Memory, SharedPointer};
use crate::storage::{self, Storage};
use crate::team::{Team, Topic};
use crate::view::Layout;
use crate::{File, Hints, Mode, View};

/// With these, programs tell ROMIO which file system a name is on. Any other colon is part of the name.
const PREFIXES: [&str; 9] = ["ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:", "pvfs2:", "beegfs:", "quobyte:"];

fn without_prefix(name: &Path) -> &Path {
    let bytes = name.as_os_str().as_bytes();
    let rest = |prefix: &&str| {
        let (head, rest) = bytes.split_at_checked(prefix.len())?;
        head.eq_ignore_ascii_case(prefix.as_bytes()).then_some(rest)
    };
    Path::new(OsStr::from_bytes(PREFIXES.iter().find_map(rest).unwrap_or(bytes)))
}

/// Removes a file. It is not collective.
pub fn delete(name: &Path) -> Result<()> {
    storage::remove(without_prefix(name)).map_err(|cause| refused("delete", name, cause))
}

/// A file that goes when it is closed, or else when its last user does.
pub(crate) struct Temporary(Option<PathBuf>);

impl Temporary {
    fn delete(&mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), |path| delete(&path))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // Nobody is left to tell.
        let _ = self.delete();
    }
}

impl File {
    /// Opens a file on all ranks of `comm`, which give the same mode.
    ///
    /// # Safety
    /// This and every method of the file takes the engine, so what `Access::acquire` asks holds for each call.
    pub unsafe fn open(comm: CommId, arguments: Result<(&Path, Mode, Hints)>) -> Result<Self> {
        let team = {
            let mut engine = engine()?;
            if engine.remote_size(comm)?.is_some() {
                refuse!(Comm, "a file cannot be opened on an intercommunicator");
            }
            let (rank, size) = (engine.rank(comm)?.0 as usize, engine.size(comm)? as usize);
            Team { comm: engine.duplicate(comm)?, rank, size }
        };
        if let Ok((name, ..)) = arguments {
            engine()?.set_name(team.comm, &format!("the file {name:?}"));
        }
        block_on(open(team, arguments)).or_else(|error| engine()?.free_communicator(team.comm).and(Err(error)))
    }

    /// Closes the file on all ranks, after the calls that are under way. Even after an error, no other call may follow.
    pub fn close(&self) -> Result<()> {
        block_on(self.in_turn(close(Arc::clone(&self.0))))
    }

    /// Like [`File::close`], but waits for nobody and reports nothing.
    pub fn abandon(&self) {
        let closing = self.in_turn(close(Arc::clone(&self.0)));
        // It fails only if MPI has ended, and then the descriptor is all that is left.
        let _ = driving::start(self.comm(), async { closing.await.map(|()| 0) })
            .and_then(|request| engine()?.free_request(request));
    }
}

async fn open(team: Team, arguments: Result<(&Path, Mode, Hints)>) -> Result<File> {
    let mode = arguments.clone().and_then(|(_, mode, _)| mode.check().map(|()| mode.bits().into()));
    team.same(Topic::Open, "the access mode", mode).await?;
    let (name, mode, mut hints) = arguments?;
    let path = without_prefix(name);

    // Rank 0 goes first, so that only it creates the file.
    let (mut storage, mut memory, mut values) = (None, None, Ok([0; 5]));
    if team.is_leader() {
        values = Storage::open_first(path, mode, &hints).and_then(|opened| {
            let start = if mode.contains(Mode::APPEND) { opened.size()? } else { 0 };
            let Striping { unit, factor } = opened.striping()?.unwrap_or(hints.striping);
            storage = Some(opened);
            memory = (hints.pointer_in_memory && team.size > 1).then(|| Memory::create(start).ok()).flatten();
            let [first, second] = memory.as_ref().map_or([0; 2], Memory::address);
            Ok([start, first, second, unit.unwrap_or(0), factor.unwrap_or(0)])
        });
    }
    let [start, address @ .., unit, factor] = team.agree(Topic::Open, values).await?[0];
    hints.striping = Striping { unit: (unit > 0).then_some(unit), factor: (factor > 0).then_some(factor) };
    // The program may change its directory before it closes the file.
    let is_temporary = team.is_leader() && mode.contains(Mode::DELETE_ON_CLOSE);
    let temporary = is_temporary.then(|| std::path::absolute(path).unwrap_or_else(|_| path.into()));

    let storage = storage.map_or_else(|| Storage::open_after(path, mode, &hints), Ok);
    let memory = memory.or_else(|| Memory::find(address));
    let found = storage.as_ref().map(|_| memory.is_some().into()).map_err(Clone::clone);
    let all_found = !team.gather(Topic::Open, found).await?.contains(&0);
    hints.pointer_in_memory = all_found || team.size == 1;
    hints.aggregators = hints.aggregators.min(team.size as u64);

    let layout = Arc::new(Layout::new(&View::default(), mode - Mode::SEQUENTIAL)?);
    let state = State {
        layout,
        displacement: 0,
        place: start,
        is_atomic: false,
        hints,
        last_turn: None,
        independent_calls: 0,
        last_independent_call: None,
    };
    Ok(File(Arc::new(Open {
        team,
        mode,
        storage: storage?,
        pointer: SharedPointer::new(team, memory.filter(|_| all_found), start)?,
        exclusion: OnceLock::new(),
        temporary: Mutex::new(Temporary(temporary)),
        state: Mutex::new(state),
    })))
}

async fn close(open: Arc<Open>) -> Result<()> {
    let team = open.team;
    // All ranks close before any goes on to delete the file: NFS would keep an open one under another name.
    let closed = open.finish_independent_calls().await.and(open.storage.close());
    let mut closed = team.confirm(Topic::Close, closed).await;
    // Ranks that made another call will not come to the rest of this one.
    if closed.as_ref().is_err_and(|error| error.class() == rankwire_engine::ErrorClass::NotSame) {
        return closed;
    }
    closed = closed.and(open.pointer.close(team).await);
    if let Some(exclusion) = open.exclusion.get() {
        closed = closed.and(exclusion.close().await);
    }
    if open.mode.contains(Mode::DELETE_ON_CLOSE) {
        let deleted = lock(&open.temporary).delete();
        closed = closed.and(team.confirm(Topic::Close, deleted).await);
    }
    closed.and(engine()?.free_communicator(team.comm))
}
