use rankwire::reduce::Sum;

fn main() {
    rankwire::run(|world| Ok(world.all_reduce(vec![1.0; 3], Sum)?));
}
