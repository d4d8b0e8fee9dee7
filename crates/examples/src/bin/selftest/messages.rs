//! Blocking sends and receives, and probes.

use rankwire::{Any, BufferSize, Comm, ErrorKind, MAX_TAG, Mpi, Result, op};

use crate::{Check, LONG, assert_fails, block, ring};

pub const CHECKS: &[Check] = &[
    every_mode_delivers_every_length,
    wildcards_report_source_and_tag,
    the_null_rank_does_nothing,
    send_receive_turns_the_ring,
    probes_leave_and_claims_take,
    messages_of_the_wrong_length_are_errors,
    bad_addresses_are_errors,
    buffered_sends_need_room,
];

fn every_mode_delivers_every_length(comm: &Comm) -> Result<()> {
    let (me, (previous, next)) = (comm.rank(), ring(comm));
    comm.attach_buffer(BufferSize::Automatic)?;
    for count in [0, 1, 100, LONG] {
        for send in [op::send, op::send_synchronous, op::send_buffered, op::send_ready] {
            let receiving = comm.start(op::receive(vec![0; count], previous, MAX_TAG))?;
            comm.barrier()?;
            comm.run(send(block(me, next, count), next, MAX_TAG))?;
            let (items, status) = receiving.wait()?;
            assert_eq!((items, status.count::<u64>()), (block(previous, me, count), Some(count)));
        }
    }
    comm.detach_buffer()
}

fn wildcards_report_source_and_tag(comm: &Comm) -> Result<()> {
    let sending = comm.start(op::send(format!("rank {}", comm.rank()), 0, comm.rank() as u32))?;
    if comm.rank() == 0 {
        let mut heard = Vec::new();
        for _ in 0..comm.size() {
            let (text, status) = comm.receive_string(Any, Any)?;
            let source = status.source().unwrap();
            assert_eq!((text, status.tag()), (format!("rank {source}"), Some(source as u32)));
            heard.push(source);
        }
        heard.sort();
        assert_eq!(heard, Vec::from_iter(0..comm.size()));
    }
    sending.wait().map(drop)
}

fn the_null_rank_does_nothing(comm: &Comm) -> Result<()> {
    let mut value = 7u8;
    comm.send(&value, None, 0)?;
    let status = comm.receive(&mut value, None, 0)?;
    assert_eq!((value, status.source(), status.tag(), status.count::<u8>()), (7, None, None, Some(0)));
    assert!(comm.receive_vec::<u8>(None, 0)?.0.is_empty());
    assert_fails(comm.receive_value::<u8>(None, 0), ErrorKind::Type);
    Ok(())
}

fn send_receive_turns_the_ring(comm: &Comm) -> Result<()> {
    let (me, (previous, next)) = (comm.rank(), ring(comm));
    let mut items = vec![0; LONG];
    comm.send_receive(&block(me, 0, LONG), next, &mut items, previous, 0)?;
    assert_eq!(items, block(previous, 0, LONG));
    comm.run(op::send_receive_in_place(&mut items, previous, 1, next, 1))?;
    assert_eq!(items, block(me, 0, LONG));
    let ((_, received), _) = comm.start(op::send_receive(items, previous, 2, vec![0u64; LONG], next, Any))?.wait()?;
    assert_eq!(received, block(next, 0, LONG));
    Ok(())
}

fn probes_leave_and_claims_take(comm: &Comm) -> Result<()> {
    let (previous, next) = ring(comm);
    let sending = [comm.start(op::send(vec![1u16; 3], next, 5))?, comm.start(op::send(vec![2; 1], next, 5))?];
    let status = comm.probe(previous, Any)?;
    assert_eq!((status.count::<u16>(), status.count::<u32>()), (Some(3), None));
    assert_eq!((comm.try_probe(previous, 5)?, comm.try_probe(Any, 6)?), (Some(status), None));
    let first = comm.try_claim(previous, 5)?.unwrap();
    assert_eq!((first.status(), comm.receive_value::<u16>(previous, 5)?.0), (status, 2));
    assert_eq!(comm.start(op::receive_claimed(vec![0u16; 3], first))?.wait()?.0, [1; 3]);
    rankwire::wait_all(sending).map(drop)
}

fn messages_of_the_wrong_length_are_errors(comm: &Comm) -> Result<()> {
    let (previous, next) = ring(comm);
    comm.scope(|scope| {
        for _ in 0..4 {
            scope.add(op::send(&[0xffu8; 3], next, 0))?;
        }
        let mut room = [0u8; 3];
        assert_fails(comm.receive(&mut room[..2], previous, 0), ErrorKind::Truncated);
        assert_eq!(room[2], 0);
        assert_fails(comm.receive_value::<u32>(previous, 0), ErrorKind::Type);
        assert_fails(comm.receive_vec::<u16>(previous, 0), ErrorKind::Type);
        assert_fails(comm.receive_string(previous, 0), ErrorKind::Type);
        Ok(())
    })
}

fn bad_addresses_are_errors(comm: &Comm) -> Result<()> {
    for rank in [comm.size(), 1 << 32, usize::MAX] {
        assert_fails(comm.send(&0u8, rank, 0), ErrorKind::Rank);
        assert_fails(comm.probe(rank, 0), ErrorKind::Rank);
        assert_fails(comm.broadcast(&mut 0u8, rank), ErrorKind::Rank);
    }
    assert_fails(comm.send(&0u8, 0, MAX_TAG + 1), ErrorKind::Tag);
    Ok(())
}

fn buffered_sends_need_room(comm: &Comm) -> Result<()> {
    let (me, (previous, next)) = (comm.rank(), ring(comm));
    assert_fails(comm.run(op::send_buffered("a", next, 0)), ErrorKind::Buffer);
    comm.attach_buffer(BufferSize::Bytes(8 * LONG))?;
    assert_fails(comm.run(op::send_buffered(block(me, next, LONG + 1), next, 0)), ErrorKind::Buffer);
    comm.run(op::send_buffered(block(me, next, LONG), next, 0))?;
    let flushing = comm.start_flush()?;
    assert_eq!(comm.receive_vec::<u64>(previous, 0)?.0, block(previous, me, LONG));
    flushing.wait()?;
    comm.detach_buffer()
}

pub fn the_process_buffer_serves_every_communicator(mpi: &Mpi) -> Result<()> {
    mpi.attach_buffer(BufferSize::Automatic)?;
    assert_fails(mpi.attach_buffer(BufferSize::Automatic), ErrorKind::Buffer);
    mpi.alone().run(op::send_buffered(block(1, 2, LONG), 0, 0))?;
    assert_eq!(mpi.alone().receive_vec::<u64>(0, 0)?.0, block(1, 2, LONG));
    mpi.start_flush()?.wait()?;
    mpi.detach_buffer()
}
