//! A record for each peer that is in use, in a job of any size.

use alloc::boxed::Box;
use alloc::vec::Vec;

use zerocopy::FromZeros;

use crate::PeerId;

/// Finds a peer's record in constant time, and spends memory only on the peers that have one.
pub struct PeerTable<T> {
    /// It is allocated as zeros, so that its pages take memory only once they are written.
    records: Vec<Option<Box<T>>>,
    used: Vec<PeerId>,
}

impl<T> Default for PeerTable<T> {
    fn default() -> Self {
        Self { records: Vec::new(), used: Vec::new() }
    }
}

impl<T> PeerTable<T> {
    /// The record of `peer`, if it has one.
    #[inline(always)]
    pub fn get(&self, peer: PeerId) -> Option<&T> {
        self.records.get(peer.index())?.as_deref()
    }

    /// The same, to change it.
    #[inline(always)]
    pub fn get_mut(&mut self, peer: PeerId) -> Option<&mut T> {
        self.records.get_mut(peer.index())?.as_deref_mut()
    }

    /// The peers that have a record, in the order in which they got it.
    pub fn peers(&self) -> &[PeerId] {
        &self.used
    }

    /// Each of those, with its record.
    pub fn iter(&self) -> impl Iterator<Item = (PeerId, &T)> {
        self.used.iter().filter_map(|&peer| Some((peer, self.get(peer)?)))
    }

    /// All records. This takes time for every peer up to the highest.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.records.iter_mut().filter_map(Option::as_deref_mut)
    }
}

impl<T: Default> PeerTable<T> {
    /// The record of `peer`, which is made on first use.
    #[inline(always)]
    pub fn record(&mut self, peer: PeerId) -> &mut T {
        if self.get(peer).is_none() {
            return self.add(peer);
        }
        self.get_mut(peer).expect("it was there just now")
    }

    #[cold]
    #[inline(never)]
    fn add(&mut self, peer: PeerId) -> &mut T {
        if peer.index() >= self.records.len() {
            let length = (peer.index() + 1).next_power_of_two();
            let mut longer = FromZeros::new_vec_zeroed(length).expect("no memory is left for the table of peers");
            for peer in &self.used {
                longer[peer.index()] = self.records[peer.index()].take();
            }
            self.records = longer;
        }
        self.used.push(peer);
        self.records[peer.index()].insert(Box::default())
    }
}

#[cfg(test)]
mod tests {
    use alloc::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_growing_table_agrees_with_a_map() {
        let (mut random, mut table, mut map) = (fastrand::Rng::with_seed(1), PeerTable::default(), BTreeMap::new());
        for step in 1..2000 {
            let [changed, read] = [(); 2].map(|()| PeerId(random.u32(0..step)));
            *table.record(changed) += step;
            *map.entry(changed).or_insert(0) += step;
            assert_eq!(table.get(read), map.get(&read));
        }
        assert_eq!(table.peers().len(), map.len());
        assert_eq!(table.iter().map(|(peer, &sum)| (peer, sum)).collect::<BTreeMap<_, _>>(), map);
        assert!(table.values_mut().eq(map.values_mut()));
    }
}
