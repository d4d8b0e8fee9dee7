//! Has Wireshark judge packets that the guest captured. It is too slow to run there.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

/// The opcodes of RC's sends, writes, reads and atomic operations of one packet and of several, and their answers.
const OPCODES: [u8; 17] = [0, 1, 2, 4, 6, 7, 8, 10, 12, 13, 14, 15, 16, 17, 18, 19, 20];
const ENDS: [&str; 2] = ["192.0.2.1", "192.0.2.2"];

/// Checks that every packet decodes as RoCE with nothing malformed, and that each end sent every kind.
pub fn check_capture(file: &Path) -> Result<()> {
    let mut tshark = Command::new("tshark");
    tshark.arg("-r").arg(file).args(["-n", "-Y", "udp.dstport == 4791", "-T", "fields"]);
    // Wireshark would otherwise take the random payload of a repeated packet for a damaged call to NFS.
    tshark.args(["--disable-protocol", "rpcordma"]);
    tshark.args(
        ["ip.src", "infiniband.bth.opcode", "_ws.malformed", "frame.number"].iter().flat_map(|field| ["-e", field]),
    );
    let output = tshark.output().context("cannot run tshark; install the Debian package tshark")?;
    ensure!(output.status.success(), "tshark failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    judge(&String::from_utf8_lossy(&output.stdout)).with_context(|| format!("in {}", file.display()))
}

fn judge(table: &str) -> Result<()> {
    let mut seen = BTreeSet::new();
    for line in table.lines() {
        let mut fields = line.split('\t');
        let [sender, opcode, malformed, number] = std::array::from_fn(|_| fields.next().unwrap_or_default());
        ensure!(malformed.is_empty(), "packet {number} is malformed: {malformed}");
        seen.insert((sender, opcode.parse::<u8>().with_context(|| format!("packet {number} is not RoCE"))?));
    }
    for (sender, opcode) in ENDS.into_iter().flat_map(|end| OPCODES.map(|opcode| (end, opcode))) {
        ensure!(seen.contains(&(sender, opcode)), "{sender} sent no packet with opcode {opcode}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capture_must_be_whole_and_well_formed() {
        let rows = ENDS.iter().flat_map(|end| OPCODES.map(|opcode| format!("{end}\t{opcode}\t\t1\n")));
        let whole: String = rows.collect();
        assert!(judge(&whole).is_ok());
        assert!(judge("").is_err());
        assert!(judge(&format!("{whole}192.0.2.2\t4\t[Malformed Packet]\t9\n")).is_err());
        assert!(judge(&format!("{whole}192.0.2.2\t\t\t9\n")).is_err());
    }
}
