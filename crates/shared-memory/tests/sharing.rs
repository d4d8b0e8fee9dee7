//! Files are found only by their own address, and the heap's memory can be mapped a second time.
#![allow(unsafe_code)]

use std::alloc::Layout;

use rankwire_shared_memory::{Address, SharedFile, allocate, free, locate};

#[test]
fn an_address_opens_only_the_file_that_it_was_made_for() {
    let stale = SharedFile::create(8).unwrap().address();
    let _successor = SharedFile::create(8).unwrap();
    assert!(SharedFile::open(stale).is_err());
    assert!(SharedFile::open(Address::default()).is_err());
}

#[test]
fn sizes_that_would_end_in_a_signal_are_refused() {
    assert!(SharedFile::create(1 << 60).is_err());
    assert!(SharedFile::create(100).unwrap().map(50..101, 1).is_err());
}

#[test]
fn allocations_are_aligned_apart_and_seen_through_their_locations() {
    let layouts = [(1, 1), (5000, 64), (8, 1 << 21), (5 << 20, 64), (3, 4096), (0, 8)];
    let made = layouts.map(|(size, alignment)| allocate(Layout::from_size_align(size, alignment).unwrap()).unwrap());
    for (mark, (&start, (size, alignment))) in made.iter().zip(layouts).enumerate() {
        assert!(start.addr().is_multiple_of(alignment));
        // SAFETY: it has just been allocated.
        unsafe { start.write_bytes(mark as u8, size) };
    }
    for (mark, (&start, (size, _))) in made.iter().zip(layouts).enumerate().filter(|(_, (_, (size, _)))| *size > 0) {
        let again = locate(start, size).unwrap().map().unwrap();
        // SAFETY: it has this size, and nothing writes it.
        assert!(unsafe { std::slice::from_raw_parts(again.start(), size) } == vec![mark as u8; size]);
    }
    assert_eq!(locate(made[3], (5 << 20) + 1), None);
    assert!(!free(&mut 0));
    assert!(made.into_iter().all(free));
    assert_eq!(locate(made[0], 1), None);

    let large = Layout::from_size_align(8 << 20, 8).unwrap();
    let all: Vec<_> = (0..1000).map_while(|_| allocate(large)).collect();
    assert!((1..100).contains(&all.len()), "the heap takes only a few descriptors");
    assert!(all.into_iter().all(free));
    assert!(allocate(large).is_some_and(free));
}
