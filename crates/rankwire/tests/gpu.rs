//! `cudarc`'s slices in messages, collectives, windows and files. Without a GPU each test says so and passes.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream};
use rankwire::file::{Mode, Position};
use rankwire::reduce::Sum;
use rankwire::{Comm, ErrorKind, Layout, Result, op};

/// Long enough to go from device to device.
const ITEMS: usize = 100_000;

fn stream() -> Option<Arc<CudaStream>> {
    if !rankwire::supports_gpus() {
        eprintln!("skipped: there is no GPU");
        return None;
    }
    Some(CudaContext::new(0).unwrap().new_stream().unwrap())
}

fn numbers(rank: usize) -> Vec<u32> {
    (0..ITEMS as u32).map(|index| 3 * index + rank as u32).collect()
}

#[rankwire::test(ranks = 2)]
fn slices_and_views_are_sent_and_reduced(world: &Comm) -> Result<()> {
    let Some(stream) = stream() else { return Ok(()) };
    let other = 1 - world.rank();
    let (mut own, mut theirs) =
        (stream.clone_htod(&numbers(world.rank())).unwrap(), stream.alloc_zeros::<u32>(ITEMS).unwrap());
    world.send_receive(&own, other, &mut theirs, other, 0)?;
    assert_eq!(stream.clone_dtoh(&theirs).unwrap(), numbers(other));

    let (column, mut on_host) = (Layout::strided(1, 3, 1, 10)?, [0; 3]);
    world.run(op::send_receive(column.gpu_view(&own)?, other, 0, &mut on_host, other, 0))?;
    assert_eq!(on_host, [3, 33, 63].map(|number| number + other as u32));
    assert_eq!(column.gpu_view(own.slice(..21)).unwrap_err().kind(), ErrorKind::Count);

    world.all_reduce_in_place(&mut own.slice_mut(1..), Sum)?;
    let sums = (0..ITEMS as u32).map(|index| if index == 0 { world.rank() as u32 } else { 6 * index + 1 });
    assert!(stream.clone_dtoh(&own).unwrap().into_iter().eq(sums));
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn slices_are_windows_and_go_to_files(world: &Comm) -> Result<()> {
    let Some(stream) = stream() else { return Ok(()) };
    let other = 1 - world.rank();
    let (mut own, mut exposed) =
        (stream.clone_htod(&numbers(world.rank())).unwrap(), stream.alloc_zeros::<u32>(ITEMS).unwrap());
    world.with_gpu_window(&mut exposed, |window| {
        assert_eq!(window.local(|_| ()).unwrap_err().kind(), ErrorKind::Buffer);
        window.fence(|epoch| epoch.put_from(&own, other, 0))?;
        window.fence(|epoch| epoch.get_into(&mut own, world.rank(), 0))
    })?;
    assert_eq!([&own, &exposed].map(|slice| stream.clone_dtoh(slice).unwrap()), [numbers(other), numbers(other)]);

    let mut process = std::process::id();
    world.broadcast(&mut process, 0)?;
    let path = std::env::temp_dir().join(format!("rankwire-gpu-{process}"));
    let file = world.open_file(path, Mode::CREATE | Mode::READ_WRITE | Mode::DELETE_ON_CLOSE)?;
    let place = |rank| Position::At((rank * ITEMS * size_of::<u32>()) as u64);
    file.write_all(place(other), &own)?;
    file.sync().and(world.barrier()).and(file.sync())?;
    file.read_all(place(world.rank()), &mut own)?;
    assert_eq!(stream.clone_dtoh(&own).unwrap(), numbers(world.rank()));
    file.close()
}
