//! A record for each peer that is in use, in a job of any size.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::PeerId;

/// A host has up to this many ranks, so in a job placed in blocks no two of them want the same place.
const PLACES: usize = 256;

/// Finds a peer's record at once if it was used lately, and spends memory only on the peers that have one.
///
/// A record lies in the place that its peer's number gives, until another peer needs that place. So a message takes at
/// most one search, and in a job of up to 256 ranks none.
pub struct PeerTable<T> {
    recent: Box<Recent<T>>,
    /// The records that have ever had to leave their places. One that is back there has `None`.
    displaced: BTreeMap<PeerId, Option<Box<T>>>,
    used: Vec<PeerId>,
}

/// Invariant: a place has a record if it is the [`place_of`] its peer.
struct Recent<T> {
    peers: [PeerId; PLACES],
    records: [Option<Box<T>>; PLACES],
}

#[inline(always)]
fn place_of(peer: PeerId) -> usize {
    peer.index() % PLACES
}

impl<T> Default for PeerTable<T> {
    fn default() -> Self {
        let peers = core::array::from_fn(|place| PeerId(place as u32 + 1));
        let recent = Box::new(Recent { peers, records: [const { None }; PLACES] });
        Self { recent, displaced: BTreeMap::new(), used: Vec::new() }
    }
}

impl<T> PeerTable<T> {
    #[inline(always)]
    fn is_recent(&self, peer: PeerId) -> bool {
        self.recent.peers[place_of(peer)] == peer
    }

    /// The record of `peer`, if it has one.
    #[inline(always)]
    pub fn get(&self, peer: PeerId) -> Option<&T> {
        if !self.is_recent(peer) {
            return self.search(peer);
        }
        // SAFETY: by the invariant of `Recent`.
        Some(unsafe { self.recent.records[place_of(peer)].as_deref().unwrap_unchecked() })
    }

    /// The same, to change it.
    #[inline(always)]
    pub fn get_mut(&mut self, peer: PeerId) -> Option<&mut T> {
        if !self.is_recent(peer) {
            return self.bring_back(peer);
        }
        // SAFETY: by the invariant of `Recent`.
        Some(unsafe { self.recent.records[place_of(peer)].as_deref_mut().unwrap_unchecked() })
    }

    #[cold]
    #[inline(never)]
    fn search(&self, peer: PeerId) -> Option<&T> {
        self.displaced.get(&peer)?.as_deref()
    }

    #[cold]
    #[inline(never)]
    fn bring_back(&mut self, peer: PeerId) -> Option<&mut T> {
        let record = self.displaced.get_mut(&peer)?.take()?;
        Some(self.put(peer, record))
    }

    fn put(&mut self, peer: PeerId, record: Box<T>) -> &mut T {
        let (Recent { peers, records }, place) = (&mut *self.recent, place_of(peer));
        let (before, held) = (core::mem::replace(&mut peers[place], peer), &mut records[place]);
        if let Some(record) = held.replace(record) {
            self.displaced.insert(before, Some(record));
        }
        held.as_deref_mut().expect("it was put there just now")
    }

    /// The peers that have a record, in the order in which they got it.
    pub fn peers(&self) -> &[PeerId] {
        &self.used
    }

    /// Each of those, with its record.
    pub fn iter(&self) -> impl Iterator<Item = (PeerId, &T)> {
        self.used.iter().filter_map(|&peer| Some((peer, self.get(peer)?)))
    }

    /// All records, in any order.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.recent.records.iter_mut().chain(self.displaced.values_mut()).filter_map(Option::as_deref_mut)
    }
}

impl<T: Default> PeerTable<T> {
    /// The record of `peer`, which is made on first use.
    #[inline(always)]
    pub fn record(&mut self, peer: PeerId) -> &mut T {
        if !self.is_recent(peer) {
            return self.bring_back_or_add(peer);
        }
        self.get_mut(peer).expect("it is recent")
    }

    #[cold]
    #[inline(never)]
    fn bring_back_or_add(&mut self, peer: PeerId) -> &mut T {
        let record = self.displaced.get_mut(&peer).and_then(Option::take).unwrap_or_else(|| {
            self.used.push(peer);
            Box::default()
        });
        self.put(peer, record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_table_agrees_with_a_map() {
        let (mut random, mut table, mut map) = (fastrand::Rng::with_seed(1), PeerTable::default(), BTreeMap::new());
        for step in 1..2000 {
            let [changed, read, borrowed] = [(); 3].map(|()| PeerId(random.u32(0..step)));
            *table.record(changed) += step;
            *map.entry(changed).or_insert(0) += step;
            assert_eq!(table.get(read), map.get(&read));
            assert_eq!(table.get_mut(borrowed), map.get_mut(&borrowed));
        }
        assert_eq!(table.peers().len(), map.len());
        assert_eq!(table.iter().map(|(peer, &sum)| (peer, sum)).collect::<BTreeMap<_, _>>(), map);
        assert_eq!(table.values_mut().map(|sum| *sum).sum::<u32>(), (1..2000).sum());
    }
}
