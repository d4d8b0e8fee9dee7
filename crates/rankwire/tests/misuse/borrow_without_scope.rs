use rankwire::op;

fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let world = mpi.world();
    let mut buffer = [0u8; 4];
    std::mem::forget(world.start(op::receive(&mut buffer, 0, 0))?);
    Ok(())
}
