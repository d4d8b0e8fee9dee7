//! Reads and writes, in all their forms: from a description to the place in the file, and back to a count.

use std::sync::Arc;

use rankwire_datatype::Datatype;
use rankwire_engine::{Buffer, RequestId, Result};

use crate::driving::{self, block_on, engine, lock};
use crate::error::refuse;
use crate::file::Open;
use crate::independent::Portion;
use crate::team::{Topic, writable};
use crate::two_phase::move_together;
use crate::view::Layout;
use crate::{Converter, File, Hints, Mode};

/// Which way data move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file.
    Read,
    /// To the file.
    Write,
}

/// Where in the view a read or write starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// So many etypes from its start. No pointer moves.
    At(u64),
    /// At the caller's own pointer, which moves on.
    Individual,
    /// At the pointer that all ranks share, which moves on. In a collective call, they follow each other in order.
    Shared,
}

/// Who makes a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Participants {
    /// This rank, on its own.
    One,
    /// All ranks of the file.
    All,
}

/// One rank's read or write.
pub struct Transfer {
    pub(crate) direction: Direction,
    position: Position,
    pub(crate) memory: Buffer,
    pub(crate) datatype: Datatype,
    pub(crate) converter: Option<Converter>,
}

impl Transfer {
    /// `memory` holds whole elements with the signature of `datatype`.
    pub fn new(direction: Direction, position: Position, memory: Buffer, datatype: Datatype) -> Self {
        Self { direction, position, memory, datatype, converter: None }
    }

    /// For a custom representation. Without a converter its bytes are those in memory.
    pub fn converted_by(self, converter: Option<Converter>) -> Self {
        Self { converter, ..self }
    }

    pub(crate) fn count(&self) -> usize {
        self.memory.len().checked_div(self.datatype.size()).unwrap_or(0)
    }
}

/// A transfer that has been checked, with the file's state as it was at the call.
struct Accepted {
    transfer: Transfer,
    /// The bytes as the file has them, if they differ from those in memory.
    staged: Option<Vec<u8>>,
    /// `None` until the shared pointer has been asked.
    place: Option<u64>,
    etypes: u64,
    layout: Arc<Layout>,
    is_atomic: bool,
    hints: Hints,
}

/// How much a transfer moved.
struct Moved {
    etypes: u64,
    memory_bytes: usize,
}

impl Open {
    /// It moves the individual pointer past the transfer.
    fn accept(&self, mut transfer: Transfer) -> Result<Accepted> {
        if transfer.direction == Direction::Write {
            self.require_writable()?;
        } else if self.mode.contains(Mode::WRITE_ONLY) {
            refuse!(Access, "{:?} was opened only for writing", self.storage.path);
        }
        if transfer.position != Position::Shared {
            self.require_random_access()?;
        }
        let layout = self.layout();
        let staged = layout.representation.stage(&mut transfer)?;
        let etypes = layout.etypes_in(staged.as_ref().map_or(transfer.memory.len(), Vec::len))?;
        let mut state = lock(&self.state);
        let place = match transfer.position {
            Position::At(place) => Some(place),
            Position::Individual => Some(state.place),
            Position::Shared => None,
        };
        layout.find(place.unwrap_or(0), etypes)?;
        if transfer.position == Position::Individual {
            state.place += etypes;
        }
        Ok(Accepted { transfer, staged, place, etypes, layout, is_atomic: state.is_atomic, hints: state.hints.clone() })
    }

    /// Takes room at the shared pointer for all ranks, and gives this rank's place.
    async fn take_place_in_order(&self, etypes: u64) -> Result<u64> {
        let all = self.team.gather(Topic::Order, Ok(etypes)).await?;
        let after = |start: u64, ranks: usize| all[..ranks].iter().fold(start, |sum, &each| sum.saturating_add(each));
        let start = self.lead(Topic::Order, || self.pointer.change(|old| after(old, all.len()))).await?;
        Ok(after(start, self.team.rank))
    }

    async fn perform(self: Arc<Self>, participants: Participants, accepted: Result<Accepted>) -> Result<Moved> {
        let Accepted { mut transfer, mut staged, place, etypes, layout, is_atomic, hints } = match accepted {
            // Whichever exchange the others begin with, this error ends it.
            Err(error) if participants == Participants::All => self.team.confirm(Topic::Write, Err(error)).await?,
            accepted => accepted?,
        };
        let place = match (place, participants) {
            (Some(place), _) => place,
            (None, Participants::One) => self.pointer.advance(self.team, etypes).await?,
            (None, Participants::All) => self.take_place_in_order(etypes).await?,
        };
        let memory = match &mut staged {
            #[allow(unsafe_code)]
            // SAFETY: the bytes are left alone until the portion has moved.
            Some(staged) => unsafe { writable(&mut staged[..]) },
            None => transfer.memory.clone(),
        };
        let (storage, tiling, direction) = (&self.storage, &layout.tiling, transfer.direction);
        let portion = (layout.find(place, etypes)).map(|(positions, span)| Portion {
            storage,
            tiling,
            direction,
            positions,
            span,
            memory,
            exclusion: self.exclusion.get().filter(|_| is_atomic),
        });
        let bytes = match participants {
            Participants::One => portion?.move_alone().await?,
            Participants::All => move_together(self.team, hints, portion).await?,
        };
        let memory_bytes = match (&mut staged, direction) {
            (Some(staged), Direction::Read) => layout.representation.convert(&mut transfer, &mut staged[..bytes])?,
            (Some(_), Direction::Write) if bytes > 0 => transfer.memory.len(),
            _ => bytes,
        };
        Ok(Moved { etypes: layout.etypes_begun(bytes as u64), memory_bytes })
    }
}

impl File {
    /// Reads or writes, and says how many bytes of memory that took: fewer than all only at the end of the file.
    ///
    /// The individual pointer moves as far as the data did, and not at all after an error.
    pub fn run(&self, participants: Participants, transfer: Result<Transfer>) -> Result<usize> {
        let accepted = transfer.and_then(|transfer| self.0.accept(transfer));
        let individual = accepted.as_ref().ok().filter(|accepted| accepted.transfer.position == Position::Individual);
        let taken = individual.and_then(|accepted| Some((accepted.place?, accepted.etypes)));
        let operation = Arc::clone(&self.0).perform(participants, accepted);
        let moved = match participants {
            Participants::One => block_on(operation),
            Participants::All => block_on(self.in_turn(operation)),
        };
        if let Some((place, etypes)) = taken {
            let mut state = lock(&self.0.state);
            // Unless another thread has gone on from there.
            if state.place == place + etypes {
                state.place = place + moved.as_ref().map_or(0, |moved| moved.etypes);
            }
        }
        Ok(moved?.memory_bytes)
    }

    /// Like [`File::run`], but waits for no other rank. The request's status has the bytes.
    ///
    /// The individual pointer moves at once, by the whole transfer. After an error here, the memory is not in use.
    pub fn start(&self, participants: Participants, transfer: Result<Transfer>) -> Result<RequestId> {
        let accepted = transfer.and_then(|transfer| self.0.accept(transfer));
        let refusal = accepted.as_ref().err().cloned();
        let performing = Arc::clone(&self.0).perform(participants, accepted);
        let operation = async { Ok(performing.await?.memory_bytes) };
        let request = match participants {
            Participants::One => driving::start(self.comm(), self.ahead_of_closing(operation))?,
            Participants::All => driving::start(self.comm(), self.ahead_of_others(operation)?)?,
        };
        match refusal {
            Some(error) => engine()?.free_request(request).and(Err(error)),
            None => Ok(request),
        }
    }
}
