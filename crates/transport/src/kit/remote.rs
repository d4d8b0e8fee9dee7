//! The kit's check of [`RemoteMemory`](crate::RemoteMemory).

use alloc::vec::Vec;
use alloc::{format, vec};
use core::time::Duration;

use fastrand::Rng;
use zerocopy::IntoBytes;

use super::{IDLE_ROUNDS, Recorder};
use crate::{LinkError, Operation, PeerId, Region, Rights, Transport};

const LENGTHS: [usize; 6] = [1, 7, 4096, 4097, 70_001, 1 << 20];
/// More at once than a send queue is likely to hold.
const ADDITIONS: usize = 600;
const INITIATOR: PeerId = PeerId(0);
const TARGET: PeerId = PeerId(1);

fn failure(what: &str) -> LinkError {
    LinkError(format!("remote memory: {what}"))
}

/// Starts all of `operations` at once, each at its offset in `region`, and polls until all have completed.
///
/// # Safety
/// Their local memory must outlive the links.
unsafe fn perform<T: Transport>(
    links: &mut [T; 2],
    region: Region,
    operations: impl Iterator<Item = (usize, Operation)>,
) -> Result<(), LinkError> {
    let memory = links[0].remote_memory(TARGET).ok_or_else(|| failure("it is not offered"))?;
    let mut started = 0;
    for (offset, operation) in operations {
        let target = Region { address: region.address + offset as u64, ..region };
        // SAFETY: passed on to the caller.
        if !unsafe { memory.start(TARGET, target, operation, started) } {
            return Err(failure("an operation did not start"));
        }
        started += 1;
    }
    let mut recorder = Recorder::default();
    for _ in 0..10 * IDLE_ROUNDS {
        if !(links[0].poll(None, &mut recorder) | links[1].poll(None, &mut recorder)) {
            links[0].sleep(Duration::from_micros(100));
        }
        if let Some((_, cause)) = recorder.lost.pop() {
            return Err(cause);
        }
        if recorder.completed.len() as u64 >= started {
            break;
        }
    }
    recorder.completed.sort_unstable();
    if recorder.completed.into_iter().eq(0..started) { Ok(()) } else { Err(failure("not each token came back once")) }
}

/// Has the first link read, write and count in the memory of the second, and checks every byte. Link `i` must know
/// link `j` as `PeerId(j)`.
pub fn check_remote_memory<T: Transport>(links: [T; 2], seed: u64) -> Result<(), LinkError> {
    let pieces = LENGTHS.iter().scan(8, |end, &length| Some((core::mem::replace(end, *end + length), length)));
    let words = (8 + LENGTHS.iter().sum::<usize>()).div_ceil(8);
    let mut rng = Rng::with_seed(seed);
    let sent: Vec<u64> = (0..words).map(|_| rng.u64(..)).collect();
    let (mut far, mut fetched, mut olds) = (vec![0u64; words], vec![0u64; words], vec![0u64; ADDITIONS + 2]);
    let (from, into, old) = (sent.as_ptr().cast::<u8>(), fetched.as_mut_ptr().cast::<u8>(), olds.as_mut_ptr());
    // Moved here so that the links are dropped before the memory.
    let mut links = links;
    // SAFETY: the vectors outlive the links, are not touched while operations run, and hold every offset.
    unsafe {
        let memory = links[1].remote_memory(INITIATOR).ok_or_else(|| failure("it is not offered"))?;
        let region = memory.expose(far.as_mut_ptr().cast(), 8 * words, Rights::All);
        let region = region.ok_or_else(|| failure("nothing was exposed"))?;
        let writes = pieces.clone().map(|(at, length)| (at, Operation::Write { from: from.add(at), length }));
        perform(&mut links, region, writes)?;
        let reads = pieces.map(|(at, length)| (at, Operation::Read { into: into.add(at), length }));
        perform(&mut links, region, reads)?;
        let additions = (0..ADDITIONS).map(|index| (0, Operation::FetchAdd { addend: 1, old: old.add(index) }));
        perform(&mut links, region, additions)?;
        for (index, new) in [(ADDITIONS, u64::MAX), (ADDITIONS + 1, 5)] {
            let swap = Operation::CompareSwap { expected: ADDITIONS as u64, new, old: old.add(index) };
            perform(&mut links, region, [(0, swap)].into_iter())?;
        }
        links[1].remote_memory(INITIATOR).into_iter().for_each(|memory| memory.withdraw(region));
    }
    let copied = 8..8 + LENGTHS.iter().sum::<usize>();
    if [&far, &fetched].iter().any(|copy| copy.as_bytes()[copied.clone()] != sent.as_bytes()[copied.clone()]) {
        return Err(failure("bytes were changed"));
    }
    olds[..ADDITIONS].sort_unstable();
    let counted = olds.into_iter().eq((0..=ADDITIONS as u64).chain([u64::MAX])) && far[0] == u64::MAX;
    if counted { Ok(()) } else { Err(failure("an atomic operation was lost or repeated")) }
}
