//! Remote memory, on loopback.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rankwire_transport::{Operation, PeerId, Region, RemoteMemory, Rights, kit};

use crate::loopback::{join, listen, poll_until};

#[test]
fn the_kit_passes() {
    assert_eq!(kit::check_remote_memory(join([0, 1].map(listen)), 1), Ok(()));
}

#[test]
fn a_target_that_makes_no_calls_is_served_and_its_own_atomics_count_too() {
    let (counter, mut olds) = (AtomicU64::new(0), [0; 500]);
    let [mut first, mut second] = join([0, 1].map(listen));
    // SAFETY: the counter outlives the links.
    let region = unsafe { second.expose(counter.as_ptr().cast(), 8, Rights::All) }.unwrap();
    for old in &mut olds {
        // SAFETY: the array outlives the links, and is left alone.
        assert!(unsafe { first.start(PeerId(1), region, Operation::FetchAdd { addend: 1 << 32, old }, 0) });
    }
    let mut own = 0;
    while counter.fetch_add(1, SeqCst) >> 32 < 500 {
        own += 1;
    }
    poll_until(&mut first, |seen| seen.completed.len() == 500);
    assert_eq!(counter.load(SeqCst), (500 << 32) + own + 1);
}

#[test]
fn ten_ranks_read_each_other_at_once() {
    const LENGTH: usize = 300_001;
    let mut sources: [_; 10] = std::array::from_fn(|rank| vec![rank as u8 + 1; LENGTH]);
    let mut copies = sources.each_ref().map(|_| vec![0; 10 * LENGTH]);
    let mut links = join(std::array::from_fn::<_, 10, _>(|rank| listen(rank as u32)));
    // SAFETY: the vectors outlive the links, and are left alone until all has completed.
    let regions: [_; 10] =
        std::array::from_fn(|rank| unsafe { links[rank].expose(sources[rank].as_mut_ptr(), LENGTH, Rights::Read) });
    for (me, link) in links.iter_mut().enumerate() {
        for peer in (0..10).filter(|&peer| peer != me) {
            let read = Operation::Read { into: copies[me].as_mut_ptr().wrapping_add(peer * LENGTH), length: LENGTH };
            // SAFETY: as above.
            assert!(unsafe { link.start(PeerId(peer as u32), regions[peer].unwrap(), read, 0) });
        }
    }
    for (me, link) in links.iter_mut().enumerate() {
        poll_until(link, |seen| seen.completed.len() == 9);
        assert!(copies[me].chunks(LENGTH).enumerate().all(|(peer, copy)| peer == me || copy == sources[peer]));
    }
}

#[test]
fn a_write_outside_what_is_exposed_loses_the_peer_and_changes_nothing() {
    for (rights, is_withdrawn, offset) in [(Rights::Read, false, 0), (Rights::All, true, 0), (Rights::All, false, 1)] {
        let mut memory = [0u8; 16];
        let [mut first, mut second] = join([0, 1].map(listen));
        // SAFETY: the array outlives the links.
        let region = unsafe { second.expose(memory.as_mut_ptr(), 8, rights) }.unwrap();
        if is_withdrawn {
            second.withdraw(region);
        }
        let target = Region { address: region.address + offset, ..region };
        // SAFETY: the bytes are static.
        assert!(unsafe {
            first.start(PeerId(1), target, Operation::Write { from: b"12345678".as_ptr(), length: 8 }, 0)
        });
        let seen = poll_until(&mut first, |seen| !seen.lost.is_empty());
        assert!(seen.completed.is_empty() && seen.lost[0].1.0.contains("key, rights or bounds"), "{seen:?}");
        assert_eq!(memory, [0; 16]);
    }
}
