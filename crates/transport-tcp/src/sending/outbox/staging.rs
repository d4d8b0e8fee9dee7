//! How an outbox writes a long frame: piece by piece through the [staging buffer](crate::sending::staging_buffer).

use rankwire_transport::{Progress, Source};

use super::{Outbox, PIECE, WriteBuffers};
use crate::alignment::{LINE, filler, shifted};
use crate::sending::loans::Loans;
use crate::sending::staging_buffer::{GRANULE, StagingBuffer};
use crate::socket::Ended;

/// How much of a payload is staged for one write. Half and twice as much were no faster.
const STAGED: usize = 4 * GRANULE - SLACK;
/// A shorter rest joins the piece before it, or is written as usual.
const SHORTEST: usize = 16 << 10;
/// Room in a staged piece for all that is not payload.
const SLACK: usize = 512;
/// The most held bytes that are staged with a piece.
const HELD_IN_PIECE: usize = SLACK - 4 * LINE;

impl WriteBuffers {
    pub(crate) fn staging(&mut self) -> Option<&mut StagingBuffer> {
        self.staging.get_mut()?.as_mut()
    }

    /// Whether there is a staging buffer, and it lacks room for a payload.
    pub(crate) fn is_short_of(&mut self, bytes: usize) -> bool {
        self.staging().is_some_and(|staging| staging.free_bytes() < bytes + STAGED)
    }
}

impl Outbox {
    /// Writes what is held and as much of the payload as fits, through the staging buffer while that has room and the
    /// frame is staged. It is then the last in `loans`.
    #[inline(never)]
    pub(super) fn stream_long(
        &mut self,
        payload: &mut impl Source,
        buffers: &mut WriteBuffers,
        loans: &mut Loans,
    ) -> Result<Progress, Ended> {
        let WriteBuffers { scratch, staging, packed } = buffers;
        if self.is_staged {
            staging.get_or_init(StagingBuffer::new);
        }
        while let (true, Some(Some(staging)), remaining @ SHORTEST..) =
            (self.is_staged, staging.get_mut(), payload.remaining())
        {
            if self.held.len() > HELD_IN_PIECE && !self.push()? {
                return Ok(Progress::Partial);
            }
            let longest = if payload.contiguous().is_some() { STAGED } else { PIECE };
            let piece = if remaining < longest + SHORTEST { remaining } else { longest };
            let Some((granules, offset)) = staging.lend(piece + SLACK) else { break };
            loans.lend(granules);
            let start = offset + self.written % LINE;
            let (held, body) = staging.bytes()[start..].split_at_mut(self.held.len());
            held.copy_from_slice(&self.held);
            loans.stores.fill(&mut body[..piece], payload, packed, || None);
            let tail = if piece == remaining { filler(self.position().wrapping_add(piece), 0) } else { &[] };
            let end = start + self.held.len() + piece;
            let written =
                staging.write(&self.socket, start..end, tail, piece < remaining).map_err(|cause| self.fail(cause))?;
            (self.written, self.congested) = (self.written.wrapping_add(written), start + written < end);
            self.held.clear();
            self.hold(&staging.bytes()[end.min(start + written)..end]);
            if piece == remaining || self.congested {
                return Ok(if piece == remaining { Progress::Sent } else { Progress::Partial });
            }
        }
        self.stream(0, payload, shifted(scratch, self.position()))
    }
}
