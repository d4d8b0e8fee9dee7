//! The chart: a row for each scene and a dot for each case, on a logarithmic axis of leads.

use super::results::{Results, is_peer};
use std::collections::BTreeSet;

const WIDTH: f64 = 760.0;
/// The edges of the plot, and the height of a scene's row.
const LEFT: f64 = 190.0;
const RIGHT: f64 = WIDTH - 30.0;
const TOP: f64 = 64.0;
const ROW: f64 = 46.0;
/// The axis never passes these powers of two; a lead beyond them is drawn at its end.
const OCTAVES: (f64, f64) = (-4.0, 10.0);
/// On an axis of more octaves than this, only every other one has room for a label.
const LABELLED: f64 = 10.0;
const AHEAD: &str = "#1f6feb";
const BEHIND: &str = "#d1451b";

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' {style}>{}</text>\n", escaped(words))
}

fn rounded(lead: f64) -> String {
    format!("{lead:.*}", if lead < 10.0 { 2 } else { 0 })
}

/// The SVG, if there was a peer to lead.
pub fn draw(results: &Results) -> Option<String> {
    let rows: Vec<_> = results.tables.iter().filter_map(|table| Some((table, table.summary()?))).collect();
    let octave = |lead: f64| lead.log2().clamp(OCTAVES.0, OCTAVES.1);
    let octaves = || rows.iter().flat_map(|(table, _)| table.leads()).map(|(_, lead)| octave(lead));
    let (low, high) = (octaves().reduce(f64::min)?.floor().min(-1.0), octaves().fold(1.0, f64::max).ceil());
    let x = |lead: f64| LEFT + (octave(lead) - low) / (high - low) * (RIGHT - LEFT);
    let bottom = TOP + ROW * rows.len() as f64;

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {}' width='{WIDTH}' font-family='sans-serif' \
         font-size='13' fill='#24292f'>\n<rect width='100%' height='100%' fill='white'/>\n",
        bottom + 34.0
    );
    // A peer that finished no case has not been beaten.
    let timed = rows.iter().flat_map(|row| &row.0.cases).flat_map(|case| case.microseconds.keys());
    let peers: BTreeSet<&str> = timed.map(String::as_str).filter(|it| is_peer(it)).collect();
    let title = format!("Rankwire's lead over the fastest of {}", Vec::from_iter(peers).join(", "));
    svg += &text(16.0, 26.0, "font-size='16' font-weight='bold'", &title);
    svg += &text(16.0, 46.0, "fill='#57606a'", "Their time over ours. A dot is a case, and a bar the geometric mean.");
    for power in low as i32..=high as i32 {
        let lead = 2f64.powi(power);
        let colour = if lead == 1.0 { "#57606a" } else { "#e1e4e8" };
        svg += &format!("<path d='M{:.1} {TOP}V{bottom}' stroke='{colour}'/>\n", x(lead));
        if high - low <= LABELLED || power % 2 == 0 {
            svg += &text(x(lead), bottom + 18.0, "text-anchor='middle'", &format!("{lead}×"));
        }
    }
    for (index, (table, (mean, (_, lowest)))) in rows.iter().enumerate() {
        let middle = TOP + ROW * (index as f64 + 0.5);
        svg += &text(16.0, middle - 3.0, "font-weight='bold'", &table.scene);
        svg += &text(
            16.0,
            middle + 13.0,
            "fill='#57606a'",
            &format!("mean {}, lowest {}", rounded(*mean), rounded(*lowest)),
        );
        for (index, (case, lead)) in table.leads().enumerate() {
            // Five levels keep close dots apart.
            let y = middle + 5.0 * ((index * 2 + 2) % 5) as f64 - 10.0;
            let (x, colour, case) = (x(lead), if lead < 1.0 { BEHIND } else { AHEAD }, escaped(case));
            svg += &format!("<circle cx='{x:.1}' cy='{y}' r='3.5' fill='{colour}' opacity='.6'>");
            svg += &format!("<title>{case}: {lead:.2}</title></circle>\n");
        }
        svg += &format!("<path d='M{:.1} {}v34' stroke='#24292f' stroke-width='2.5'/>\n", x(*mean), middle - 17.0);
    }
    Some(svg + "</svg>\n")
}
