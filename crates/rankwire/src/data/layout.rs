//! Scattered items of a slice as one message: MPI's derived datatypes, checked against the slice.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use rankwire_datatype::{Datatype, Order};
use rankwire_engine::ErrorClass;

use crate::data::buffer::{Raw, sealed};
use crate::data::shape::datatype;
use crate::data::staging::{Runs, Staging, deliver};
use crate::data::types::blanks;
use crate::error::refuse;
use crate::{Buffer, BufferMut, Data, Error, Input, Operation, Output, Receivable, Result, op, packed_size};

/// Which indices are chosen, whatever the item.
#[derive(Debug)]
enum Selection {
    Strided { start: usize, count: usize, block: usize, stride: usize },
    Ranges(Vec<Range<usize>>),
    Subarray { sizes: Vec<usize>, part: Vec<Range<usize>> },
}

impl Selection {
    fn of(&self, item: &Datatype) -> Result<Datatype> {
        let signed = |index: usize| {
            isize::try_from(index).map_err(|_| Error::new(ErrorClass::Arg, format_args!("no slice reaches {index}")))
        };
        let lengths = |ranges: &[Range<usize>]| ranges.iter().map(Range::len).collect::<Vec<_>>();
        let built = match self {
            &Self::Strided { start, count, block, stride } => {
                let start = signed(start)?;
                Datatype::vector(count, block, signed(stride)?, item)
                    .and_then(|blocks| Datatype::resized(&blocks, 0, item.extent()))
                    .and_then(|blocks| Datatype::indexed_block(1, &[start], &blocks))
            }
            Self::Ranges(ranges) => {
                let starts = ranges.iter().map(|range| signed(range.start)).collect::<Result<Vec<_>>>()?;
                Datatype::indexed(&lengths(ranges), &starts, item)
            }
            Self::Subarray { sizes, part } => {
                let starts: Vec<usize> = part.iter().map(|range| range.start).collect();
                Datatype::subarray(sizes, &lengths(part), &starts, Order::C, item)
            }
        };
        built.map_err(|cause| Error::new(ErrorClass::Arg, cause))
    }

    /// The same items as its datatype has, of the slice at `first`.
    fn runs<T>(&self, first: *mut T) -> Runs<T> {
        let ranges = match self {
            &Self::Strided { block: 0, .. } => Vec::new(),
            &Self::Strided { start, count, block, stride } => {
                (0..count).map(|index| start + index * stride).map(|start| start..start + block).collect()
            }
            Self::Ranges(ranges) => ranges.clone(),
            Self::Subarray { sizes, part } => {
                sizes.iter().zip(part).fold(Vec::from_iter(Some(0..1)), |outer, (size, range)| {
                    outer.into_iter().flatten().map(|row| row * size + range.start..row * size + range.end).collect()
                })
            }
        };
        ranges
            .into_iter()
            .filter(|range| !range.is_empty())
            .map(|range| (first.wrapping_add(range.start), range.len()))
            .collect()
    }
}

fn check_forward(ranges: &[Range<usize>]) -> Result<()> {
    match ranges.iter().find(|range| range.start > range.end) {
        Some(range) => refuse!(Arg, "the range {range:?} runs backwards"),
        None => Ok(()),
    }
}

/// A choice of items of a slice, each at most once. Build it once: clones are cheap.
///
/// ```
/// use rankwire::{Layout, op};
///
/// rankwire::run(|world| {
///     let matrix = [1, 2, 3, 4, 5, 6];
///     let (last_column, mut received) = (Layout::strided(2, 2, 1, 3)?, [0; 2]);
///     let me = world.rank();
///     world.run(op::send_receive(last_column.view(&matrix)?, me, 0, &mut received, me, 0))?;
///     assert_eq!(received, [3, 6]);
///     Ok(())
/// });
/// ```
#[derive(Clone, Debug)]
pub struct Layout<T> {
    selection: Arc<Selection>,
    datatype: Datatype,
    /// The shortest slice that holds every chosen item.
    reach: usize,
    item: PhantomData<fn(T) -> T>,
}

impl<T: Data> Layout<T> {
    fn new(selection: Selection) -> Result<Self> {
        let item = datatype::<T>();
        let datatype = selection.of(item)?;
        let span = datatype.span(1).map_err(|cause| Error::new(ErrorClass::Arg, cause))?;
        let reach =
            if datatype.size() < packed_size::<T>() { 0 } else { (span.end as usize).div_ceil(item.extent() as usize) };
        Ok(Self { selection: Arc::new(selection), datatype, reach, item: PhantomData })
    }

    /// `count` blocks of `block` items, the first at `start` and each `stride` after the one before.
    pub fn strided(start: usize, count: usize, block: usize, stride: usize) -> Result<Self> {
        if count > 1 && block > stride {
            refuse!(Arg, "blocks of {block} items overlap at a stride of {stride}");
        }
        Self::new(Selection::Strided { start, count, block, stride })
    }

