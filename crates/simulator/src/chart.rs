//! The chart of time against ranks: a panel for each collective, with logarithmic axes.

use crate::{Case, Kind, Outcome};

const PANEL: (f64, f64) = (256.0, 216.0);
/// The plot's left, top, right and bottom edge in its panel.
const PLOT: [f64; 4] = [52.0, 26.0, 196.0, 186.0];
const HEADING: f64 = 56.0;
/// For the short, the middle and the long case.
const COLOURS: [&str; 3] = ["#1f6feb", "#1a7f37", "#d1451b"];
/// From a microsecond, each ten times the last.
const TIMES: [&str; 6] = ["1 µs", "10 µs", "100 µs", "1 ms", "10 ms", "100 ms"];
/// The collectives that it shows.
pub const KINDS: [Kind; 3] = [Kind::Bcast, Kind::Allreduce, Kind::Gather];

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' {style}>{words}</text>\n")
}

fn panel(kind: Kind, results: &[(Case, Outcome)]) -> String {
    let [left, top, right, bottom] = PLOT;
    let mut sizes: Vec<usize> = results.iter().map(|(_, outcome)| outcome.ranks).collect();
    sizes.dedup();
    let octaves = |ranks: usize| (ranks as f64 / sizes[0] as f64).log2();
    let x = |ranks| left + octaves(ranks) / octaves(sizes[sizes.len() - 1]) * (right - left);
    let y = |nanoseconds: f64| bottom - (nanoseconds / 1e3).log10() / (TIMES.len() - 1) as f64 * (bottom - top);

    let mut svg = text(left, top - 10.0, "font-weight='bold' font-size='13'", &kind.to_string());
    for (label, power) in TIMES.iter().zip(3..) {
        svg += &format!("<path d='M{left} {:.1}H{right}' stroke='#e1e4e8'/>\n", y(10f64.powi(power)));
        svg += &text(left - 6.0, y(10f64.powi(power)) + 4.0, "text-anchor='end' fill='#57606a'", label);
    }
    for &ranks in &sizes {
        svg += &text(x(ranks), bottom + 16.0, "text-anchor='middle' fill='#57606a'", &ranks.to_string());
    }
    for (case, colour) in kind.cases().zip(COLOURS) {
        let outcomes = || results.iter().filter(|result| result.0 == case).map(|result| result.1);
        let line = |time: fn(Outcome) -> f64, style: &str| {
            let points: Vec<String> = outcomes().map(|it| format!("{:.1},{:.1}", x(it.ranks), y(time(it)))).collect();
            format!("<polyline points='{}' fill='none' stroke='{colour}' {style}/>\n", points.join(" "))
        };
        svg += &line(|it| it.textbook.nanoseconds, "stroke-dasharray='4 3'");
        svg += &line(|it| it.engine.nanoseconds, "stroke-width='2'");
        if let Some((last, (_, length))) = outcomes().next_back().zip(case.to_string().split_once('-')) {
            svg += &text(right + 5.0, y(last.engine.nanoseconds) + 4.0, &format!("fill='{colour}'"), length);
        }
    }
    svg
}

/// The SVG, for results on at least two sizes of job, in rising order of size.
pub fn draw(results: &[(Case, Outcome)]) -> String {
    let (width, height) = (PANEL.0 * KINDS.len() as f64, HEADING + PANEL.1);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='sans-serif' font-size='11' fill='#24292f'>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    svg += &text(16.0, 24.0, "font-size='16' font-weight='bold'", "Simulated time against the number of ranks");
    let key = "Solid lines are Rankwire, and dashed lines the best textbook algorithm under the same assumed costs.";
    svg += &text(16.0, 44.0, "font-size='13' fill='#57606a'", key);
    for (index, kind) in KINDS.into_iter().enumerate() {
        let x = PANEL.0 * index as f64;
        svg += &format!("<g transform='translate({x} {HEADING})'>\n{}</g>\n", panel(kind, results));
    }
    svg + "</svg>\n"
}
