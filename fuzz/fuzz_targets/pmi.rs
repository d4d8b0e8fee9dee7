//! Takes any bytes for what a PMI server says, for a host file and for Slurm's list of nodes.
//!
//! Nothing may panic, and PMI's lines must be the same however the bytes are cut.
#![no_main]

use rankwire_bootstrap::pmi::Line;

fn lines(bytes: &[u8], cut: usize) -> Vec<(String, Option<String>, bool)> {
    let (mut received, mut lines) = (Vec::new(), Vec::new());
    for piece in bytes.chunks(cut) {
        received.extend(piece);
        loop {
            match Line::take(&mut received) {
                Ok(Some(line)) => {
                    lines.push((line.text().into(), line.field("value").map(Into::into), line.confirms("get_result")));
                }
                Ok(None) => break,
                Err(_) => return lines,
            }
        }
    }
    lines
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_eq!(lines(bytes, 7), lines(bytes, 1000));
    rankwire_launcher::parsers::hosts(bytes);
    rankwire_launcher::parsers::slurm_nodes(bytes);
});
