#[derive(Clone, rankwire::Data)]
struct Job {
    name: String,
}

fn send(world: &rankwire::Comm, job: &Job) -> rankwire::Result<()> {
    world.send(job, 0, 0)
}

fn main() {}
