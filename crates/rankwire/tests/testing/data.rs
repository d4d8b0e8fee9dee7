//! Other crates' numbers and arrays, halos, and the comparison of types.

use std::num::Wrapping;

use half::{bf16, f16};
use ndarray::{Array, Array2, array, s};
use num_complex::{Complex32, Complex64};
use rankwire::reduce::{Max, MaxLoc, MinLoc, Product, Sum};
use rankwire::{Comm, Data, ErrorKind, Halo, Layout, Pod, Result, Root, op};

use crate::{assert_fails, ring};

#[derive(Clone, Copy, Debug, PartialEq, Data)]
struct Mode {
    weight: f16,
    amplitude: Complex64,
    #[data(pod)]
    serial: Wrapping<u32>,
}

#[rankwire::test(ranks = 3)]
fn numbers_of_other_crates_travel_and_reduce(world: &Comm) -> Result<()> {
    let me = world.rank() as u8;
    assert_eq!(world.all_reduce(Complex64::new(1.0, me.into()), Product)?, Complex64::new(-1.0, 3.0));
    assert_eq!(world.all_reduce([Complex32::new(me.into(), 1.0); 2], Sum)?, [Complex32::new(3.0, 3.0); 2]);
    assert_eq!(
        (world.all_reduce(f16::from(me), Sum)?, world.all_reduce(f16::from(me), Max)?),
        (3u8.into(), 2u8.into())
    );
    assert_eq!(
        (world.all_reduce(bf16::from(me), Sum)?, world.all_reduce(bf16::from(me), Max)?),
        (3u8.into(), 2u8.into())
    );
    let mode = |rank: u8| Mode {
        weight: rank.into(),
        amplitude: Complex64::I * f64::from(rank),
        serial: Wrapping(rank.into()),
    };
    assert_eq!(world.all_gather(&mode(me))?, [0, 1, 2].map(mode));
    assert_eq!(world.all_gather(Pod::slice(&[Wrapping(me)]))?, [0, 1, 2].map(|rank| Pod(Wrapping(rank))));
    Ok(())
}

