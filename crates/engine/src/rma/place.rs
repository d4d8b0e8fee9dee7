//! Where in a target's memory an access goes.

use std::ops::Range;

use rankwire_datatype::{Datatype, Primitive};
use tinyvec::TinyVec;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Epoch, Member, WindowId, Windows, attached, sync};
use crate::base::{Error, ErrorClass, Rank, Result, refuse};
use crate::wait::{Caller, Holds};

/// What an access finds at its displacement.
#[derive(Clone, Copy, Debug)]
pub enum Items<'a> {
    /// So many bytes in one piece.
    Bytes(usize),
    /// So many elements of a datatype.
    Typed(usize, &'a Datatype),
}

/// The target's side of an access.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// The window.
    pub window: WindowId,
    /// Whose part of it.
    pub rank: Rank,
    /// In that rank's units; in a dynamic window, an address.
    pub displacement: i64,
    /// What lies there.
    pub items: Items<'a>,
}

/// `count` runs of `length` bytes, the first at `offset` in the target's part.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Stripe {
    offset: usize,
    length: usize,
    count: usize,
    stride: isize,
}

impl Stripe {
    fn span(&self) -> Option<Range<usize>> {
        let steps = isize::try_from(self.count.checked_sub(1)?).ok()?;
        let last = self.offset.checked_add_signed(steps.checked_mul(self.stride)?)?;
        Some(self.offset.min(last)..self.offset.max(last).checked_add(self.length)?)
    }
}

/// The first `bytes` of some stripes.
pub struct Place {
    pub stripes: TinyVec<[Stripe; 1]>,
    pub bytes: usize,
    /// It covers them all.
    pub span: Range<usize>,
}

impl Place {
    /// `None` if the stripes overflow, or hold fewer than `bytes`.
    pub fn new(stripes: TinyVec<[Stripe; 1]>, bytes: usize) -> Option<Self> {
        let (mut span, mut total) = (stripes.first()?.span()?, 0usize);
        for stripe in &stripes {
            let own = stripe.span().filter(|_| stripe.length > 0)?;
            span = span.start.min(own.start)..span.end.max(own.end);
            total = total.saturating_add(stripe.length.saturating_mul(stripe.count));
        }
        (bytes <= total).then_some(Self { stripes, bytes, span })
    }

    pub fn run(offset: usize, bytes: usize) -> Self {
        let stripes = [Stripe { offset, length: bytes, count: 1, stride: 0 }].into();
        Self { stripes, bytes, span: offset..offset + bytes }
    }

    /// The offset and length of each run, in packed order.
    pub fn runs(&self) -> impl Iterator<Item = (usize, usize)> {
        let runs = self.stripes.iter().flat_map(|&Stripe { offset, length, count, stride }| {
            (0..count).map(move |index| (offset.wrapping_add_signed(index as isize * stride), length))
        });
        runs.scan(self.bytes, |left, (offset, length)| {
            let length = length.min(*left);
            *left -= length;
            (length > 0).then_some((offset, length))
        })
    }

    /// All of the stripes, as a datatype.
    pub fn datatype(&self) -> Result<Datatype> {
        let byte = Datatype::primitive(Primitive::Byte);
        let fields =
            self.stripes.iter().map(|stripe| Datatype::hvector(stripe.count, stripe.length, stripe.stride, &byte));
        let offsets: Vec<isize> = self.stripes.iter().map(|stripe| stripe.offset as isize).collect();
        (fields.collect::<Result<Vec<_>, _>>())
            .and_then(|fields| Datatype::structure(&vec![1; fields.len()], &offsets, &fields))
            .map_err(|cause| Error::new(ErrorClass::RmaRange, cause))
    }

    /// At most so many.
    pub fn run_count(&self) -> usize {
        self.stripes.iter().fold(0, |sum, stripe| sum.saturating_add(stripe.count))
    }

    pub fn only_run(&self) -> Option<usize> {
        Some(self.stripes[0]).filter(|first| first.length >= self.bytes).map(|first| first.offset)
    }
}

impl Target<'_> {
    /// The packed size of the items.
    pub(super) fn bytes(&self) -> Result<usize> {
        match self.items {
            Items::Bytes(bytes) => Ok(bytes),
            Items::Typed(count, datatype) => match count.checked_mul(datatype.size()) {
                Some(bytes) if bytes <= isize::MAX as usize => Ok(bytes),
                _ => refuse!(Count, "{count} elements of {} bytes exceed the address space", datatype.size()),
            },
        }
    }

    /// The offset of the displacement, and the offsets that the items lie between.
    fn extent(&self, member: &Member) -> Result<(i128, Range<i128>)> {
        let offset = i128::from(self.displacement) * member.unit as i128;
        let span = match self.items {
            Items::Bytes(bytes) => 0..bytes as i128,
            Items::Typed(count, datatype) => match datatype.span(count) {
                Ok(span) => span.start as i128..span.end as i128,
                Err(cause) => refuse!(RmaRange, "the target's {count} elements fit no window: {cause}"),
            },
        };
        Ok((offset, offset + span.start..offset + span.end))
    }

    /// The first `bytes` of the items, which [`admit`] has put at `offset`.
    pub(super) fn place(&self, offset: usize, bytes: usize) -> Place {
        let mut stripes = TinyVec::new();
        let mut add = |start: isize, length, count, stride| {
            stripes.push(Stripe { offset: offset.wrapping_add_signed(start), length, count, stride });
        };
        match self.items {
            Items::Bytes(length) => add(0, length, 1, 0),
            Items::Typed(count, datatype) => datatype.stripes(count, &mut add),
        }
        Place::new(stripes, bytes).expect("the items have been found to lie in the address space")
    }
}

/// Checks an access that moves `bytes`, and gives the offset of its displacement unless there are none.
pub(super) fn admit<H: Holds<Windows>>(caller: &mut Caller<H>, target: &Target, bytes: usize) -> Result<Option<usize>> {
    let Target { window: id, rank: Rank(rank), displacement, .. } = *target;
    caller.member(id, rank)?;
    sync::store_carried_puts(caller, id)?;
    let window = caller.window(id)?;
    let member = &window.members[rank as usize];
    if !window.admits(member) {
        let cause = match window.epoch {
            Epoch::Started => "it is not in the group that the epoch was started for",
            Epoch::Locks(_) | Epoch::LockAll | Epoch::AwaitingAll => "it is not locked",
            Epoch::Closed | Epoch::Fence => "no fence, start or lock has opened one",
        };
        refuse!(RmaSync, "the window of rank {rank} is accessed outside an epoch: {cause}");
    }
    if bytes == 0 {
        return Ok(None);
    }
    let ((offset, Range { start, end }), size, unit) = (target.extent(member)?, member.size, member.unit);
    if window.is_dynamic {
        drop(window);
        let fits = start >= 0 && end <= isize::MAX as i128;
        if !fits || !attached::covers(caller, id, rank, &target.place(offset as usize, bytes))? {
            refuse!(RmaRange, "addresses {start:#x} to {end:#x} are not all attached to the window of rank {rank}");
        }
    } else if displacement < 0 {
        refuse!(Disp, "displacement {displacement} is negative, and so outside the window of rank {rank}");
    } else if start < 0 || end > size as i128 {
        refuse!(
            RmaRange,
            "bytes {start} to {end} (displacement {displacement}, in units of {unit}) are outside the window of \
                 rank {rank}, which has {size} bytes"
        );
    }
    Ok(Some(offset as usize))
}
