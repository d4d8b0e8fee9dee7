/// With the bounds of `rayon`'s.
fn for_each(_: impl Fn(usize) + Send + Sync) {}

fn main() {
    rankwire::run(|world| {
        for_each(|item| world.send(&item, 0, 0).unwrap());
        Ok(())
    });
}
