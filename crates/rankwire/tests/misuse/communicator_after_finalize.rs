fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let world = mpi.world();
    let copy = world.duplicate()?;
    drop(mpi);
    copy.barrier()?;
    Ok(())
}
