fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let world = mpi.world();
    world.all_reduce(1.5f64, rankwire::reduce::BitXor)?;
    Ok(())
}
