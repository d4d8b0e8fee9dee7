//! How an outbox writes a long frame: piece by piece through the [stage](crate::stage).

use rankwire_transport::{Progress, Source};

use super::{Outbox, PIECE, Workspace};
use crate::alignment::{LINE, filler, shifted};
use crate::loans::Loans;
use crate::receipts::LONG;
use crate::socket::Ended;
use crate::stage::{GRANULE, Stage};

/// How much of a payload is staged for one write. Half and twice as much were no faster.
const STAGED: usize = 4 * GRANULE - SLACK;
/// Room in a staged piece for all that is not payload.
const SLACK: usize = 512;
/// The most held bytes that are staged with a piece.
const HELD_IN_PIECE: usize = SLACK - 4 * LINE;

impl Workspace {
    pub(crate) fn stage(&mut self) -> Option<&mut Stage> {
        self.stage.get_mut()?.as_mut()
    }

    /// Whether there is a stage, and it lacks room for a payload.
    pub(crate) fn is_short_of(&mut self, bytes: usize) -> bool {
        self.stage().is_some_and(|stage| stage.free_bytes() < bytes + STAGED)
    }
}

impl Outbox {
    /// Writes what is held and as much of the payload as fits, through the stage for as long as that has room. If
    /// [`LONG`] bytes remain, they are of the last frame in `loans`.
    #[inline(never)]
    pub(super) fn stream_long(
        &mut self,
        payload: &mut impl Source,
        workspace: &mut Workspace,
        loans: &mut Loans,
    ) -> Result<Progress, Ended> {
        let Workspace { scratch, stage, packed } = workspace;
        stage.get_or_init(Stage::new);
        while let (Some(Some(stage)), remaining @ LONG..) = (stage.get_mut(), payload.remaining()) {
            if self.held.len() > HELD_IN_PIECE && !self.push()? {
                return Ok(Progress::Partial);
            }
            let longest = if payload.contiguous().is_some() { STAGED } else { PIECE };
            let piece = if remaining < longest + LONG { remaining } else { longest };
            let Some((granules, offset)) = stage.lend(piece + SLACK) else { break };
            loans.lend(granules);
            let start = offset + self.written % LINE;
            let (held, body) = stage.bytes()[start..].split_at_mut(self.held.len());
            held.copy_from_slice(&self.held);
            loans.stores.fill(&mut body[..piece], payload, packed);
            let tail = if piece == remaining { filler(self.position().wrapping_add(piece), 0) } else { &[] };
            let end = start + self.held.len() + piece;
            let written =
                stage.write(&self.socket, start..end, tail, piece < remaining).map_err(|cause| self.fail(cause))?;
            (self.written, self.congested) = (self.written.wrapping_add(written), start + written < end);
            self.held.clear();
            self.hold(&stage.bytes()[end.min(start + written)..end]);
            if piece == remaining || self.congested {
                return Ok(if piece == remaining { Progress::Sent } else { Progress::Partial });
            }
        }
        self.stream(0, payload, shifted(scratch, self.position()))
    }
}
