//! The end of the last cache, which takes a process with no other.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "it changes only a mapping that it has made")]

use std::ptr::null_mut;
use std::{fs, thread};

use libc::{MAP_ANONYMOUS, MAP_PRIVATE, PROT_READ, PROT_WRITE};
use rankwire_registration_cache::Cache;
use rustix::param::page_size;

fn has_thread() -> bool {
    let mut threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    threads.any(|thread| fs::read(thread.path().join("comm")).is_ok_and(|name| name == b"rankwire-memory\n"))
}

#[test]
fn the_thread_ends_and_unmapping_goes_on_though_a_child_has_the_descriptor() {
    for _ in 0..2 {
        let mut cache = match Cache::new(usize::MAX) {
            Ok(cache) => cache,
            Err(why) if std::env::var_os("CI").is_none() => return eprintln!("skipped: {why}"),
            Err(why) => panic!("CI is set, but {why}"),
        };
        let length = 2 * page_size();
        unsafe {
            let start = libc::mmap(null_mut(), length, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | MAP_PRIVATE, -1, 0);
            assert!(cache.get(start.cast(), length, |_, _| Some(())).is_some() && has_thread());
            assert_eq!(libc::mprotect(start, page_size(), PROT_READ), 0);
            let child = libc::fork();
            if child == 0 {
                // Its end also ends a parent's hang.
                libc::_exit(libc::sleep(60) as i32);
            }
            drop(cache);
            assert_eq!(libc::munmap(start, length), 0);
            let mut status = 0;
            assert_eq!((libc::kill(child, libc::SIGKILL), libc::waitpid(child, &mut status, 0)), (0, child));
            assert!(libc::WIFSIGNALED(status), "the unmapping waited for the child");
        }
        // A thread that has been joined is still listed for a moment.
        assert!((0..100_000).any(|_| {
            thread::yield_now();
            !has_thread()
        }));
    }
}
