use rankwire::op;

fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let world = mpi.world();
    let mut lent = [0u8; 4];
    world.scope(|scope| {
        std::mem::forget(scope.start(op::receive(&mut lent, 0, 0))?);
        lent[0] = 1;
        Ok(())
    })?;

    let mut owned = vec![0u8; 4];
    std::mem::forget(world.start(op::receive(owned, 0, 0))?);
    owned[0] = 1;
    Ok(())
}
