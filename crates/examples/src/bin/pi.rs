//! Integrates 4 / (1 + x²) from 0 to 1, with a broadcast and a reduction. The argument is the number of intervals.

use rankwire::reduce::Sum;

fn main() {
    rankwire::run(|world| {
        let mut intervals: u64 = 1_000_000_000;
        if let (0, Some(text)) = (world.rank(), std::env::args().nth(1)) {
            let parsed = text.parse().ok().filter(|&count| count > 0);
            intervals = parsed.ok_or(format!("`{text}` is not a positive number of intervals"))?;
        }
        world.broadcast(&mut intervals, 0)?;

        let width = 1.0 / intervals as f64;
        let midpoints = (world.rank() as u64..intervals).step_by(world.size()).map(|i| (i as f64 + 0.5) * width);
        let area = midpoints.map(|x| 4.0 / (1.0 + x * x)).sum::<f64>() * width;

        if let Some(pi) = world.reduce(area, Sum, 0)? {
            println!("pi = {pi:.12} (off by {:.1e})", (pi - std::f64::consts::PI).abs());
        }
        Ok(())
    });
}
