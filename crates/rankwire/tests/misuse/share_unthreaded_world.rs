fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let world = mpi.world();
    std::thread::scope(|threads| {
        threads.spawn(|| world.barrier());
    });
    Ok(())
}
