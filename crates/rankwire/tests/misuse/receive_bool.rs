#[derive(Clone, Copy, rankwire::Data)]
struct Flagged(u32, bool);

fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let world = mpi.world();
    world.send(&true, 0, 0)?;
    world.send(&Flagged(1, true), 0, 0)?;
    world.receive(&mut false, 0, 0)?;
    world.receive(&mut Flagged(1, true), 0, 0)?;
    Ok(())
}