#[rankwire::test(ranks = 4)]
fn locations_take_a_rank_as_it_is(world: &Comm) -> Result<()> {
    let own = ([2.0, 1.0, 1.0, 2.0][world.rank()], world.rank());
    assert_eq!((world.all_reduce(own, MinLoc)?, world.all_reduce(own, MaxLoc)?), ((1.0, 1), (2.0, 0)));
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn views_travel_in_their_logical_order(world: &Comm) -> Result<()> {
    let (previous, next) = ring(world);
    let cube = |rank| Array::from_shape_fn((3, 4, 5), |(i, j, k)| rank * 1000 + i * 100 + j * 10 + k);
    let (own, theirs) = (cube(world.rank()), cube(previous));
    for part in [s![.., .., ..], s![1.., ..;2, 1..2], s![..;-1, 1..3, ..;-2], s![..0, .., ..;2]] {
        let expected = theirs.slice(part).reversed_axes();
        let mut flat = vec![0usize; expected.len()];
        world.send_receive(&own.slice(part).t(), next, &mut flat, previous, 0)?;
        assert!(flat.iter().eq(&expected));

        let (mut filled, mut wanted) = (Array::from_elem(own.dim(), 0usize), Array::from_elem(own.dim(), 0usize));
        world.run(op::send_receive(own.slice(part), next, 0, filled.slice_mut(part), previous, 0))?;
        wanted.slice_mut(part).assign(&theirs.slice(part));
        assert_eq!(filled, wanted);
    }
    assert_eq!(world.all_gather(&array![world.rank()].broadcast(2).unwrap())?, [0, 0, 1, 1]);

    // Items that are checked, into storage that another array shares.
    let mut options = Array2::from_elem((2, 2), None::<u8>).into_shared();
    let before = options.clone();
    world.send_receive(&array![[Some(1u8), None], [Some(3), Some(4)]].t(), next, &mut options, previous, 0)?;
    world.send_receive(&[Some(8u8), Some(9)], next, &mut options.slice_mut(s![..;-1, 0]), previous, 0)?;
    assert_eq!((options.view(), before[[1, 1]]), (array![[Some(9), Some(3)], [Some(8), Some(4)]].view(), None));
    Ok(())
}

/// Each item is its place in the whole array. The first axis is periodic, and outside the second are `None`s.
#[rankwire::test(ranks = 4)]
fn a_halo_gets_its_edges_and_corners(world: &Comm) -> Result<()> {
    for (sizes, width) in [([2, 2], 1), ([2, 2], 2), ([1, 4], 1), ([4, 1], 2)] {
        let grid = world.create_cartesian(&sizes, &[true, false])?.unwrap();
        let (place, side) = (grid.cartesian()?.coordinates(grid.rank())?, 3 + 2 * width);
        let expected = Array::from_shape_fn((side, side, 2), |(row, column, layer)| {
            let row = (place[0] * 3 + row + 3 * sizes[0] - width) % (3 * sizes[0]);
            Some((row, (place[1] * 3 + column).checked_sub(width).filter(|&it| it < 3 * sizes[1])?, layer))
        });
        let (mut array, interior) =
            (Array::from_elem(expected.dim(), None), s![width..width + 3, width..width + 3, ..]);
        array.slice_mut(interior).assign(&expected.slice(interior));
        grid.exchange_halo(&mut array, width)?;
        assert_eq!(array, expected);
        assert_fails(grid.exchange_halo(&mut array, 3), ErrorKind::Count);
    }
    assert_fails(world.exchange_halo(&mut Array2::<u8>::zeros((3, 3)), 1), ErrorKind::Topology);
    Ok(())
}

#[rankwire::test(ranks = 4)]
fn the_edges_of_a_slice_may_share_corners(world: &Comm) -> Result<()> {
    let (grid, me) = (world.create_cartesian(&[2, 2], &[true; 2])?.unwrap(), world.rank());
    let row = |at: usize| Layout::subarray(&[4, 4], &[at..at + 1, 1..3]);
    let column = |at: usize| Layout::subarray(&[4, 4], &[1..3, at..at + 1]);
    let halo = Halo::new([row(1)?, row(2)?, column(1)?, column(2)?], [row(0)?, row(3)?, column(0)?, column(3)?])?;
    let mut items = Vec::from_iter((0..16).map(|index| (me, index)));
    grid.run(halo.exchange(&mut items)?)?;
    let (above, beside) = (me ^ 2, me ^ 1);
    assert_eq!([1, 2, 13, 14].map(|at| items[at]), [9, 10, 5, 6].map(|index| (above, index)));
    assert_eq!([4, 8, 7, 11].map(|at| items[at]), [6, 10, 5, 9].map(|index| (beside, index)));
    assert_fails(Halo::new([row(1)?], [column(1)?]), ErrorKind::Argument);
    assert_fails(Halo::new([], [row(1)?, column(1)?]), ErrorKind::Argument);
    Ok(())
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "MPI_INT32_T is received as MPI_UNSIGNED_LONG")]
fn the_types_of_a_message_are_compared(world: &Comm) -> Result<()> {
    if world.rank() == 0 { world.send(&[1, 2, 3, 4], 1, 0) } else { world.receive_vec::<usize>(0, 0).map(drop) }
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "disagree on the datatype")]
fn the_types_of_a_collective_are_compared(world: &Comm) -> Result<()> {
    if world.rank() == 0 { world.broadcast(&mut 1.5f64, 0) } else { world.broadcast(&mut 0u64, 0) }?;
    // The comparison holds nobody back, but is behind this.
    world.send_receive(&0u8, 1 - world.rank(), &mut 0u8, 1 - world.rank(), 0).map(drop)
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "disagree on the datatype")]
fn the_types_of_neighbours_are_compared(world: &Comm) -> Result<()> {
    let other = 1 - world.rank();
    let pair = world.create_adjacent_graph(&[other], &[other])?;
    match other {
        0 => pair.run(op::neighbor_all_gather(&1.5f64, &mut 0.0f64))?,
        _ => pair.run(op::neighbor_all_gather(&1u64, &mut 0u64))?,
    };
    world.send_receive(&0u8, other, &mut 0u8, other, 0).map(drop)
}

#[rankwire::test(ranks = 4)]
fn ranks_that_exchange_nothing_may_differ_in_type(world: &Comm) -> Result<()> {
    let (me, (previous, next)) = (world.rank(), ring(world));
    let groups = world.split(me as u32 % 2, 0)?.connect(0, world, 1 - me % 2, 0)?;
    match me {
        0 => groups.broadcast(&mut 1.5f64, Root::Here)?,
        2 => groups.broadcast(&mut 0, Root::Bystander)?,
        _ => groups.broadcast(&mut 0.0f64, 0)?,
    }
    let pairs = world.create_adjacent_graph(&[me ^ 1], &[me ^ 1])?;
    match me {
        0 | 1 => pairs.run(op::neighbor_all_gather(&1.5f64, &mut 0.0f64))?,
        _ => pairs.run(op::neighbor_all_gather(&1u64, &mut 0u64))?,
    };
    world.send_receive(&0u8, next, &mut 0u8, previous, 0).map(drop)
}

#[rankwire::test(ranks = 3)]
fn a_window_has_one_item_type(world: &Comm) -> Result<()> {
    if world.rank() == 1 {
        assert_fails(world.allocate_shared_window::<(u8, u32)>(1), ErrorKind::Type);
        assert_fails(world.with_window(&mut [(0u8, 0u32)], |_| Ok(())), ErrorKind::Type);
        assert_fails(world.dynamic_window::<f64>(), ErrorKind::Type);
    } else {
        assert_fails(world.allocate_shared_window::<u64>(1), ErrorKind::Type);
        assert_fails(world.with_window(&mut [0u64], |_| Ok(())), ErrorKind::Type);
        assert_fails(world.dynamic_window::<u64>(), ErrorKind::Type);
    }
    world.allocate_window::<(u8, u32)>(world.rank())?.free()
}
