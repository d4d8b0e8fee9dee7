//! Heat spreads along a rod that is cut among the ranks. Each computes its interior while its halo is under way.

use rankwire::{op, reduce::Sum};

const CELLS: usize = 16;
const STEPS: usize = 500;

fn main() {
    rankwire::run(|world| {
        // `None` is the null rank: at the ends of the rod nothing is sent, and the halo keeps its value.
        let left = world.rank().checked_sub(1);
        let right = Some(world.rank() + 1).filter(|&rank| rank < world.size());
        let (mut left_halo, mut right_halo) = (100.0, 0.0);
        let (mut heat, mut next) = ([0.0f64; CELLS], [0.0; CELLS]);

        for _ in 0..STEPS {
            world.scope(|scope| {
                scope.add(op::receive(&mut left_halo, left, 0))?;
                scope.add(op::receive(&mut right_halo, right, 0))?;
                scope.add(op::send(&heat[0], left, 0))?;
                scope.add(op::send(&heat[CELLS - 1], right, 0))?;
                for cell in 1..CELLS - 1 {
                    next[cell] = (heat[cell - 1] + heat[cell + 1]) / 2.0;
                }
                Ok(())
            })?;
            next[0] = (left_halo + heat[1]) / 2.0;
            next[CELLS - 1] = (heat[CELLS - 2] + right_halo) / 2.0;
            heat = next;
        }

        if let Some(total) = world.reduce(heat.iter().sum::<f64>(), Sum, 0)? {
            println!("after {STEPS} steps, {} cells hold {total:.3}", CELLS * world.size());
        }
        Ok(())
    });
}
