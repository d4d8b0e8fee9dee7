//! What becomes of the files that were there before.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::folder::{Folder, clique};

pub fn an_output_never_overwrites_another_file_of_the_run() {
    let folder = Folder::new(&clique(3, 2), &[1.0; 12]);
    folder.report(1, "--plan-out plan");
    symlink("data", folder.path("soft")).unwrap();
    symlink("new", folder.path("dangling")).unwrap();
    fs::hard_link(folder.path("data"), folder.path("hard")).unwrap();
    let contents = || ["net.json", "data", "plan"].map(|name| folder.read(name));
    let before = contents();
    for arguments in [
        "--plan-out data",
        "--plan-out net.json",
        "--out soft",
        "--checkpoint hard",
        "--plan plan --out plan",
        "--out new --checkpoint ./new",
        "--plan-out dangling --out new",
    ] {
        folder.refuses(2, &format!("--exec --data data {arguments}"), "is the same file as");
    }
    folder.report(2, "--plan plan --plan-out plan");
    folder.report(2, "--exec --plan-out /dev/null --out /dev/null");
    assert!(contents() == before && !folder.path("new").exists());
}

pub fn an_output_is_replaced_whole_through_its_link() {
    let folder = Folder::new(&clique(3, 2), &[1.0; 12]);
    folder.write("results/out", "old");
    fs::set_permissions(folder.path("results/out"), Permissions::from_mode(0o640)).unwrap();
    symlink("out", folder.path("results/link")).unwrap();
    let (mut old, mut text) = (File::open(folder.path("results/out")).unwrap(), String::new());
    folder.report(2, "--exec --data data --out results/link");
    old.read_to_string(&mut text).unwrap();
    assert_eq!((&*text, folder.numbers::<f64>("results/out")), ("old", vec![8.0]));
    assert_eq!(fs::metadata(folder.path("results/out")).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(folder.path("results")).unwrap().count(), 2);
}
