use rankwire::op;

fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let world = mpi.world();
    let request = world.scope(|scope| scope.start(op::barrier()))?;
    request.wait()?;
    Ok(())
}
