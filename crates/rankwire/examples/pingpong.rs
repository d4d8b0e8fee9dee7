//! Ranks 0 and 1 bounce messages of growing size, and print the time that one way takes.

use std::time::Instant;

use rankwire::{Comm, Result};

/// Each size moves about this much, within the bounds on its rounds.
const BYTES_A_SIZE: usize = 256 << 20;

fn bounce(world: &Comm, message: &mut [u8], rounds: usize) -> Result<()> {
    let other = 1 - world.rank();
    for turn in 0..2 * rounds {
        if turn % 2 == world.rank() {
            world.send(message, other, 0)?;
        } else {
            world.receive(message, other, 0)?;
        }
    }
    Ok(())
}

fn main() {
    rankwire::run(|world| {
        match world.rank() {
            0 if world.size() == 1 => return Err("a ping-pong needs two ranks".into()),
            0 => println!("{:>9} {:>12} {:>10}", "bytes", "latency/µs", "MB/s"),
            1 => {}
            _ => return Ok(()),
        }
        for bytes in (0..=11).map(|power| 4usize.pow(power)) {
            let (mut message, rounds) = (vec![1u8; bytes], (BYTES_A_SIZE / bytes).min(20_000));
            bounce(world, &mut message, rounds / 10)?;
            let start = Instant::now();
            bounce(world, &mut message, rounds)?;
            let micros = start.elapsed().as_secs_f64() * 1e6 / (2 * rounds) as f64;
            if world.rank() == 0 {
                println!("{bytes:9} {micros:12.3} {:10.1}", bytes as f64 / micros);
            }
        }
        Ok(())
    });
}
