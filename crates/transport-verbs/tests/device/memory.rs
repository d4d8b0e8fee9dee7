//! Remote memory, and memory that changes under the adapter.

use std::{ptr, slice};

use rankwire_transport::kit::{self, Recorder};
use rankwire_transport::{Operation, PeerId, Region, Rights, Transport};
use rankwire_transport_verbs::VerbsTransport;
use rankwire_transport_verbs::layer::Device;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use crate::{assert_says, links, loss, run, send};

fn expose(link: &mut VerbsTransport, bytes: &mut [u8], rights: Rights) -> Region {
    // SAFETY: each test keeps the bytes until it has withdrawn them or dropped the link.
    unsafe { link.remote_memory(PeerId(0)).unwrap().expose(bytes.as_mut_ptr(), bytes.len(), rights) }.unwrap()
}

/// Waits until it has completed or rank 1 is down.
fn perform(link: &mut VerbsTransport, recorder: &mut Recorder, region: Region, operation: Operation) -> bool {
    // SAFETY: the operation ends before this returns.
    assert!(unsafe { link.remote_memory(PeerId(1)).unwrap().start(PeerId(1), region, operation, 5) });
    run(link, recorder, |_, recorder| !recorder.completed.is_empty() || !recorder.lost.is_empty());
    recorder.completed.pop() == Some(5)
}

fn read(link: &mut VerbsTransport, recorder: &mut Recorder, region: Region, into: &mut [u8]) -> bool {
    perform(link, recorder, region, Operation::Read { into: into.as_mut_ptr(), length: into.len() })
}

#[test]
fn the_kit_passes() {
    let Some(links) = links() else { return };
    kit::check_remote_memory(links, 1).unwrap();
}

/// The owner never polls.
#[test]
fn a_read_past_the_largest_message_is_split() {
    let Some([mut reader, mut owner]) = links() else { return };
    let port = &reader.selection().port;
    let length = Device::open(&port.device).unwrap().limits(port.number).unwrap().largest_message as usize + 4099;
    let (mut there, mut here) = (vec![0; length], vec![1; length]);
    (0..length).step_by(1021).for_each(|index| there[index] = (index % 251) as u8);
    let region = expose(&mut owner, &mut there, Rights::Read);
    assert!(read(&mut reader, &mut Recorder::default(), region, &mut here));
    drop(owner);
    assert!(here == there);
}

#[test]
fn memory_that_is_withdrawn_or_only_readable_is_refused() {
    for is_withdrawn in [true, false] {
        let mut bytes = [1; 64];
        let Some([mut writer, mut owner]) = links() else { return };
        let region = expose(&mut owner, &mut bytes, if is_withdrawn { Rights::All } else { Rights::Read });
        if is_withdrawn {
            owner.remote_memory(PeerId(0)).unwrap().withdraw(region);
        }
        let mut recorder = Recorder::default();
        assert!(!perform(&mut writer, &mut recorder, region, Operation::Write { from: [2; 8].as_ptr(), length: 8 }));
        assert_says(&loss(&mut writer, &mut recorder), &["node1", "refused access"]);
        assert_eq!(bytes, [1; 64]);
    }
}

#[test]
fn new_pages_at_an_old_address_are_the_ones_used() {
    const LENGTH: usize = 64 << 10;
    let Some([mut reader, mut owner]) = links() else { return };
    let (protection, mut start) = (ProtFlags::READ | ProtFlags::WRITE, ptr::null_mut());
    for (value, flags) in [(1, MapFlags::PRIVATE), (2, MapFlags::PRIVATE | MapFlags::FIXED)] {
        // SAFETY: the second mapping replaces the first, which is no longer borrowed.
        let (there, here) = unsafe {
            start = mmap_anonymous(start, 2 * LENGTH, protection, flags).unwrap();
            slice::from_raw_parts_mut(start.cast::<u8>(), 2 * LENGTH).split_at_mut(LENGTH)
        };
        there.fill(value);
        let region = expose(&mut owner, there, Rights::Read);
        assert!(read(&mut reader, &mut Recorder::default(), region, here));
        owner.remote_memory(PeerId(0)).unwrap().withdraw(region);
        assert!(*here == [value; LENGTH]);
    }
    // SAFETY: nothing uses the mapping now.
    unsafe { munmap(start, 2 * LENGTH) }.unwrap();
}

#[test]
fn a_fork_disturbs_neither_connections_nor_exposed_memory() {
    let (mut there, mut here, mut recorder) = (vec![1; 20_000], vec![0; 20_000], Recorder::default());
    let Some([mut first, mut second]) = links() else { return };
    assert!(send(&mut first, &mut recorder, 1, &[1; 1000]));
    let region = expose(&mut second, &mut there, Rights::Read);
    // SAFETY: the child only frees memory, which the C library allows after a fork, and exits.
    unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            drop((first, second));
            libc::_exit(0);
        }
        there.fill(2);
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
    assert!(read(&mut first, &mut recorder, region, &mut here) && send(&mut first, &mut recorder, 1, &[2; 1000]));
    run(&mut second, &mut recorder, |_, recorder| recorder.frames.len() == 2);
    assert!(here == [2; 20_000] && recorder.frames[1].payload == [2; 1000]);
}
