fn receive(world: &rankwire::Comm, halo: &rankwire::Halo<u8>, items: &mut [u8]) -> rankwire::Result<()> {
    let (mut sent, _) = halo.split(items)?;
    world.run(rankwire::op::receive(sent.remove(0), 0, 0)).map(drop)
}

fn main() {}
