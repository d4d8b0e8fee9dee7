#[derive(Clone, Copy, rankwire::Data)]
enum Color {
    Red,
}

fn main() {}
