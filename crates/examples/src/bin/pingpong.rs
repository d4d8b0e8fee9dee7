//! Two ranks bounce messages of five sizes, and print the microseconds that one way takes. The argument is the seconds
//! of one batch. `cargo xtask bench` sets these beside the same cases in C.

use std::time::Instant;

use rankwire::{Comm, Result, reduce::Max};

const SIZES: [(&str, usize); 5] =
    [("1B", 1), ("1KiB", 1 << 10), ("32KiB", 32 << 10), ("1MiB", 1 << 20), ("10MiB", 10 << 20)];
const BATCHES: usize = 7;
const PAGE: usize = 4096;

/// The seconds that `trips` round trips take. Each message is stamped at both ends, and checked.
fn batch(world: &Comm, message: &mut [u8], trips: usize) -> Result<f64> {
    let (me, last) = (world.rank(), message.len() - 1);
    world.barrier()?;
    let start = Instant::now();
    for turn in 0..2 * trips {
        if turn % 2 == me {
            (message[0], message[last]) = (turn as u8, turn as u8);
            world.send(message, 1 - me, 0)?;
        } else {
            world.receive(message, 1 - me, 0)?;
            assert_eq!([message[0], message[last]], [turn as u8; 2]);
        }
    }
    world.all_reduce(start.elapsed().as_secs_f64(), Max)
}

/// The median round trip, over batches of about `seconds`.
fn round_trip(world: &Comm, message: &mut [u8], seconds: f64) -> Result<f64> {
    batch(world, message, 2)?;
    let (mut trips, mut taken) = (1, batch(world, message, 1)?);
    while taken < seconds / 4.0 {
        trips *= 2;
        taken = batch(world, message, trips)?;
    }
    trips = 1 + (trips as f64 * seconds / taken) as usize;
    let mut times = (0..BATCHES).map(|_| batch(world, message, trips)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[BATCHES / 2] / trips as f64)
}

fn main() {
    rankwire::run(|world| {
        let seconds = std::env::args().nth(1).map_or(Ok(0.02), |text| text.parse())?;
        if world.size() != 2 {
            return Err("a ping-pong needs two ranks".into());
        }
        for (name, bytes) in SIZES {
            let mut memory = vec![1u8; bytes + PAGE];
            let aligned = memory.as_ptr().align_offset(PAGE);
            let time = round_trip(world, &mut memory[aligned..][..bytes], seconds)?;
            if world.rank() == 0 {
                println!("pingpong-{name}\t{:.4}", time * 1e6 / 2.0);
            }
        }
        Ok(())
    });
}
