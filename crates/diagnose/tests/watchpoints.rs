//! The processor's watchpoints, where the kernel lends them.
#![cfg(feature = "std")]

use std::hint::black_box;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rankwire_diagnose::memory::{Trigger, Watchpoint, ignore_this_thread};

#[test]
fn a_watchpoint_sees_the_programs_accesses_to_its_word_and_no_others() {
    let words = [const { AtomicU32::new(0) }; 3];
    let start = words.as_ptr().addr();
    let Some(mut loads) = Watchpoint::set(&(start..start + 8), Trigger::LoadsAndStores) else {
        return eprintln!("skipped: this system gives a process no watchpoints");
    };
    let mut stores = Watchpoint::set(&(start + 8..start + 12), Trigger::Stores).unwrap();
    let mut hits = || (loads.take_hits().len(), stores.take_hits().len());
    words[1].store(1, Relaxed);
    assert_eq!(hits(), (0, 0));
    black_box([words[0].load(Relaxed), words[2].load(Relaxed)]);
    assert_eq!(hits(), (1, 0));
    std::thread::scope(|threads| drop(threads.spawn(|| black_box(words[0].load(Relaxed)))));
    assert_eq!(hits(), (1, 0));
    ignore_this_thread(true);
    words[0].store(1, Relaxed);
    assert_eq!(hits(), (0, 0));
    ignore_this_thread(false);
    words[0].store(2, Relaxed);
    words[2].store(2, Relaxed);
    assert_eq!(hits(), (1, 1));
    (0..100).for_each(|value| words[0].store(value, Relaxed));
    assert!(loads.is_spent());
}
