//! Derived structs and layouts, against bytes and indices worked out by hand.

use std::num::Wrapping;

use rankwire::{Comm, Data, ErrorKind, Input, Layout, Receivable, Regions, Result, op};

use crate::{Check, LONG, assert_fails, ring};

pub const CHECKS: &[Check] =
    &[structs_travel_as_their_fields, layouts_choose_their_indices, bad_layouts_are_errors, regions_exchange_a_halo];

#[derive(Clone, Copy, Debug, PartialEq, Data)]
struct Padded(u8, f64);

#[derive(Clone, Copy, Debug, PartialEq, Data)]
struct Nested<T, const N: usize> {
    first: u16,
    inner: [T; N],
    #[data(bytes)]
    serial: Wrapping<u32>,
}

/// It has no padding, but the compiler may reorder it.
#[derive(Clone, Copy, Data)]
struct Flags(bool, u16, bool, char);

/// What the rank before this one sends, read as `T`.
fn pass<T: Receivable>(comm: &Comm, data: impl Input) -> Result<Vec<T>> {
    let (previous, next) = ring(comm);
    comm.scope(|scope| {
        scope.add(op::send(data, next, 0))?;
        Ok(comm.receive_vec(previous, 0)?.0)
    })
}

fn structs_travel_as_their_fields(comm: &Comm) -> Result<()> {
    let nested =
        |n: usize| Nested { first: n as u16, inner: [Padded(n as u8, 0.5), Padded(3, n as f64)], serial: Wrapping(9) };
    let packed: [&[u8]; 6] =
        [&7u16.to_ne_bytes(), &[7], &0.5f64.to_ne_bytes(), &[3], &7f64.to_ne_bytes(), &9u32.to_ne_bytes()];
    assert_eq!(pass::<u8>(comm, &nested(7))?, packed.concat());
    let many: Vec<_> = (0..LONG / 2).map(nested).collect();
    assert_eq!(pass::<Nested<Padded, 2>>(comm, &many)?, many);
    assert_eq!(pass::<(u8, f64)>(comm, &Padded(1, 2.0))?, [(1, 2.0)]);
    assert_eq!(pass::<(u8, u16, u8, u32)>(comm, &Flags(true, 300, false, 'é'))?, [(1, 300, 0, 'é' as u32)]);
    Ok(())
}

fn layouts_choose_their_indices(comm: &Comm) -> Result<()> {
    let item = |index: usize| Padded(index as u8, index as f64);
    let items: Vec<Padded> = (0..24).map(item).collect();
    let cases: [(Layout<Padded>, &[usize]); 5] = [
        (Layout::strided(1, 3, 2, 10)?, &[1, 2, 11, 12, 21, 22]),
        (Layout::strided(23, 1, 1, 0)?, &[23]),
        (Layout::strided(99, 0, 1, 1)?, &[]),
        (Layout::ranges([20..22, 5..5, 0..1])?, &[20, 21, 0]),
        (Layout::subarray(&[2, 3, 4], &[1..2, 0..2, 2..4])?, &[14, 15, 18, 19]),
    ];
    for (layout, indices) in cases {
        let chosen = pass::<Padded>(comm, layout.view(&items)?)?;
        assert_eq!((layout.count(), &chosen), (indices.len(), &indices.iter().copied().map(item).collect()));
        let (me, blank) = (comm.rank(), Padded(0, -1.0));
        let operation = op::send_receive(chosen, me, 1, layout.view(vec![blank; 24])?, me, 1);
        let ((_, filled), _) = comm.start(operation)?.wait()?;
        let expected = (0..24).map(|index| if indices.contains(&index) { item(index) } else { blank });
        assert_eq!(filled.into_inner(), Vec::from_iter(expected));
    }
    Ok(())
}

fn bad_layouts_are_errors(_: &Comm) -> Result<()> {
    let column = Layout::<u32>::strided(2, 3, 1, 4)?;
    column.view(&[0; 11])?;
    assert_fails(column.view(&[0; 10]), ErrorKind::Count);
    assert_fails(Regions::new([column.clone()])?.split(&mut [0; 10]), ErrorKind::Count);
    assert_fails(Regions::new([column, Layout::ranges([0..2, 10..11])?]), ErrorKind::Argument);
    for impossible in [
        Layout::<u32>::strided(0, 2, 3, 2),
        Layout::strided(usize::MAX, 1, 1, 1),
        Layout::strided(0, usize::MAX, 1, 2),
        Layout::strided(1 << 62, 1, 1, 1),
        Layout::ranges([0..3, 2..4]),
        Layout::subarray(&[2, 2], &[0..1, 1..3]),
    ] {
        assert_fails(impossible, ErrorKind::Argument);
    }
    Ok(())
}

fn regions_exchange_a_halo(comm: &Comm) -> Result<()> {
    let (me, (previous, next)) = (comm.rank(), ring(comm));
    let regions = Regions::new([Layout::strided(2, 2, 1, 3)?, Layout::strided(0, 2, 1, 3)?])?;
    let mut grid = [me; 6];
    let [edge, halo] = regions.split(&mut grid)?.try_into().unwrap();
    comm.run(op::send_receive(edge, next, 0, halo, previous, 0))?;
    assert_eq!(grid, [previous, me, me, previous, me, me]);
    Ok(())
}
