use rankwire::op;

fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let world = mpi.world();
    let request = world.start(op::barrier())?;
    request.wait()?;
    request.wait()?;
    Ok(())
}
