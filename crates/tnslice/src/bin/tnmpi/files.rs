//! The files that rank 0 alone reads and writes.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use crate::options::Options;
use crate::problem::Question;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces a regular file in one step, so that a kill or a full disk leaves the old content or the new.
pub fn write(path: &Path, pieces: &[&[u8]]) -> Result<()> {
    let fill = |mut file: &File| pieces.iter().try_for_each(|piece| file.write_all(piece));
    let write = || {
        if is_stream(path) {
            return fill(&File::create(path)?);
        }
        let target = destination(path)?;
        with_draft(&target, |draft, file| {
            if let Ok(old) = fs::metadata(&target) {
                // Some file systems have no permissions to keep.
                let _ = file.set_permissions(old.permissions());
            }
            fill(file)?;
            file.sync_all()?;
            match fs::rename(draft, &target) {
                // A file that is mounted by itself, as in a container, cannot be replaced.
                Err(error) if error.kind() == ErrorKind::ResourceBusy => fill(&File::create(&target)?),
                renamed => renamed,
            }
        })
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Finds out before the work, not after it, whether each output can be written and harms no other file.
pub fn check_outputs(options: &Options) -> Result<()> {
    let inputs = [
        options.circuit.as_ref().map_or(("net", Some(&options.net)), |path| ("circuit", Some(path))),
        ("bits-file", if let Some(Question::BitsFile(path)) = &options.question { Some(path) } else { None }),
        ("data", options.data.as_ref()),
        ("plan", options.plan.as_ref()),
    ];
    let outputs = [("plan-out", &options.plan_out), ("out", &options.out), ("checkpoint", &options.checkpoint)];
    let mut others: Vec<_> = inputs.into_iter().filter_map(|(name, path)| Some((name, path?))).collect();
    for (name, path) in outputs {
        // Opening a pipe would disturb its reader, and it has no content to lose.
        let Some(path) = path.as_ref().filter(|path| !is_stream(path)) else { continue };
        for &(other_name, other) in &others {
            ensure!(
                (other_name, name) == ("plan", "plan-out") || !is_same_file(path, other),
                "--{name} {} is the same file as --{other_name} {}, and would overwrite it",
                path.display(),
                other.display()
            );
        }
        try_writing(path).with_context(|| format!("cannot write {}", path.display()))?;
        others.push((name, path));
    }
    Ok(())
}

/// Changes nothing.
fn try_writing(path: &Path) -> io::Result<()> {
    let target = destination(path)?;
    match File::options().append(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            File::create_new(&target).and_then(|_| fs::remove_file(&target))
        }
        Err(error) => Err(error),
        Ok(_) => with_draft(&target, |_, _| Ok(()))
            .map_err(|error| io::Error::other(format!("no draft of it can be made in its folder: {error}"))),
    }
}

/// A pipe, a device or a socket.
fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|kind| !kind.is_file() && !kind.is_dir())
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let inode = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    // A file that is still to be made is known by its folder and its name.
    let entry = |path: &Path| {
        let target = destination(path).ok()?;
        Some((inode(target.parent()?)?, target.file_name()?.to_owned()))
    };
    inode(a).is_some_and(|a| Some(a) == inode(b)) || entry(a).is_some_and(|a| Some(a) == entry(b))
}

/// Where a path's symbolic links lead, whether or not a file is there yet.
fn destination(path: &Path) -> io::Result<PathBuf> {
    let mut path = Path::new(".").join(path);
    for _ in 0..=MOST_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    Err(rustix::io::Errno::LOOP.into())
}

/// Lends a new file beside `target`. Its name is always the same, so drafts that kills leave behind do not pile up.
fn with_draft(target: &Path, work: impl FnOnce(&Path, &File) -> io::Result<()>) -> io::Result<()> {
    let name = xxh3_64(target.file_name().unwrap_or_default().as_encoded_bytes());
    let draft = target.with_file_name(format!(".tnmpi-{name:016x}.draft"));
    let _ = fs::remove_file(&draft);
    let outcome = work(&draft, &File::create_new(&draft)?);
    let _ = fs::remove_file(&draft);
    outcome
}