    /// These ranges of indices, in this order.
    pub fn ranges(ranges: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        let ranges: Vec<_> = ranges.into_iter().collect();
        check_forward(&ranges)?;
        let mut sorted: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).collect();
        sorted.sort_unstable_by_key(|range| range.start);
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0].end > pair[1].start) {
            refuse!(Arg, "the ranges {:?} and {:?} overlap", pair[0], pair[1]);
        }
        Self::new(Selection::Ranges(ranges))
    }

    /// A box in an array of `sizes` whose last index runs fastest. `part` has a range for each dimension.
    pub fn subarray(sizes: &[usize], part: &[Range<usize>]) -> Result<Self> {
        check_forward(part)?;
        Self::new(Selection::Subarray { sizes: sizes.into(), part: part.into() })
    }

    /// How many items it chooses.
    pub fn count(&self) -> usize {
        self.datatype.size() / packed_size::<T>()
    }

    /// The chosen items of `buffer`, which must hold them all.
    pub fn view<B: Input<Item = T> + Deref<Target: Buffer<Item = T>>>(&self, buffer: B) -> Result<View<B>> {
        let selection = (!T::SHAPE.takes_any_bytes).then(|| Arc::clone(&self.selection));
        self.datatype_within(buffer.items().len()).map(|datatype| View { buffer, datatype, selection })
    }

    /// Its datatype, if a buffer of `items` holds all that it chooses.
    pub(crate) fn datatype_within(&self, items: usize) -> Result<Datatype> {
        self.check(items).map(|()| self.datatype.clone())
    }

    /// The same choice among elements of `item`, repeated every `period` of them.
    pub(crate) fn tile(&self, item: &Datatype, period: usize) -> Result<Datatype> {
        let extent = isize::try_from(period).ok().and_then(|period| period.checked_mul(item.extent()));
        let Some(extent) = extent.filter(|_| period >= self.reach) else {
            refuse!(Arg, "a layout that reaches over {} items cannot repeat every {period}", self.reach)
        };
        Datatype::resized(&self.selection.of(item)?, 0, extent).map_err(|cause| Error::new(ErrorClass::Arg, cause))
    }

    fn check(&self, items: usize) -> Result<()> {
        if items < self.reach {
            refuse!(Count, "the layout reaches item {}, but the buffer holds {items}", self.reach - 1);
        }
        Ok(())
    }
}

/// A buffer seen through a [`Layout`].
#[derive(Debug)]
pub struct View<B> {
    buffer: B,
    datatype: Datatype,
    /// Only for items that may be staged.
    selection: Option<Arc<Selection>>,
}

impl<B> View<B> {
    fn runs<T>(&self, first: *mut T) -> Runs<T> {
        self.selection.as_ref().map(|selection| selection.runs(first)).unwrap_or_default()
    }
}

impl<B: Input + Deref<Target: Buffer<Item = B::Item>>> View<B> {
    /// All items of the buffer, chosen or not.
    pub fn items(&self) -> &[B::Item] {
        self.buffer.items()
    }

    /// All items of the buffer, chosen or not.
    pub fn items_mut(&mut self) -> &mut [B::Item]
    where
        B: DerefMut<Target: BufferMut>,
    {
        self.buffer.items_mut()
    }

    /// The whole buffer.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

impl<B> sealed::Input for View<B> {}

impl<B: Input + Deref<Target: Buffer<Item = B::Item>>> Input for View<B> {
    type Item = B::Item;

    #[inline]
    unsafe fn raw(&self, staging: &mut Staging) -> Raw {
        let first = self.items().as_ptr().cast_mut();
        // SAFETY: `view` checked the bounds, and the caller keeps the buffer.
        unsafe { staging.source(|| Raw::typed(first.cast(), 1, &self.datatype), || self.runs(first)) }
    }
}

impl<B: Output + DerefMut<Target: BufferMut<Item = B::Item>>> Output for View<B> {
    #[inline]
    unsafe fn raw_mut(&mut self, staging: &mut Staging) -> Raw {
        let first = self.items_mut().as_mut_ptr();
        // SAFETY: as for `raw`.
        unsafe {
            staging.target(<B::Target>::DELIVER, || Raw::typed(first.cast(), 1, &self.datatype), || self.runs(first))
        }
    }
}

/// Refuses if one of `written` shares an item with another of them, or with one of `read`. That takes one pass over the
/// indices that they span.
fn check_apart<T: Data>(read: &[Layout<T>], written: &[Layout<T>], names: [&str; 2]) -> Result<()> {
    let mut taken = blanks::<u8>(read.iter().chain(written).map(|layout| layout.reach).max().unwrap_or(0))?;
    let out_of_bounds = |cause| Error::new(ErrorClass::Intern, cause);
    for (index, layout) in read.iter().chain(written).enumerate() {
        let (indices, mut marks) = (layout.selection.of(datatype::<u8>())?, blanks::<u8>(layout.count())?);
        indices.pack_slice(&taken, 0, 0, &mut marks).map_err(out_of_bounds)?;
        if index >= read.len() && marks.contains(&1) {
            refuse!(Arg, "{} {} overlaps {}", names[0], index - read.len(), names[1]);
        }
        marks.fill(1);
        indices.unpack_slice(&mut taken, 0, 0, &marks).map_err(out_of_bounds)?;
    }
    Ok(())
}

/// The caller sees to it that what is written through one region is in no other.
fn regions<'a, T: Data>(layouts: &'a [Layout<T>], first: *mut T, length: usize) -> Result<Vec<Region<'a, T>>> {
    layouts.iter().map(|layout| layout.check(length).map(|()| Region { first, layout, items: PhantomData })).collect()
}

