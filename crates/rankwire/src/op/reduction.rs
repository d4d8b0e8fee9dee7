//! The collectives that combine the ranks' data, item by item.

use rankwire_objects::collective::Reducing;

use super::movement::collective;
use crate::collective::pattern::Pattern;
use crate::reduce::Reducer;
use crate::request::operation::{Form, Read, ReadWhole, Written, WrittenWhole};
use crate::{Data, Input, Operation, Output, Root, Split, packed_size};

#[inline(always)]
fn reducing<T: Data>(reducing: Reducing, reducer: impl Reducer<T>, in_place: bool) -> Form {
    collective::<T>(Pattern::Reducing(reducing, reducer.combiner()), in_place)
}

fn shares<B: Input>(blocks: &Split<B>) -> Reducing {
    Reducing::Scatter(Some(blocks.counts().iter().map(|count| count * packed_size::<B::Item>()).collect()))
}

/// The root gets the reduction of every rank's `data`.
#[inline]
pub fn reduce<S: Input, R: Output<Item = S::Item>>(
    data: S,
    into: R,
    reducer: impl Reducer<S::Item>,
    root: impl Into<Root>,
) -> Operation<(S, R)> {
    let form = collective::<S::Item>(Pattern::Reduce(root.into(), reducer.combiner()), false);
    Operation::both::<Read, Written>(data, into, form)
}

/// A [`reduce`] whose result replaces the root's data.
#[inline]
pub fn reduce_in_place<B: Output>(buffer: B, reducer: impl Reducer<B::Item>, root: impl Into<Root>) -> Operation<B> {
    let form = collective::<B::Item>(Pattern::Reduce(root.into(), reducer.combiner()), true);
    Operation::receiving::<Written>(buffer, form)
}

/// Every rank gets the reduction of every rank's `data`, the same to the last bit.
#[inline]
pub fn all_reduce<S: Input, R: Output<Item = S::Item>>(
    data: S,
    into: R,
    reducer: impl Reducer<S::Item>,
) -> Operation<(S, R)> {
    Operation::both::<Read, Written>(data, into, reducing(Reducing::ToAll, reducer, false))
}

/// An [`all_reduce`] whose result replaces the data.
#[inline]
pub fn all_reduce_in_place<B: Output>(buffer: B, reducer: impl Reducer<B::Item>) -> Operation<B> {
    Operation::receiving::<Written>(buffer, reducing(Reducing::ToAll, reducer, true))
}

/// Each rank gets the reduction of the `data` of the ranks up to itself.
#[inline]
pub fn scan<S: Input, R: Output<Item = S::Item>>(
    data: S,
    into: R,
    reducer: impl Reducer<S::Item>,
) -> Operation<(S, R)> {
    Operation::both::<Read, Written>(data, into, reducing(Reducing::Scan, reducer, false))
}

/// A [`scan`] whose result replaces the data.
#[inline]
pub fn scan_in_place<B: Output>(buffer: B, reducer: impl Reducer<B::Item>) -> Operation<B> {
    Operation::receiving::<Written>(buffer, reducing(Reducing::Scan, reducer, true))
}

/// Each rank gets the reduction of the `data` of the ranks before itself. Rank 0's buffer is left alone.
#[inline]
pub fn exclusive_scan<S: Input, R: Output<Item = S::Item>>(
    data: S,
    into: R,
    reducer: impl Reducer<S::Item>,
) -> Operation<(S, R)> {
    Operation::both::<Read, Written>(data, into, reducing(Reducing::ExclusiveScan, reducer, false))
}

/// An [`exclusive_scan`] whose result replaces the data.
#[inline]
pub fn exclusive_scan_in_place<B: Output>(buffer: B, reducer: impl Reducer<B::Item>) -> Operation<B> {
    Operation::receiving::<Written>(buffer, reducing(Reducing::ExclusiveScan, reducer, true))
}

/// Each rank gets its equal share of the reduction of every rank's `data`.
#[inline]
pub fn reduce_scatter<S: Input, R: Output<Item = S::Item>>(
    data: S,
    into: R,
    reducer: impl Reducer<S::Item>,
) -> Operation<(S, R)> {
    Operation::both::<Read, Written>(data, into, reducing(Reducing::Scatter(None), reducer, false))
}

/// A [`reduce_scatter`] whose share of the result replaces the start of the data.
#[inline]
pub fn reduce_scatter_in_place<B: Output>(buffer: B, reducer: impl Reducer<B::Item>) -> Operation<B> {
    Operation::receiving::<Written>(buffer, reducing(Reducing::Scatter(None), reducer, true))
}

/// A [`reduce_scatter`] whose shares are the blocks of `data`, which all ranks cut alike.
pub fn reduce_scatter_varying<S: Input, R: Output<Item = S::Item>>(
    data: Split<S>,
    into: R,
    reducer: impl Reducer<S::Item>,
) -> Operation<(Split<S>, R)> {
    let form = reducing(shares(&data), reducer, false);
    Operation::both::<ReadWhole, Written>(data, into, form)
}

/// A [`reduce_scatter_varying`] whose share of the result replaces the start of the data.
pub fn reduce_scatter_varying_in_place<B: Output>(
    buffer: Split<B>,
    reducer: impl Reducer<B::Item>,
) -> Operation<Split<B>> {
    let form = reducing(shares(&buffer), reducer, true);
    Operation::receiving::<WrittenWhole>(buffer, form)
}
