//! Any key may be given to a table.

use rankwire_slab::{Key, Table};

/// Unlike a key of `key!`, it can have any generation, as a handle from a C program can.
#[derive(Clone, Copy)]
struct Handle(u64);

impl Key for Handle {
    fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    fn to_bits(self) -> u64 {
        self.0
    }
}

#[test]
fn a_stale_key_does_not_reach_the_next_value_in_its_place() {
    let mut table = Table::<Handle, _>::new();
    let stale = table.insert("first");
    assert_eq!(table.remove(stale), Some("first"));
    let fresh = table.insert("second");
    assert_eq!((table.get(stale).copied(), table.remove(stale)), (None, None));
    assert_eq!(table.get(fresh), Some(&"second"));
}

#[test]
fn invented_keys_find_and_remove_nothing() {
    let mut table = Table::<Handle, _>::new();
    let (kept, removed) = (table.insert(1), table.insert(2));
    table.remove(removed);
    // The last has the generation that the vacant entry has now.
    for invented in [0, 1, u64::MAX, 1 << 32 | 2, 3 << 32, removed.0 + (1 << 32)].map(Handle) {
        assert_eq!((table.get(invented).copied(), table.remove(invented)), (None, None), "{:x}", invented.0);
    }
    let (third, fourth) = (table.insert(3), table.insert(4));
    assert_eq!([kept, third, fourth].map(|key| table[key]), [1, 3, 4]);
}
