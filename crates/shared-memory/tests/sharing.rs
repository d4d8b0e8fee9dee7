//! Files are found only by their own address, and the heap's memory can be mapped a second time.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use rankwire_shared_memory::{Address, FileServer, SharedFile, allocate, free, locate};

#[test]
fn an_address_opens_only_the_file_that_it_was_made_for() {
    let stale = SharedFile::create(8).unwrap().address();
    let _successor = SharedFile::create(8).unwrap();
    assert!(SharedFile::open(stale).is_err());
    assert!(SharedFile::open(Address::default()).is_err());
}

#[test]
fn the_maker_and_each_opener_lock_each_other_out() {
    let made = SharedFile::create(8).unwrap();
    let [first, second] = [(); 2].map(|()| SharedFile::open(made.address()).unwrap());
    first.as_file().lock().unwrap();
    assert!(made.as_file().try_lock().is_err() && second.as_file().try_lock().is_err());
}

#[test]
fn an_asker_that_is_silent_or_has_no_token_does_not_count() {
    let (server, file) = FileServer::create(8).unwrap();
    let mapping = file.map(0..8, 1).unwrap();
    // SAFETY: it has eight bytes, and nothing else uses them yet.
    unsafe { mapping.start().write(7) };
    let address = server.address();
    let _silent =
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(&address.to_string()[1..]).unwrap()).unwrap();
    let maker = std::thread::spawn(move || server.give_one().unwrap());
    let [socket, token]: [u64; 2] = zerocopy::transmute!(address);
    let guess: Address = zerocopy::transmute!([socket, !token]);
    assert!(guess.map(0..8, 1).unwrap_err().to_string().contains("no longer has it"));
    let found = address.map(0..8, 1).unwrap();
    // SAFETY: as above.
    assert_eq!(unsafe { found.start().read() }, 7);
    maker.join().unwrap();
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
        let (location, _file) = locate(start, size).unwrap();
        let again = location.map().unwrap();
        // SAFETY: it has this size, and nothing writes it.
        assert!(unsafe { std::slice::from_raw_parts(again.start(), size) } == vec![mark as u8; size]);
    }
    assert!(locate(made[3], (5 << 20) + 1).is_none());
    assert!(!free(&mut 0));
    assert!(made.into_iter().all(free));
    assert!(locate(made[0], 1).is_none());

    let large = Layout::from_size_align(8 << 20, 8).unwrap();
    let all: Vec<_> = (0..1000).map_while(|_| allocate(large)).collect();
    assert!((1..100).contains(&all.len()), "the heap takes only a few descriptors");
    assert!(all.into_iter().all(free));
    assert!(allocate(large).is_some_and(free));
}
