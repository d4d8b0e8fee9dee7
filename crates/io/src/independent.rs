//! One rank's reads and writes, made without the others.

use std::ops::Range;

use rankwire_engine::{Buffer, Result};

use crate::Direction;
use crate::atomicity::Exclusion;
use crate::host_copy::on_host;
use crate::storage::Storage;
use crate::tiling::Tiling;

/// Short runs are picked out of reads of this size, and scattered memory passes through as much. Copying it costs
/// about what a few dozen system calls do.
const SIEVE_BYTES: usize = 128 << 10;

/// What one rank moves in one call.
pub(crate) struct Portion<'a> {
    pub storage: &'a Storage,
    pub tiling: &'a Tiling,
    pub direction: Direction,
    pub positions: Range<u64>,
    /// The offsets between which the positions lie.
    pub span: Range<u64>,
    /// A byte for each position, as the file has it.
    pub memory: Buffer,
    /// In atomic mode.
    pub exclusion: Option<&'a Exclusion>,
}

/// A copy of the file's bytes from `offset` on.
#[derive(Default)]
struct Sieve {
    offset: u64,
    bytes: Vec<u8>,
}

impl Portion<'_> {
    /// Says how many bytes moved, which is fewer than all only at the end of the file.
    pub async fn move_alone(&mut self) -> Result<usize> {
        let Some(exclusion) = self.exclusion.filter(|_| !self.span.is_empty()) else { return self.move_runs() };
        exclusion.run_alone(self.storage, self.span.clone(), self.direction, move || self.move_runs()).await
    }

    fn move_runs(&self) -> Result<usize> {
        match self.span.end - self.span.start == self.memory.len() as u64 {
            true => self.move_runs_of(&self.memory),
            false => on_host(&self.memory, self.direction, |memory| self.move_runs_of(memory)),
        }
    }

    fn move_runs_of(&self, all: &Buffer) -> Result<usize> {
        let (mut done, mut sieve) = (0, Sieve::default());
        for run in self.tiling.runs(self.positions.clone()) {
            let memory = all.part(done, (run.end - run.start) as usize);
            let is_worth_sieving = self.direction == Direction::Read && memory.len() < SIEVE_BYTES && run != self.span;
            let direct = (!is_worth_sieving).then(|| self.storage.move_in_place(self.direction, run.start, &memory));
            let moved = direct.flatten().unwrap_or_else(|| match self.direction {
                Direction::Read => self.read_through(&mut sieve, run.start, &memory),
                Direction::Write => self.write_through(&mut sieve.bytes, run.start, &memory),
            })?;
            done += moved;
            if moved < memory.len() {
                break;
            }
        }
        Ok(done)
    }

    fn read_through(&self, sieve: &mut Sieve, start: u64, memory: &Buffer) -> Result<usize> {
        let mut done = 0;
        while done < memory.len() {
            let offset = start + done as u64;
            if !(sieve.offset..sieve.offset + sieve.bytes.len() as u64).contains(&offset) {
                sieve.bytes.resize(SIEVE_BYTES.min((self.span.end - offset) as usize), 0);
                let read = self.storage.read(offset, &mut sieve.bytes)?;
                if read == 0 {
                    break;
                }
                sieve.bytes.truncate(read);
                sieve.offset = offset;
            }
            let held = &sieve.bytes[(offset - sieve.offset) as usize..];
            let piece = &held[..held.len().min(memory.len() - done)];
            memory.write(done, piece);
            done += piece.len();
        }
        Ok(done)
    }

    fn write_through(&self, bounce: &mut Vec<u8>, start: u64, memory: &Buffer) -> Result<usize> {
        for done in (0..memory.len()).step_by(SIEVE_BYTES) {
            bounce.resize(SIEVE_BYTES.min(memory.len() - done), 0);
            memory.read(done, bounce);
            self.storage.write(start + done as u64, bounce)?;
        }
        Ok(memory.len())
    }
}
