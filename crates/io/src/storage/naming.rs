//! The system calls that take a file's name: opening and removing.

use std::fs;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rankwire_engine::Result;
use rustix::fs::OFlags;

use super::file_system::{FileSystem, look_up_afresh};
use super::{Storage, lustre};
use crate::error::refused;
use crate::options::Striping;
use crate::{Hints, Mode};

pub(crate) fn remove(path: &Path) -> io::Result<()> {
    look_up_afresh(path);
    fs::remove_file(path)
}

fn open_descriptor(path: &Path, mode: Mode, permissions: u32, flags: OFlags) -> io::Result<fs::File> {
    let mut options = fs::OpenOptions::new();
    options.read(!mode.contains(Mode::WRITE_ONLY)).write(!mode.contains(Mode::READ_ONLY)).mode(permissions);
    options.create(mode.contains(Mode::CREATE)).create_new(mode.contains(Mode::CREATE | Mode::EXCLUSIVE));
    options.custom_flags(flags.bits().cast_signed()).open(path).or_else(|cause| match cause.raw_os_error() {
        // The file has a lease, as on an NFS server that has delegated it to a client. That is worth waiting for.
        Some(libc::EWOULDBLOCK) if flags.contains(OFlags::NONBLOCK) => {
            open_descriptor(path, mode, permissions, flags - OFlags::NONBLOCK)
        }
        // It is no regular file.
        Some(libc::EINVAL) if flags.contains(OFlags::DIRECT) => {
            open_descriptor(path, mode, permissions, flags - OFlags::DIRECT)
        }
        _ => Err(cause),
    })
}

impl Storage {
    /// Opens the file as the first of its ranks, which alone may create it.
    pub fn open_first(path: &Path, mut mode: Mode, hints: &Hints) -> Result<Self> {
        let expected = look_up_afresh(path);
        let wants_layout = mode.contains(Mode::CREATE) && hints.striping != Striping::default();
        if expected == FileSystem::Lustre && wants_layout && lustre::create(path, hints.permissions, hints.striping) {
            mode -= Mode::EXCLUSIVE;
        }
        Self::open(path, mode, hints.permissions, expected)
    }

    /// Opens the file that the first rank has opened.
    pub fn open_after(path: &Path, mode: Mode, hints: &Hints) -> Result<Self> {
        let expected = look_up_afresh(path);
        // NFS 3 cannot tell that a folder has changed twice in one tick of the server's clock, so the client may still
        // think that the name is free. An attempt to create the file does reach the server.
        let dropped = if expected == FileSystem::Nfs { Mode::EXCLUSIVE } else { Mode::CREATE };
        Self::open(path, mode - dropped, hints.permissions, expected)
    }

    fn open(path: &Path, mode: Mode, permissions: u32, expected: FileSystem) -> Result<Self> {
        // Opening a pipe would otherwise wait for its other end.
        let flags = OFlags::NONBLOCK | expected.flags();
        let opened = open_descriptor(path, mode, permissions, flags).and_then(|file| {
            let (kind, file_system) = (file.metadata()?.file_type(), FileSystem::from(rustix::fs::fstatfs(&file)?));
            if kind.is_dir() {
                return Err(io::Error::from_raw_os_error(libc::EISDIR));
            }
            // A symbolic link to a file that did not exist yet may have led elsewhere.
            if kind.is_file() && file_system != expected {
                rustix::fs::fcntl_setfl(&file, file_system.flags())?;
            }
            Ok(Self {
                file: Some(file).into(),
                path: path.into(),
                is_regular: kind.is_file(),
                file_system,
                has_unsynced_changes: false.into(),
                range_holder: ().into(),
            })
        });
        opened.map_err(|cause| refused("open", path, cause))
    }
}
