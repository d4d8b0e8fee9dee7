//! The blocking collectives that return what they receive, and find out the counts themselves.

use std::slice;

use crate::collective::pattern::neighbors;
use crate::data::blocks::counts_of;
use crate::data::buffer::count_of;
use crate::data::types::{blank, blanks};
use crate::error::refuse;
use crate::reduce::Reducer;
use crate::{Blocks, Comm, Input, Output, Receivable, Result, Root, SingleValue, Split, op};

type ItemOf<'a, B> = <&'a B as Input>::Item;

/// Room for blocks of these lengths, which other ranks have named.
pub(super) fn room_for<T: Receivable>(counts: Vec<usize>) -> Result<Split<Vec<T>>> {
    Split::new(blanks(counts.iter().fold(0, |total, &count| count.saturating_add(total)))?, counts)
}

impl Comm<'_> {
    /// Returns once every rank has called it.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.run(op::barrier()).map(drop)
    }

    /// Copies the root's `buffer` to every rank's, which must be as long.
    #[inline]
    pub fn broadcast<'a, B: ?Sized>(&self, buffer: &'a mut B, root: impl Into<Root>) -> Result<()>
    where
        &'a mut B: Output,
    {
        self.run(op::broadcast(buffer, root)).map(drop)
    }

    /// Makes every rank's vector equal to the root's, whatever its length was.
    pub fn broadcast_vec<T: Receivable>(&self, items: &mut Vec<T>, root: impl Into<Root>) -> Result<()> {
        let (root, mut count) = (root.into(), items.len());
        self.broadcast(&mut count, root)?;
        if count != items.len() {
            *items = blanks(count)?;
        }
        self.broadcast(items, root)
    }

    /// At the root, the reduction of every rank's `value`.
    #[inline]
    pub fn reduce<T: SingleValue>(
        &self,
        value: T,
        reducer: impl Reducer<T>,
        root: impl Into<Root>,
    ) -> Result<Option<T>> {
        let (root, mut result) = (root.into(), blank());
        self.run(op::reduce(slice::from_ref(&value), slice::from_mut(&mut result), reducer, root))?;
        Ok(self.is_root(root).then_some(result))
    }

    /// The reduction of every rank's `value`, the same on all to the last bit.
    #[inline]
    pub fn all_reduce<T: SingleValue>(&self, value: T, reducer: impl Reducer<T>) -> Result<T> {
        let mut result = blank();
        self.run(op::all_reduce(slice::from_ref(&value), slice::from_mut(&mut result), reducer))?;
        Ok(result)
    }

    /// Replaces each item of `buffer` with its reduction over all ranks.
    #[inline]
    pub fn all_reduce_in_place<'a, B: ?Sized>(
        &self,
        buffer: &'a mut B,
        reducer: impl Reducer<<&'a mut B as Input>::Item>,
    ) -> Result<()>
    where
        &'a mut B: Output,
    {
        self.run(op::all_reduce_in_place(buffer, reducer)).map(drop)
    }

    /// The reduction of the values of the ranks up to this one.
    pub fn scan<T: SingleValue>(&self, mut value: T, reducer: impl Reducer<T>) -> Result<T> {
        self.run(op::scan_in_place(slice::from_mut(&mut value), reducer))?;
        Ok(value)
    }

    /// The reduction of the values of the ranks before this one, of which rank 0 has none.
    pub fn exclusive_scan<T: SingleValue>(&self, mut value: T, reducer: impl Reducer<T>) -> Result<Option<T>> {
        self.run(op::exclusive_scan_in_place(slice::from_mut(&mut value), reducer))?;
        Ok((self.rank() > 0).then_some(value))
    }

    /// At the root, every rank's `data` in rank order. All must be as long as the root's.
    pub fn gather<'a, B: ?Sized>(&self, data: &'a B, root: impl Into<Root>) -> Result<Option<Vec<ItemOf<'a, B>>>>
    where
        &'a B: Input<Item: Receivable>,
    {
        let root = root.into();
        let senders = if self.is_root(root) { self.peers() } else { 0 };
        let mut all = blanks(count_of(&data).saturating_mul(senders))?;
        self.run(op::gather(data, &mut all, root))?;
        Ok(self.is_root(root).then_some(all))
    }

    /// At the root, every rank's `data`, of any length, in rank order.
    pub fn gather_varying<'a, B: ?Sized>(
        &self,
        data: &'a B,
        root: impl Into<Root>,
    ) -> Result<Option<Split<Vec<ItemOf<'a, B>>>>>
    where
        &'a B: Input<Item: Receivable>,
    {
        let root = root.into();
        let mut all = room_for(self.gather::<usize>(&count_of(&data), root)?.unwrap_or_default())?;
        self.run(op::gather_varying(data, &mut all, root))?;
        Ok(self.is_root(root).then_some(all))
    }

    /// This rank's equal share of the root's `data`. The other ranks' `data` is ignored.
    pub fn scatter<'a, B: ?Sized>(&self, data: &'a B, root: impl Into<Root>) -> Result<Vec<ItemOf<'a, B>>>
    where
        &'a B: Input<Item: Receivable>,
    {
        let (root, mut total) = (root.into(), count_of(&data));
        self.broadcast(&mut total, root)?;
        let receives = matches!(root, Root::Rank(_));
        if receives && !total.is_multiple_of(self.size()) {
            refuse!(Count, "{total} items cannot be cut into {} equal blocks", self.size());
        }
        let mut share = blanks(if receives { total / self.size() } else { 0 })?;
        self.run(op::scatter(data, &mut share, root))?;
        Ok(share)
    }

    /// This rank's block of the root's `data`. The other ranks' `data` is ignored.
    pub fn scatter_varying<B: Blocks<Item: Receivable>>(&self, data: B, root: impl Into<Root>) -> Result<Vec<B::Item>> {
        let (root, mut count) = (root.into(), 0);
        let counts = if self.is_root(root) { counts_of(&data, self.peers())? } else { Vec::new() };
        self.run(op::scatter(counts, slice::from_mut(&mut count), root))?;
        let mut block = blanks(count)?;
        self.run(op::scatter_varying(data, &mut block, root))?;
        Ok(block)
    }

    /// Every rank's `data` in rank order. All must be equally long.
    pub fn all_gather<'a, B: ?Sized>(&self, data: &'a B) -> Result<Vec<ItemOf<'a, B>>>
    where
        &'a B: Input<Item: Receivable>,
    {
        let mut all = blanks(count_of(&data).saturating_mul(self.peers()))?;
        self.run(op::all_gather(data, &mut all))?;
        Ok(all)
    }

    /// Every rank's `data`, of any length, in rank order.
    pub fn all_gather_varying<'a, B: ?Sized>(&self, data: &'a B) -> Result<Split<Vec<ItemOf<'a, B>>>>
    where
        &'a B: Input<Item: Receivable>,
    {
        let mut all = room_for(self.all_gather::<usize>(&count_of(&data))?)?;
        self.run(op::all_gather_varying(data, &mut all))?;
        Ok(all)
    }

    /// This rank's equal share of every rank's `data`, in rank order.
    pub fn all_to_all<'a, B: ?Sized>(&self, data: &'a B) -> Result<Vec<ItemOf<'a, B>>>
    where
        &'a B: Input<Item: Receivable>,
    {
        let mut all = blanks(count_of(&data))?;
        self.run(op::all_to_all(data, &mut all))?;
        Ok(all)
    }

    /// This rank's block, of any length, of every rank's `data`, in rank order.
    pub fn all_to_all_varying<B: Blocks<Item: Receivable>>(&self, data: B) -> Result<Split<Vec<B::Item>>> {
        let mut all = room_for(self.all_to_all(&counts_of(&data, self.peers())?)?)?;
        self.run(op::all_to_all_varying(data, &mut all))?;
        Ok(all)
    }

    /// The `data`, of any length, of each neighbour in the topology. A missing neighbour's block is empty.
    pub fn neighbor_all_gather_varying<'a, B: ?Sized>(&self, data: &'a B) -> Result<Split<Vec<ItemOf<'a, B>>>>
    where
        &'a B: Input<Item: Receivable>,
    {
        let mut counts = vec![0; neighbors(self)?.sources.len()];
        self.run(op::neighbor_all_gather(&count_of(&data), &mut counts))?;
        let mut all = room_for(counts)?;
        self.run(op::neighbor_all_gather_varying(data, &mut all))?;
        Ok(all)
    }

    /// This rank's block, of any length, of each neighbour's `data`. A missing neighbour's block is empty.
    pub fn neighbor_all_to_all_varying<B: Blocks<Item: Receivable>>(&self, data: B) -> Result<Split<Vec<B::Item>>> {
        let neighbors = neighbors(self)?;
        let mut counts = vec![0; neighbors.sources.len()];
        self.run(op::neighbor_all_to_all(counts_of(&data, neighbors.destinations.len())?, &mut counts))?;
        let mut all = room_for(counts)?;
        self.run(op::neighbor_all_to_all_varying(data, &mut all))?;
        Ok(all)
    }
}
