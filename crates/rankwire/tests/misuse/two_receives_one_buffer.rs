use rankwire::op;

fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let world = mpi.world();
    let mut buffer = [0u8; 4];
    world.scope(|scope| {
        scope.start(op::receive(&mut buffer, 0, 0))?;
        scope.start(op::receive(&mut buffer, 0, 1))?;
        Ok(())
    })?;
    Ok(())
}
