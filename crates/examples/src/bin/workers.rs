//! Rank 0 hands out ranges to whichever worker is free, and adds up the primes that they count.

use rankwire::{Any, Comm, Data, Result};

const LIMIT: u64 = 1_000_000;
const TASK_LENGTH: u64 = 10_000;

#[derive(Clone, Copy, Data)]
struct Task {
    start: u64,
    end: u64,
}

fn count_primes(task: Task) -> usize {
    (task.start.max(2)..task.end).filter(|&n| (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count()
}

fn manage(world: &Comm, mut tasks: impl Iterator<Item = Task>) -> Result<usize> {
    let (mut total, mut workers) = (0, world.size() - 1);
    while workers > 0 {
        let (primes, status) = world.receive_value::<usize>(Any, 0)?;
        total += primes;
        // An empty message sends the worker home.
        let task = tasks.next();
        world.send(task.as_slice(), status.source(), 0)?;
        workers -= usize::from(task.is_none());
    }
    // Tasks are left only if there never were any workers.
    Ok(total + tasks.map(count_primes).sum::<usize>())
}

fn work(world: &Comm) -> Result<()> {
    world.send(&0usize, 0, 0)?;
    while let Some(task) = world.receive_vec::<Task>(0, 0)?.0.pop() {
        world.send(&count_primes(task), 0, 0)?;
    }
    Ok(())
}

fn main() {
    rankwire::run(|world| {
        if world.rank() > 0 {
            return Ok(work(world)?);
        }
        let tasks =
            (0..LIMIT / TASK_LENGTH).map(|index| Task { start: index * TASK_LENGTH, end: (index + 1) * TASK_LENGTH });
        println!("{} primes below {LIMIT}", manage(world, tasks)?);
        Ok(())
    });
}
