//! Remote memory, and memory that changes under the adapter.

use std::{ptr, slice};

use rankwire_transport::kit::{self, Recorder};
use rankwire_transport::{Operation, PeerId, Region, Rights, Transport};
use rankwire_transport_verbs::VerbsTransport;
use rankwire_transport_verbs::layer::Device;
use rustix::mm::{
    Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags, madvise, mmap_anonymous, mprotect, mremap_fixed, munmap,
};

use crate::endings::{helper, is_helper};
use crate::{assert_says, connected, links, loss, random_bytes, run, selection, send};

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
    let Some(links) = connected(|_| {}) else { return };
    kit::check_remote_memory(links, 1).unwrap();
}

/// The owner never polls.
#[test]
fn a_read_past_the_largest_message_is_split() {
    let Some([mut reader, mut owner]) = connected(|_| {}) else { return };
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
        let Some([mut writer, mut owner]) = connected(|_| {}) else { return };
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

/// What a long message does: the sender exposes its buffer, the receiver reads it, and the sender withdraws it.
pub fn transfer([reader, owner]: &mut [VerbsTransport; 2], there: &mut [u8], here: &mut [u8]) {
    let region = expose(owner, there, Rights::Read);
    assert!(read(reader, &mut Recorder::default(), region, here));
    owner.remote_memory(PeerId(0)).unwrap().withdraw(region);
    assert!(here == there);
}

#[test]
#[ignore = "another test runs it in a process of its own"]
fn send_from_one_buffer() {
    if is_helper() {
        let (mut links, mut there, mut here) = (connected(|_| {}).unwrap(), vec![0; 9000], vec![0; 9000]);
        for round in 0..1000 {
            there.fill(round as u8);
            transfer(&mut links, &mut there, &mut here);
        }
        assert_eq!(links.map(|link| link.statistics().registrations), [1, 1]);
    }
}

#[test]
#[ignore = "another test runs it in a process of its own"]
fn change_memory_between_sends() {
    const LENGTH: usize = 32 << 10;
    const ROUNDS: u64 = 150;
    if !is_helper() {
        return;
    }
    let (mut links, mut random) = (connected(|_| {}).unwrap(), fastrand::Rng::with_seed(1));
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the buffers are this test's own mappings, which are borrowed only between the changes. A child only exits.
    unsafe {
        let fresh = || mmap_anonymous(ptr::null_mut(), LENGTH, protection, MapFlags::PRIVATE).unwrap();
        let mut buffers = [fresh(), fresh()];
        for round in 0..ROUNDS {
            let (buffer, part) = (&mut buffers[random.usize(..2)], random.usize(1..=LENGTH >> 12) << 12);
            match random.u8(..8) {
                0 => *buffer = munmap(*buffer, LENGTH).map(|()| fresh()).unwrap(),
                1 => _ = mmap_anonymous(*buffer, part, protection, MapFlags::PRIVATE | MapFlags::FIXED).unwrap(),
                2 => _ = mremap_fixed(fresh(), LENGTH, LENGTH, MremapFlags::MAYMOVE, *buffer).unwrap(),
                3 => madvise(*buffer, part, Advice::LinuxDontNeed).unwrap(),
                4 => {
                    mprotect(*buffer, part, MprotectFlags::READ).unwrap();
                    mprotect(*buffer, part, MprotectFlags::READ | MprotectFlags::WRITE).unwrap();
                }
                // The child is still there when the parent writes.
                5 if libc::fork() == 0 => libc::_exit(libc::usleep(200_000)),
                _ => {}
            }
            let [there, here] = buffers.map(|start| slice::from_raw_parts_mut(start.cast::<u8>(), LENGTH));
            there.copy_from_slice(&random_bytes(round, LENGTH));
            transfer(&mut links, there, here);
        }
    }
    let registrations = links.iter().map(|link| link.statistics().registrations).sum();
    assert!((ROUNDS / 4..ROUNDS).contains(&registrations), "{registrations}");
}

/// Alone, as other tests' threads change memory too, which would upset the counts.
fn run_alone(name: &str) {
    let Some(_) = selection() else { return };
    let output = helper(name).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}{stderr}");
}

#[test]
fn a_thousand_sends_from_one_buffer_make_one_registration() {
    run_alone("memory::send_from_one_buffer");
}

#[test]
fn every_byte_is_right_though_buffers_are_freed_remapped_and_forked_between_sends() {
    run_alone("memory::change_memory_between_sends");
}

#[test]
fn without_a_cache_operations_are_copied_through_buffers() {
    let Some(mut links) = connected(|config| config.cache_bytes = 0) else { return };
    let mut bytes = [0; 64];
    // SAFETY: the bytes outlive the links.
    let region = unsafe { links[0].remote_memory(PeerId(1)).unwrap().expose(bytes.as_mut_ptr(), 64, Rights::Read) };
    assert_eq!(region, None);
    kit::check_remote_memory(links, 2).unwrap();
}

#[test]
fn an_operation_waits_for_no_connection_but_asks_for_one() {
    let mut bytes = [1; 64];
    let Some([mut writer, mut owner]) = links() else { return };
    let (region, mut recorder) = (expose(&mut owner, &mut bytes, Rights::All), Recorder::default());
    let write = Operation::Write { from: [2; 64].as_ptr(), length: 64 };
    // SAFETY: it reads a constant.
    assert!(!unsafe { writer.remote_memory(PeerId(1)).unwrap().start(PeerId(1), region, write, 5) });
    run(&mut writer, &mut recorder, |link, _| link.statistics().connections == 1);
    assert!(perform(&mut writer, &mut recorder, region, write));
    drop(owner);
    assert_eq!(bytes, [2; 64]);
}

#[test]
fn a_fork_disturbs_neither_connections_nor_exposed_memory() {
    let (mut there, mut here, mut recorder) = (vec![1; 20_000], vec![0; 20_000], Recorder::default());
    let Some([mut first, mut second]) = connected(|_| {}) else { return };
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
