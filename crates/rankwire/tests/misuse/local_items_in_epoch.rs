fn main() -> rankwire::Result<()> {
    let mpi = rankwire::init()?;
    let mut window = mpi.world().allocate_window::<u8>(1)?;
    window.fence(|_| window.local(|items| items[0] = 1))
}
