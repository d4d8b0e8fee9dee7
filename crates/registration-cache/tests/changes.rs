//! The cache against the real kernel. A registration here is a copy of its pages' first bytes, and every change of a page
//! gives it another first byte, so a stale registration differs from the memory.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "each test changes only mappings that it has made")]

use std::alloc::Layout;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{slice, thread};

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE};
use rankwire_registration_cache::Cache;
use rustix::param::page_size;

struct Snapshot {
    start: usize,
    first_bytes: Vec<u8>,
}

/// The tests take turns, as the changes of one would fill the log under another.
fn cache(limit: usize) -> Option<(Cache<Snapshot>, MutexGuard<'static, ()>)> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let skip = |why| {
        assert!(std::env::var_os("CI").is_none(), "CI is set, but {why}");
        eprintln!("skipped: {why}");
    };
    Some((Cache::new(limit).map_err(skip).ok()?, turn))
}

fn map(place: *mut u8, pages: usize, flags: i32) -> *mut u8 {
    let start =
        unsafe { libc::mmap(place.cast(), pages * page_size(), PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    start.cast()
}

fn page(start: *mut u8, index: usize) -> *mut u8 {
    start.wrapping_add(index * page_size())
}

fn fill(start: *mut u8, pages: usize, value: u8) {
    (0..pages).for_each(|index| unsafe { page(start, index).write(value) });
}

fn first_bytes(start: *mut u8, length: usize) -> Vec<u8> {
    unsafe { slice::from_raw_parts(start, length) }.iter().step_by(page_size()).copied().collect()
}

/// Looks up the pages, and checks what it gets against them.
#[track_caller]
fn get(cache: &mut Cache<Snapshot>, start: *mut u8, pages: usize) -> Option<Arc<Snapshot>> {
    let register =
        |start: *mut u8, length| Some(Snapshot { start: start.addr(), first_bytes: first_bytes(start, length) });
    let found = cache.get(start.wrapping_add(1), pages * page_size() - 2, register)?;
    let registered = &found.first_bytes[(start.addr() - found.start) / page_size()..][..pages];
    assert_eq!(registered, first_bytes(start, pages * page_size()), "the registration is stale");
    Some(found)
}

#[test]
fn a_buffer_and_its_parts_are_registered_once() {
    let Some((mut cache, _turn)) = cache(usize::MAX) else { return };
    let start = map(null_mut(), 32, MAP_PRIVATE);
    for index in 0..1000 {
        get(&mut cache, page(start, index % 16), 32 - index % 16).unwrap();
    }
    assert_eq!(cache.registrations(), 1);
}

#[test]
fn no_seeded_change_is_missed() {
    const PAGES: usize = 64;
    let Some((mut cache, _turn)) = cache(usize::MAX) else { return };
    let (start, mut random) = (map(null_mut(), PAGES, MAP_PRIVATE), fastrand::Rng::with_seed(1));
    let mut some_pages = || {
        let first = random.usize(..PAGES);
        (page(start, first), random.usize(1..=PAGES - first), random.u8(..5))
    };
    for value in (1..=u8::MAX).cycle().take(2000) {
        let (place, pages, kind) = some_pages();
        let (raw, length) = (place.cast(), pages * page_size());
        let moving = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        match kind {
            0 => _ = map(place, pages, MAP_PRIVATE | MAP_FIXED),
            1 => assert_eq!(unsafe { libc::madvise(raw, length, libc::MADV_DONTNEED) }, 0),
            2 => assert_eq!(unsafe { libc::madvise(raw, length, libc::MADV_FREE) }, 0),
            3 => assert_eq!(
                unsafe { libc::mremap(map(null_mut(), pages, MAP_PRIVATE).cast(), length, length, moving, raw) },
                raw
            ),
            _ => unsafe {
                let segment = libc::shmget(libc::IPC_PRIVATE, length, 0o600);
                assert_eq!(libc::shmat(segment, raw, libc::SHM_REMAP), raw);
                libc::shmctl(segment, libc::IPC_RMID, null_mut());
                map(place, pages, MAP_PRIVATE | MAP_FIXED);
            },
        }
        fill(place, pages, value);
        for _ in 0..4 {
            let (place, pages, _) = some_pages();
            get(&mut cache, place, pages).unwrap();
        }
    }
    assert!(cache.registrations() < 6000, "{} of 8000 lookups registered", cache.registrations());
}

#[test]
fn a_change_is_seen_after_one_of_two_overlapping_registrations_was_dropped() {
    let Some((mut cache, _turn)) = cache(usize::MAX) else { return };
    let start = map(null_mut(), 15, MAP_PRIVATE);
    let change = |index| {
        assert_eq!(unsafe { libc::madvise(page(start, index).cast(), page_size(), libc::MADV_DONTNEED) }, 0);
        fill(page(start, index), 1, 1);
    };
    get(&mut cache, start, 10).unwrap();
    get(&mut cache, page(start, 5), 10).unwrap();
    change(12);
    get(&mut cache, page(start, 6), 2).unwrap();
    change(9);
    get(&mut cache, start, 10).unwrap();
}

#[test]
fn the_shared_heap_is_registered_once_until_its_pages_are_given_back() {
    let Some((mut cache, _turn)) = cache(usize::MAX) else { return };
    // Too large to be kept as a spare.
    let layout = Layout::from_size_align(33 << 20, page_size()).unwrap();
    for value in 1..=3 {
        let start = rankwire_shared_memory::allocate(layout).unwrap();
        fill(start, 8, value);
        let [registration, _] = [0, 2].map(|first| get(&mut cache, page(start, first), 8 - first).unwrap());
        assert_eq!(cache.registrations(), value.into());
        assert!(rankwire_shared_memory::free(start));
        if value == 3 {
            cache.drop_changed();
            assert_eq!(Arc::strong_count(&registration), 1);
        }
    }
}

#[test]
fn a_mapping_of_which_a_part_is_registered_can_still_be_moved() {
    let Some((mut cache, _turn)) = cache(usize::MAX) else { return };
    let (start, target, length) = (map(null_mut(), 8, MAP_PRIVATE), map(null_mut(), 16, MAP_PRIVATE), 8 * page_size());
    let registration = get(&mut cache, page(start, 2), 2).unwrap();
    let moving = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    assert_eq!(unsafe { libc::mremap(start.cast(), length, 2 * length, moving, target) }, target.cast());
    cache.drop_changed();
    assert_eq!(Arc::strong_count(&registration), 1);
}

#[test]
fn a_heap_that_shrinks_and_grows_again_is_registered_again() {
    let Some((mut cache, _turn)) = cache(usize::MAX) else { return };
    // Only the main thread's allocations move the break, and it is waiting for the tests.
    let length = 9 * page_size() as isize;
    for value in 1..4 {
        let end = unsafe { libc::sbrk(length) }.cast::<u8>();
        let start = end.map_addr(|address| address.next_multiple_of(page_size()));
        fill(start, 8, value);
        get(&mut cache, start, 8).unwrap();
        if unsafe { libc::sbrk(0) } != end.wrapping_offset(length).cast() {
            return;
        }
        unsafe { libc::sbrk(-length) };
    }
}

/// One thread's `munmap` frees the addresses before it is reported, and the other may be given them at once.
#[test]
fn threads_that_get_each_others_addresses_get_no_stale_registration() {
    let Some((cache, _turn)) = cache(usize::MAX) else { return };
    let cache = Mutex::new(cache);
    thread::scope(|scope| {
        for value in 1..=3 {
            let cache = &cache;
            scope.spawn(move || {
                for _ in 0..1000 {
                    let start = map(null_mut(), 5, MAP_PRIVATE);
                    fill(start, 5, value);
                    get(&mut cache.lock().unwrap(), start, 5);
                    unsafe { libc::munmap(start.cast(), 5 * page_size()) };
                }
            });
        }
    });
    assert!(cache.into_inner().unwrap().registrations() > 1000);
}

#[test]
fn more_changes_than_the_log_holds_hide_none() {
    let Some((mut cache, _turn)) = cache(usize::MAX) else { return };
    let start = map(null_mut(), 2, MAP_PRIVATE);
    get(&mut cache, start, 1).unwrap();
    for index in [0].into_iter().chain([1; 5000]) {
        unsafe { libc::madvise(page(start, index).cast(), page_size(), libc::MADV_DONTNEED) };
    }
    fill(start, 1, 9);
    get(&mut cache, start, 1).unwrap();
}

#[test]
fn shared_memory_and_a_forked_child_get_nothing() {
    let Some((mut cache, _turn)) = cache(usize::MAX) else { return };
    let start = map(null_mut(), 4, MAP_PRIVATE);
    map(page(start, 3), 1, MAP_SHARED | MAP_FIXED);
    assert!(get(&mut cache, start, 3).is_some() && get(&mut cache, start, 4).is_none());
    let (child, mut status) = (unsafe { libc::fork() }, -1);
    if child == 0 {
        let is_refused = get(&mut cache, start, 3).is_none();
        unsafe { libc::_exit(libc::munmap(start.cast(), page_size()) | i32::from(!is_refused)) };
    }
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    assert!(get(&mut cache, start, 3).is_some() && cache.registrations() == 1);
}

#[test]
fn the_least_recently_used_makes_room_and_a_refused_registration_empties_the_cache() {
    let Some((mut cache, _turn)) = cache(4 * page_size()) else { return };
    let start = map(null_mut(), 6, MAP_PRIVATE);
    let held = [0, 2, 0, 4].map(|index| get(&mut cache, page(start, index), 2).unwrap());
    assert_eq!(held.each_ref().map(Arc::strong_count), [3, 1, 3, 2]);
    assert!(get(&mut cache, start, 5).is_none());

    let mut users_of_the_last = Vec::new();
    let refuse = |_, _| {
        users_of_the_last.push(Arc::strong_count(&held[3]));
        None
    };
    assert!(cache.get(page(start, 2), 1, refuse).is_none());
    assert_eq!(users_of_the_last, [2, 1]);
}
