use rankwire::op;

fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let world = mpi.world();
    let mut buffer = [0u8; 4];
    world.scope(|scope| {
        let request = scope.start(op::receive(&mut buffer, 0, 0))?;
        let _early = buffer[0];
        request.wait().map(drop)
    })?;
    Ok(())
}
