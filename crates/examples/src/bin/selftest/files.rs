//! Files, against the bytes that plain reads find in them.

use std::path::PathBuf;

use rankwire::file::{self, Mode, Position, View, Whence};
use rankwire::reduce::Max;
use rankwire::{Comm, Data, ErrorKind, Layout, Result};

use crate::{Check, assert_fails, block};

pub const CHECKS: &[Check] = &[
    interleaved_views_make_one_array,
    external32_stores_fields_big_endian,
    the_shared_pointer_keeps_rank_order,
    closing_waits_for_independent_writes,
    one_rank_s_error_reaches_all,
];

const SCRATCH: Mode = Mode::CREATE.union(Mode::EXCLUSIVE).union(Mode::READ_WRITE).union(Mode::DELETE_ON_CLOSE);

fn scratch(comm: &Comm, name: &str) -> Result<PathBuf> {
    let job = comm.all_reduce(std::process::id(), Max)?;
    Ok(std::env::temp_dir().join(format!("rankwire-selftest-{job}-{name}")))
}

fn interleaved_views_make_one_array(comm: &Comm) -> Result<()> {
    let (rank, size, path) = (comm.rank(), comm.size(), scratch(comm, "array")?);
    let file = comm.open_file_with(&path, SCRATCH, &[("cb_buffer_size", "4096")])?;
    file.set_view(&View::<u64>::new(8).repeating(&Layout::strided(rank, 1, 1, 1)?, size))?;
    let mine = block(rank, 0, 2000);
    let first = file.start_write_all(Position::Individual, mine[..700].to_vec())?;
    file.write_all(Position::Individual, &mine[700..])?;
    assert_eq!(first.wait()?.1.count::<u64>(), Some(700));

    let blocks: Vec<_> = (0..size).map(|from| block(from, 0, 2000)).collect();
    let expected = (0..2000).flat_map(|index| blocks.iter().flat_map(move |block| block[index].to_ne_bytes()));
    assert!(std::fs::read(&path).unwrap().into_iter().skip(8).eq(expected));

    let mut read = vec![0u64; 2100];
    assert_eq!(file.read_all(Position::At(0), &mut read)?, 2000);
    assert_eq!(read[..2000], mine);
    file.seek(-2, Whence::End)?;
    let (last, status) = file.start_read(Position::Individual, vec![0u64; 3])?.wait()?;
    assert_eq!((&last[..2], status.count::<u64>()), (&mine[1998..], Some(2)));
    file.close()?;
    assert!(!path.exists());
    Ok(())
}

fn external32_stores_fields_big_endian(comm: &Comm) -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, Data)]
    struct Padded(u8, u32);

    let (rank, path) = (comm.rank(), scratch(comm, "portable")?);
    let file = comm.open_file(&path, SCRATCH)?;
    file.set_view(&View::<Padded>::new(0).external32())?;
    file.write_all(Position::At(rank as u64), &Padded(rank as u8, 0x0102_0304))?;
    assert_eq!(std::fs::read(&path).unwrap()[5 * rank..][..5], [rank as u8, 1, 2, 3, 4]);
    let mut first = Padded(9, 9);
    assert_eq!((file.read(Position::At(0), &mut first)?, first), (1, Padded(0, 0x0102_0304)));
    file.close()
}

fn the_shared_pointer_keeps_rank_order(comm: &Comm) -> Result<()> {
    let (size, path) = (comm.size(), scratch(comm, "log")?);
    let file = comm.open_file_with(&path, SCRATCH, &[("shared_pointer_in_memory", "false")])?;
    file.write_all(Position::Shared, vec![comm.rank() as u8; comm.rank()])?;
    let expected: Vec<_> = (0..size).flat_map(|rank| vec![rank as u8; rank]).collect();
    assert_eq!(std::fs::read(&path).unwrap(), expected);
    assert_eq!(file.shared_position()?, expected.len() as u64);
    // Dropped on one rank and closed on the others.
    if comm.rank() == 0 { Ok(()) } else { file.close() }
}

fn closing_waits_for_independent_writes(comm: &Comm) -> Result<()> {
    let (path, hints) = (scratch(comm, "pending")?, [("shared_pointer_in_memory", "false")]);
    let file = comm.open_file_with(&path, Mode::CREATE | Mode::WRITE_ONLY, &hints)?;
    let write = file.start_write(Position::Shared, vec![7u8])?;
    file.close()?;
    assert_eq!(std::fs::read(&path).unwrap(), vec![7; comm.size()]);
    write.wait()?;
    comm.barrier()?;
    if comm.rank() == 0 { file::delete(&path) } else { Ok(()) }
}

fn one_rank_s_error_reaches_all(comm: &Comm) -> Result<()> {
    let path = scratch(comm, "errors")?;
    assert_fails(comm.open_file(&path, Mode::READ_ONLY), ErrorKind::NotFound);
    assert_fails(file::delete(&path), ErrorKind::NotFound);
    comm.barrier()?;
    let file = comm.open_file(&path, SCRATCH)?;
    assert_fails(comm.open_file(&path, SCRATCH), ErrorKind::AlreadyExists);
    let place = if comm.rank() == comm.size() - 1 { u64::MAX } else { 0 };
    assert_fails(file.write_all(Position::At(place), "text"), ErrorKind::Argument);
    let too_often = View::<u8>::new(0).repeating(&Layout::strided(4, 1, 1, 1)?, if comm.rank() == 0 { 4 } else { 5 });
    assert_fails(file.set_view(&too_often), ErrorKind::Argument);
    assert_eq!(file.size()?, 0);
    file.close()
}