/// Layouts with no item in common, so that one slice can be sent from and received into at once. If those that are sent
/// overlap, use a [`Halo`].
#[derive(Clone, Debug)]
pub struct Regions<T>(Vec<Layout<T>>);

impl<T: Data> Regions<T> {
    /// Checks that no two overlap, at the cost of one pass over the indices that they span.
    pub fn new(layouts: impl IntoIterator<Item = Layout<T>>) -> Result<Self> {
        let layouts: Vec<_> = layouts.into_iter().collect();
        check_apart(&[], &layouts, ["layout", "an earlier one"]).map(|()| Self(layouts))
    }

    /// The region of `items` under each layout, in order.
    pub fn split<'a>(&'a self, items: &'a mut [T]) -> Result<Vec<Region<'a, T>>> {
        regions(&self.0, items.as_mut_ptr(), items.len())
    }
}

/// The layouts of one slice that are sent, which may overlap as a grid's edges do at its corners, and those that are
/// received into, which overlap nothing.
#[derive(Clone, Debug)]
pub struct Halo<T> {
    sent: Vec<Layout<T>>,
    received: Vec<Layout<T>>,
}

/// A [`Halo`]'s regions of a slice: those to send, and those to receive into.
pub type HaloRegions<'a, T> = (Vec<ReadRegion<'a, T>>, Vec<Region<'a, T>>);

impl<T: Receivable> Halo<T> {
    /// Checks the overlaps, at the cost of one pass over the indices that the layouts span.
    pub fn new(
        sent: impl IntoIterator<Item = Layout<T>>,
        received: impl IntoIterator<Item = Layout<T>>,
    ) -> Result<Self> {
        let (sent, received) = (Vec::from_iter(sent), Vec::from_iter(received));
        check_apart(&sent, &received, ["received layout", "one that is sent, or an earlier one"])?;
        Ok(Self { sent, received })
    }

    /// The region of `items` under each layout, in order.
    pub fn split<'a>(&'a self, items: &'a mut [T]) -> Result<HaloRegions<'a, T>> {
        let (first, length) = (items.as_mut_ptr(), items.len());
        let sent = regions(&self.sent, first, length)?.into_iter().map(ReadRegion).collect();
        Ok((sent, regions(&self.received, first, length)?))
    }

    /// The whole exchange, for a communicator with a topology. The layouts are in the order of its
    /// [neighbours](crate::Comm::sources).
    pub fn exchange<'a>(&'a self, items: &'a mut [T]) -> Result<Operation<HaloRegions<'a, T>>> {
        self.split(items).map(|(sent, received)| op::neighbor_all_to_all_varying(sent, received))
    }
}

/// The items of a slice under one of some [`Regions`].
#[derive(Debug)]
pub struct Region<'a, T> {
    first: *mut T,
    layout: &'a Layout<T>,
    items: PhantomData<&'a mut [T]>,
}

/// A [`Region`] that can only be sent, since others may have its items too.
#[derive(Debug)]
pub struct ReadRegion<'a, T>(Region<'a, T>);

// SAFETY: it is an exclusive borrow of its items, or in a `ReadRegion` a shared one.
unsafe impl<T: Data> Send for Region<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Data> Sync for Region<'_, T> {}

impl<T> sealed::Input for Region<'_, T> {}

impl<T: Data> Input for Region<'_, T> {
    type Item = T;

    #[inline]
    unsafe fn raw(&self, staging: &mut Staging) -> Raw {
        let &Self { first, layout, .. } = self;
        // SAFETY: `split` checked the bounds, no other region writes these items, and the caller keeps the borrow.
        unsafe { staging.source(|| Raw::typed(first.cast(), 1, &layout.datatype), || layout.selection.runs(first)) }
    }
}

impl<T: Receivable> Output for Region<'_, T> {
    #[inline]
    unsafe fn raw_mut(&mut self, staging: &mut Staging) -> Raw {
        let &mut Self { first, layout, .. } = self;
        // SAFETY: as for `raw`. The pointer came from a mutable slice, and no other region has these items.
        unsafe {
            staging.target(
                deliver::<T>,
                || Raw::typed(first.cast(), 1, &layout.datatype),
                || layout.selection.runs(first),
            )
        }
    }
}

impl<T> sealed::Input for ReadRegion<'_, T> {}

impl<T: Data> Input for ReadRegion<'_, T> {
    type Item = T;

    #[inline]
    unsafe fn raw(&self, staging: &mut Staging) -> Raw {
        // SAFETY: passed on to the caller.
        unsafe { self.0.raw(staging) }
    }
}
