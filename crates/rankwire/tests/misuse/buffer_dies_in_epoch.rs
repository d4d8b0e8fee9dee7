fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let mut window = mpi.world().allocate_window::<u8>(1)?;
    window.lock(0, |epoch| {
        let mut item = [0];
        epoch.start_get(&mut item, 0, 0)
    })
}
