//! Each rank says who and where it is.

fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let world = mpi.world();
    println!("Hello from rank {} of {} on {}", world.rank(), world.size(), rankwire::processor_name());
    mpi.finalize()
}
