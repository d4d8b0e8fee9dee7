//! Types with invalid values, on every path that writes to a buffer.

use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};

use rankwire::file::{Mode, Position};
use rankwire::reduce::{Custom, LogicalAnd, LogicalOr, LogicalXor, Max};
use rankwire::{Comm, Data, ErrorKind, Layout, Regions, Result, op};

use crate::{assert_fails, ring};

#[derive(Clone, Copy, Debug, PartialEq, Data)]
enum Method {
    Jacobi = 3,
    Multigrid = -7,
}

#[derive(Clone, Copy, Debug, PartialEq, Data)]
#[repr(u8)]
enum Only {
    One = 9,
}

#[derive(Clone, Copy, Debug, PartialEq, Data)]
enum Empty {
    Still,
}

#[derive(Clone, Copy, Debug, PartialEq, Data)]
struct Settings<Unit> {
    verbose: bool,
    unit: PhantomData<Unit>,
    method: Method,
    limits: [Option<(u8, f64)>; 2],
    separator: char,
}

#[derive(Clone, Copy, Data)]
#[repr(C, packed)]
struct Packed(bool, u64);

/// The bytes in memory, whatever the compiler assumes of them.
fn bytes_of(flags: &[bool]) -> Vec<u8> {
    std::hint::black_box(zerocopy::IntoBytes::as_bytes(flags)).to_vec()
}

#[rankwire::test(ranks = 3)]
fn valid_values_arrive(world: &Comm) -> Result<()> {
    let (me, (previous, next)) = (world.rank(), ring(world));
    let settings = |rank| Settings::<u8> {
        verbose: rank == 1,
        unit: PhantomData,
        method: if rank == 1 { Method::Multigrid } else { Method::Jacobi },
        limits: [(rank == 1).then_some((4, 0.5)), None],
        separator: if rank == 1 { '€' } else { ',' },
    };
    let mut own = settings(me);
    world.broadcast(&mut own, 1)?;
    assert_eq!(own, settings(1));

    assert!(world.all_reduce(true, LogicalAnd)? && !world.all_reduce(me != 2, LogicalAnd)?);
    assert!(world.all_reduce(me == 2, LogicalOr)? && world.all_reduce(true, LogicalXor)?);
    assert_eq!(world.all_reduce(Some(me).filter(|&rank| rank > 0), Custom::ordered(Option::or))?, Some(1));
    assert_eq!(world.all_gather_varying(&vec![Empty::Still; me])?.counts(), [0, 1, 2]);
    assert_eq!(
        Vec::from_iter(world.all_gather(&Packed(me == 1, 7))?.iter().map(|it| (it.0, it.1))),
        [(false, 7), (true, 7), (false, 7)]
    );

    // Past the eager limit, from a copy that the request must keep.
    let long = |rank: usize| Vec::from_iter((0..9000).map(|index| (index % 3 == rank).then_some(index)));
    let sending = world.start(op::send(long(me), next, 0))?;
    assert_eq!(world.receive_vec::<Option<usize>>(previous, 0)?.0, long(previous));
    sending.wait()?;

    let mut packed = [0u8; 11];
    world.send_receive(&(Method::Multigrid, Only::One, Some(5u16), None::<u16>), me, &mut packed, me, 0)?;
    assert_eq!(packed[..], [&(-7i32).to_ne_bytes()[..], &[9, 1], &5u16.to_ne_bytes(), &[0; 3]].concat());
    Ok(())
}

#[rankwire::test(ranks = 1)]
fn layouts_choose_the_same_items_as_for_numbers(world: &Comm) -> Result<()> {
    let items = Vec::from_iter((0..24u8).map(Some));
    let cases: [(Layout<Option<u8>>, &[u8]); 3] = [
        (Layout::strided(1, 3, 2, 10)?, &[1, 2, 11, 12, 21, 22]),
        (Layout::ranges([20..22, 5..5, 0..1])?, &[20, 21, 0]),
        (Layout::subarray(&[2, 3, 4], &[1..2, 0..2, 2..4])?, &[14, 15, 18, 19]),
    ];
    for (layout, indices) in cases {
        let (mut chosen, mut filled) = (vec![None; indices.len()], vec![None; 24]);
        world.run(op::send_receive(layout.view(&items)?, 0, 0, &mut chosen, 0, 0))?;
        assert_eq!(chosen, Vec::from_iter(indices.iter().copied().map(Some)));
        world.run(op::send_receive(chosen, 0, 0, layout.view(&mut filled)?, 0, 0))?;
        assert_eq!(filled, Vec::from_iter(items.iter().map(|item| item.filter(|it| indices.contains(it)))));
        assert_fails(layout.view(&items[..19]), ErrorKind::Count);
    }
    Ok(())
}

