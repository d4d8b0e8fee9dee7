//! Ranks draw work from a counter in rank 0's window and put their results beside it, with no rank to serve them.

use rankwire::reduce::Sum;

const TASKS: usize = 12;

fn main() {
    rankwire::run(|world| {
        let mut board = world.allocate_window::<usize>(if world.rank() == 0 { TASKS + 1 } else { 0 })?;
        board.lock_shared(0, |epoch| {
            while let task @ ..TASKS = epoch.fetch_and_op(1, 0, TASKS, Sum)? {
                epoch.put(&[task * task], 0, task)?;
            }
            Ok(())
        })?;
        world.barrier()?;
        if world.rank() == 0 {
            board.local(|items| println!("squares: {:?}", &items[..TASKS]))?;
        }
        Ok(())
    });
}
