//! The longer examples, against their serial results.

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../../examples/src/bin/conjugate_gradient.rs"]
mod conjugate_gradient;
#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../../examples/src/bin/task_farm.rs"]
mod task_farm;

use conjugate_gradient::{DIAGONAL, HOP, Solver, source};
use rankwire::testing;

#[test]
fn the_solver_solves_the_serial_system() {
    for ranks in 1..=5 {
        testing::run(ranks, |world| {
            let solution = Solver::new(world)?.solve(&source())?;
            let at = |row, column| solution.get((row, column)).copied().unwrap_or_default();
            for ((row, column), wanted) in source().indexed_iter() {
                let forward = at(row + 1, column) + at(row, column + 1);
                let backward = at(row.wrapping_sub(1), column) + at(row, column.wrapping_sub(1));
                assert!(
                    (at(row, column) * DIAGONAL - forward * HOP - backward * HOP.conj() - wanted).l1_norm() < 1e-11
                );
            }
            Ok(())
        });
    }
}

#[test]
fn the_farm_gives_the_serial_answers() {
    for ranks in 1..=5 {
        testing::run(ranks, |world| {
            let serial = task_farm::tasks().map(task_farm::work).collect::<Result<Vec<_>, _>>()?;
            assert_eq!(world.map(task_farm::tasks(), 0, task_farm::work)?, (world.rank() == 0).then_some(serial));
            Ok(())
        });
    }
}
