#![deny(unused_must_use)]

fn main() {
    rankwire::run(|world| {
        world.start(rankwire::op::receive(vec![0u8], 0, 0))?;
        Ok(())
    });
}