#[rankwire::test(ranks = 1)]
fn an_invalid_message_is_an_error_and_changes_nothing(world: &Comm) -> Result<()> {
    let send = |bytes: &[u8]| world.start(op::send(bytes.to_vec(), 0, 0)).map(drop);
    type Path = fn(&Comm, &mut [bool; 2]) -> Result<()>;
    let paths: [Path; 10] = [
        |world, flags| world.receive(flags, 0, 0).map(drop),
        |world, flags| world.run(op::receive_claimed(flags, world.claim(0, 0)?)).map(drop),
        |world, flags| world.receive_value(0, 0).map(|(value, _)| *flags = value),
        |world, flags| world.start_receive_vec(0, 0)?.wait().map(|(items, _)| flags.copy_from_slice(&items)),
        |world, flags| world.start(op::receive(Box::new(*flags), 0, 0))?.wait().map(|(value, _)| *flags = *value),
        |world, flags| world.scope(|scope| scope.add(op::receive(flags, 0, 0))),
        |world, flags| world.scope(|scope| scope.start(op::receive(flags, 0, 0)).map(std::mem::forget)),
        |world, flags| world.scope(|scope| scope.prepare(op::receive(flags, 0, 0))?.start()),
        |world, flags| world.run(op::receive(Layout::strided(0, 2, 1, 1)?.view(flags)?, 0, 0)).map(drop),
        |world, flags| {
            let regions = Regions::new([Layout::ranges([0..1, 1..2])?])?;
            world.run(op::receive(regions.split(flags)?.remove(0), 0, 0)).map(drop)
        },
    ];
    for path in paths {
        let mut flags = [false, true];
        send(&[1, 2])?;
        assert_fails(path(world, &mut flags), ErrorKind::Type);
        assert_eq!(bytes_of(&flags), [0, 1]);
        // The part that fits is no more trusted.
        send(&[2, 2, 2])?;
        assert!(path(world, &mut flags).is_err());
        assert_eq!(bytes_of(&flags), [0, 1]);
        send(&[1, 0])?;
        path(world, &mut flags)?;
        assert_eq!(bytes_of(&flags), [1, 0]);
    }

    assert_fails(world.send_receive(&0xd800u32, 0, &mut 'a', 0, 0), ErrorKind::Type);
    assert_fails(world.send_receive(&4i32, 0, &mut Method::Jacobi, 0, 0), ErrorKind::Type);
    assert_fails(world.send_receive(&[2u8, 0], 0, &mut None::<u8>, 0, 0), ErrorKind::Type);

    // A scope that is left by a panic, after the message has come.
    let mut flags = [false; 2];
    send(&[7, 7])?;
    let body = || {
        world.scope::<()>(|scope| scope.add(op::receive(&mut flags, 0, 0)).map(|()| panic::resume_unwind(Box::new(()))))
    };
    assert!(panic::catch_unwind(AssertUnwindSafe(body)).is_err());
    assert_eq!(bytes_of(&flags), [0, 0]);

    let cancelled = world.start(op::receive(vec![true], 0, 0))?;
    cancelled.cancel()?;
    assert_eq!(cancelled.wait()?.0, [true]);
    Ok(())
}

#[rankwire::test(ranks = 1)]
fn a_persistent_request_follows_its_buffers(world: &Comm) -> Result<()> {
    let mut receive = world.prepare(op::receive(vec![false], 0, 0))?;
    for (byte, outcome, flag) in [(1u8, true, true), (5, false, true), (0, true, false)] {
        receive.start()?;
        world.send(&byte, 0, 0)?;
        assert_eq!((receive.wait().is_ok(), bytes_of(receive.buffers()?)), (outcome, vec![flag.into()]));
        *receive.buffers()? = vec![flag];
    }
    let mut send = world.prepare(op::send(vec![Some(1u8)], 0, 0))?;
    for value in [Some(2), None] {
        send.buffers()?[0] = value;
        send.start()?;
        assert_eq!(world.receive_value::<Option<u8>>(0, 0)?.0, value);
        send.wait()?;
    }
    // The scope must not deliver to the vector that is gone.
    world.scope(|scope| {
        let mut unstarted = scope.prepare(op::receive(vec![false; 1 << 18], 0, 0))?;
        *unstarted.buffers()? = Vec::new();
        std::mem::forget(unstarted);
        Ok(())
    })
}

#[rankwire::test(ranks = 2)]
fn collectives_and_files_are_checked_too(world: &Comm) -> Result<()> {
    let path = std::env::temp_dir().join(format!("flags-{}", world.all_reduce(std::process::id(), Max)?));
    let file = world.open_file(path, Mode::CREATE | Mode::READ_WRITE | Mode::DELETE_ON_CLOSE)?;
    if world.rank() == 0 {
        world.broadcast(&mut [1u8, 3], 0)?;
        world.all_gather_varying(&[4u8])?;
        world.all_reduce(2u8, Custom::ordered(u8::max))?;
        file.write(Position::At(0), &[1u8, 0, 6])?;
    } else {
        let mut flags = [false; 2];
        assert_fails(world.broadcast(&mut flags, 0), ErrorKind::Type);
        assert_eq!(bytes_of(&flags), [0, 0]);
        assert_fails(world.all_gather_varying(&[true]), ErrorKind::Type);
        let both = Custom::ordered(|left: bool, right| bytes_of(&[left, right]) == [1, 1]);
        assert_fails(world.all_reduce(true, both), ErrorKind::Type);
    }
    world.barrier()?;
    let mut flags = [false; 2];
    assert_fails(file.read_all(Position::At(1), &mut flags), ErrorKind::Type);
    assert_fails(file.start_read(Position::At(1), vec![false; 2])?.wait(), ErrorKind::Type);
    assert_eq!(file.start_read(Position::At(0), vec![false; 2])?.wait()?.0, [true, false]);
    assert_eq!((file.read(Position::At(0), &mut flags)?, bytes_of(&flags)), (2, vec![1, 0]));
    file.close()
}
