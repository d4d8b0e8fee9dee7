#[derive(Clone, Copy, rankwire::Data)]
enum Shape {
    Circle(f64),
}

fn main() {}
