//! The profile of a Rust program. MPI starts once in a process, so the test runs itself again as a world of one.

use std::process::Command;

use serde_json::{Value, json};

const VARIABLE: &str = "RANKWIRE_PROFILE_FILE";

#[test]
fn each_call_is_counted_once_under_its_name_and_line() {
    let first_line = line!() + 4;
    if std::env::var_os(VARIABLE).is_some() {
        return rankwire::run(|world| {
            for _ in 0..10 {
                world.send(&[1_u32, 2, 3], 0, 0)?;
                world.receive(&mut [0_u32; 3], 0, 0)?;
                world.barrier()?;
            }
            Ok(())
        });
    }
    let folder = tempfile::tempdir().unwrap();
    let (path, mut child) = (folder.path().join("profile.json"), Command::new(std::env::current_exe().unwrap()));
    let output = child.env(VARIABLE, &path).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let profile: Value = std::fs::read_to_string(path).unwrap().parse().unwrap();
    for (line, call) in (first_line..).zip(["send", "receive", "barrier"]) {
        let site = |row: &Value| &profile["sites"][row["site"].as_u64().unwrap() as usize];
        let rows = profile["ranks"][0]["rows"].as_array().unwrap().iter();
        let rows = rows.filter(|row| site(row)["place"] == format!("tests/profile.rs:{line}"));
        let rows: Vec<_> = rows.inspect(|row| assert_eq!(site(row)["call"], json!(call))).collect();
        assert_eq!(rows.iter().filter_map(|row| row["calls"].as_u64()).sum::<u64>(), 10, "{call} in {profile}");
    }
}
