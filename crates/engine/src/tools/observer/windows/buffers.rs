//! The buffers that a program has lent to its puts, gets and accumulates.

use rankwire_diagnose::Site;
use rankwire_diagnose::check::races::{Pieces, Spans};
use rankwire_diagnose::memory::{Protection, Trigger, Watchpoint, is_readable};

use super::{fault, place_of};
use crate::base::{Buffer, signature};
use crate::tools::observer::audit::{checksum, region_of};

/// A buffer is compared with at most this many that lie in its span, such as the other columns of a matrix.
const MOST_COMPARED: usize = 64;

/// One buffer of a pending access.
pub(super) struct Loan {
    buffer: Buffer,
    pub pieces: Pieces,
    pub is_written: bool,
    serial: u64,
    /// These three only if the access is sampled.
    checksum: Option<u32>,
    watchpoint: Option<Watchpoint>,
    protection: Option<Protection>,
}

/// Where all loans lie, and whose they are.
#[derive(Default)]
pub(super) struct LentBuffers {
    read: Spans<(Pieces, &'static Site)>,
    written: Spans<(Pieces, &'static Site)>,
    serial: u64,
    count: usize,
}

fn role(is_written: bool) -> &'static str {
    if is_written { "result" } else { "origin" }
}

impl Loan {
    /// Looks out for the program's accesses, now that the engine is done with the buffer. Its pages may be taken away
    /// unless other ranks can reach them.
    pub fn guard(&mut self, site: &'static Site, is_in_window: bool) {
        let span = &self.pieces.span;
        if self.buffer.is_on_device() || !is_readable(span) {
            return;
        }
        self.checksum = Some(checksum(&self.buffer));
        if self.buffer.start().is_none() {
            return;
        }
        self.watchpoint =
            Watchpoint::set(span, if self.is_written { Trigger::LoadsAndStores } else { Trigger::Stores });
        if self.is_written && !is_in_window {
            let what = || {
                format!("in the result buffer of {site}, which is still pending: a race that --check has made a crash")
            };
            // SAFETY: the access has written the buffer, which the program must leave alone until the loan ends.
            self.protection = unsafe { Protection::new(span, what) };
        }
    }
}

impl LentBuffers {
    /// Ends the job if a pending access writes a byte of `buffer`, or reads one and `user` writes it.
    pub fn refuse_overlap(&self, user: &dyn std::fmt::Display, buffer: &Buffer, is_written: bool) {
        if self.count == 0 || buffer.is_empty() {
            return;
        }
        let pieces = region_of(buffer).to_pieces();
        for (loans, is_result) in
            [(&self.written, true), (&self.read, false)].into_iter().take(1 + usize::from(is_written))
        {
            let mut near = loans.overlapping(&pieces.span).take(MOST_COMPARED);
            if let Some((_, site)) = near.find(|(lent, _)| lent.overlaps(&pieces)) {
                let (data, role) = (signature(buffer, buffer.len()), role(is_result));
                fault(format_args!(
                    "{user}: a race: its buffer of {data} overlaps the {role} buffer of {site}, which is still pending"
                ));
            }
        }
    }

    fn loans(&mut self, is_written: bool) -> &mut Spans<(Pieces, &'static Site)> {
        if is_written { &mut self.written } else { &mut self.read }
    }

    pub fn lend(&mut self, site: &'static Site, buffer: &Buffer, is_written: bool) -> Loan {
        (self.serial, self.count) = (self.serial + 1, self.count + 1);
        let (pieces, serial) = (region_of(buffer).to_pieces(), self.serial);
        self.loans(is_written).insert(&pieces.span, serial, (pieces.clone(), site));
        Loan { buffer: buffer.clone(), pieces, is_written, serial, checksum: None, watchpoint: None, protection: None }
    }

    /// Ends a loan, or the job if the program has not left the buffer alone.
    pub fn give_back(&mut self, site: &'static Site, mut loan: Loan) {
        self.count -= 1;
        self.loans(loan.is_written).remove(&loan.pieces.span, loan.serial);
        let place = loan.watchpoint.take().and_then(|mut it| it.take_hits().into_iter().find_map(place_of));
        loan.protection = None;
        let is_changed =
            loan.checksum.is_some_and(|sum| !is_readable(&loan.pieces.span) || checksum(&loan.buffer) != sum);
        let deed = match place {
            Some(place) if is_changed => format!("changed at {place}"),
            None if is_changed => "changed".into(),
            Some(place) if loan.is_written => format!("loaded or stored at {place}"),
            _ => return,
        };
        let (role, data) = (role(loan.is_written), signature(&loan.buffer, loan.buffer.len()));
        fault(format_args!(
            "{site}: a race: its {role} buffer of {data} was {deed} while it was pending, before {}",
            Site::here()
        ));
    }
}
