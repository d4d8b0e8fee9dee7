//! Checks the whole API against serial oracles, on any number of ranks. It exits with 0 if all is well.
//!
//! A process has one thread level. So even ranks run everything with the lock and odd ones without, which must make
//! no difference, and the checks of threads are for the even ones.

mod collectives;
mod communicators;
mod data;
mod files;
mod messages;
mod reductions;
mod requests;
mod sessions;
mod threads;
mod topologies;
mod windows;

use std::fmt::Debug;
use std::sync::Arc;

use rankwire::{Comm, ErrorKind, Mpi, Result};

/// Past the eager limit of every transport, in items of 8 bytes.
const LONG: usize = 20_000;

type Check = fn(&Comm) -> Result<()>;

/// The ranks before and after this one in a ring.
fn ring(comm: &Comm) -> (usize, usize) {
    ((comm.rank() + comm.size() - 1) % comm.size(), (comm.rank() + 1) % comm.size())
}

/// `count` items that tell who made them for whom.
fn block(from: usize, to: usize, count: usize) -> Vec<u64> {
    (0..count).map(|index| (from << 40 | to << 32 | index) as u64).collect()
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
}

fn check_all(mpi: &Mpi) -> Result<()> {
    let checks = [
        messages::CHECKS,
        data::CHECKS,
        requests::CHECKS,
        collectives::CHECKS,
        reductions::CHECKS,
        communicators::CHECKS,
        files::CHECKS,
        topologies::CHECKS,
        windows::CHECKS,
    ];
    for check in checks.concat() {
        // A communicator of its own keeps one check's messages from another.
        check(&mpi.world().duplicate()?)?;
    }
    messages::the_process_buffer_serves_every_communicator(mpi)?;
    communicators::the_predefined_ones_are_as_the_standard_says(mpi)?;
    mpi.world().barrier()?;
    if mpi.world().rank() == 0 {
        println!("selftest: all passed on {} ranks", mpi.world().size());
    }
    Ok(())
}

fn main() -> Result<()> {
    let rank = std::env::var("RANKWIRE_RANK").ok().and_then(|text| text.parse::<usize>().ok());
    // Comparing types would keep a debug build off the shortcuts that users' release builds take.
    if std::env::var_os("RANKWIRE_CHECK_TYPES").is_none() {
        rankwire::tools::set("RANKWIRE_CHECK_TYPES", "0")?;
    }
    if rank.unwrap_or(0).is_multiple_of(2) {
        let mpi = Arc::new(rankwire::init_threaded()?);
        let sharing = mpi.world().split(1, 0)?;
        threads::check(&mpi, sharing)?;
        check_all(&mpi)?;
        sessions::check()?;
        Arc::into_inner(mpi).expect("the reducer that shared it is gone").finalize()
    } else {
        let mpi = rankwire::init()?;
        mpi.world().split(0, 0)?;
        check_all(&mpi)?;
        sessions::check()?;
        mpi.finalize()
    }
}
