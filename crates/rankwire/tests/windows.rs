//! A rank that gives a window up must not let another into a fence, whose accesses would go to memory that is gone.

use rankwire::{Comm, Result};

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "deadlock")]
fn the_end_of_a_loan_opens_no_fence(world: &Comm) -> Result<()> {
    world.with_window(&mut [0u8], |window| match world.rank() {
        0 => window.fence(|_| panic!("the epoch is open")),
        _ => Ok(()),
    })
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "deadlock")]
fn the_drop_of_a_dynamic_window_opens_no_fence(world: &Comm) -> Result<()> {
    let mut window = world.dynamic_window::<u8>()?;
    if world.rank() == 0 { window.fence(|_| panic!("the epoch is open")) } else { Ok(()) }
}
