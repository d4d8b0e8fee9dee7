//! Runs that must end with one message.

use crate::folder::{Folder, TNMPI, clique, refused, report};
use crate::naive::Case;

pub fn bad_input_gets_one_message() {
    let folder = Folder::new(&clique(3, 2), &[1.0; 12]);
    folder.write("cut.json", r#"{"inputs": [["#);
    folder.write("short", [0; 95]);
    // These have the right length.
    let starting_with = |start: &[u8]| [start, &folder.read("data")[start.len()..]].concat();
    folder.write("numpy", starting_with(b"\x93NUMPY"));
    folder.write("zip", starting_with(b"PK\x03\x04"));
    folder.write("nan", starting_with(bytemuck::cast_slice(&[1.0, 1.0, 1.0, 1.0, 1.0, f64::NAN])));
    folder.write("infinite", starting_with(&f64::INFINITY.to_le_bytes()));
    folder.write("zeros", [0; 96]);
    folder.write("stray.json", r#"{"path": [[0, 3]], "sliced": []}"#);
    folder.write("plan.json", r#"{"path": [[0, 1], [0, 1]], "sliced": []}"#);
    folder.write("costly.json", clique(8, 10).json());
    folder.write("slow.json", clique(9, 2).json());
    folder.write("wide.json", clique(6, 12).json());
    let outer = Case { inputs: vec![vec![0], vec![1], vec![2]], output: vec![0, 1, 2], sizes: vec![1 << 16; 3] };
    folder.write("outer.json", outer.json());
    // A ladder, which is cheap whole and has over 2^64 slices of one element.
    let rails = |rung: usize| (0..2).map(move |side| vec![3 * rung + side, 3 * rung + 2, 3 * rung + 3 + side]);
    let ladder = Case { inputs: (0..40).flat_map(rails).collect(), output: vec![], sizes: vec![4; 122] };
    folder.write("ladder.json", ladder.json());
    let cases = [
        ("--fast", "no option --fast"),
        ("--trials 0", "--trials takes"),
        ("--target-size -1", "--target-size takes"),
        ("--max-time nan", "--max-time takes"),
        ("--plan-time 1e300", "--plan-time takes"),
        ("--dtype f16", "f32, f64, c64 or c128"),
        ("--device gpu", "cpu or cuda"),
        ("--scaling-mode", "needs --target-size"),
        ("--partition --target-size 4", "refuses --target-size"),
        ("--partition --scaling-mode", "refuses --scaling-mode"),
        ("--data data", "--data needs --exec"),
        ("--check", "--check needs --exec"),
        ("--target-size 0", "the least that can is 1"),
        ("--net missing.json", "cannot read missing.json"),
        ("--net cut.json", "cut.json: malformed network"),
        ("--plan cut.json", "cut.json: malformed plan"),
        ("--plan stray.json", "position 3"),
        ("--plan plan.json --target-size 2", "over --target-size 2; the least that this plan can meet is 4"),
        ("--exec --net ladder.json --plan-time 0 --target-size 1", "a larger --target-size"),
        ("--exec --data short", "95 bytes"),
        ("--exec --data data --dtype c128", "take 192"),
        ("--exec --data numpy", "numpy: its array has no valid NumPy header"),
        ("--exec --data zip", "zip: it is a damaged zip archive"),
        ("--exec --data nan --partition", "nan: element 1 of input 1 is NaN"),
        ("--exec --data infinite", "element 0 of input 0 is inf"),
        ("--exec --data zeros --check", "the check proves nothing"),
        ("--exec --data .", "not a regular file"),
        ("--exec --out missing/out", "cannot write missing/out"),
        ("--exec --checkpoint missing/saved --plan-time 1000", "cannot write missing/saved"),
        ("--plan-out .", "cannot write ."),
        ("--exec --net costly.json", "past 64 bits"),
        ("--exec --net outer.json", "too large for memory"),
        ("--exec --net outer.json --partition", "too large for memory"),
        ("--exec --net wide.json --check", "too large to check"),
        ("--exec --net slow.json --target-size 4 --max-time 0", "no --checkpoint"),
        ("--exec --net slow.json --partition --max-time 0", "--max-time ran out"),
    ];
    for (arguments, reason) in cases {
        folder.refuses(3, arguments, reason);
    }
}

pub fn files_that_ranks_see_differently() {
    let folder = Folder::new(&clique(3, 2), &[1.0; 12]);
    let run = || {
        let mut command = folder.launcher(3);
        command.args([
            "sh",
            "-c",
            r#"cd "$RANKWIRE_RANK" && exec "$0" --net net.json --exec --data data --json"#,
            TNMPI,
        ]);
        command.output().unwrap()
    };
    for name in ["0/data", "1/other", "2/data"] {
        folder.write(name, folder.read("data"));
    }
    folder.write("1/net.json", folder.read("net.json"));
    refused(&run(), "rank 0: cannot read net.json");
    std::fs::rename(folder.path("1/net.json"), folder.path("0/net.json")).unwrap();
    refused(&run(), "rank 1: cannot read data");
    folder.write("1/data", [0; 96]);
    refused(&run(), "rank 1: this rank's input data differs");
    folder.write("1/data", folder.read("data"));
    assert_eq!(report(&run())["result"][0], 8.0);
}
