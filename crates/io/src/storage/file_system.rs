//! The file systems that are treated apart, and the names that an NFS client remembers.

use std::path::Path;

use rustix::fs::{AtFlags, CWD, OFlags, StatFs, StatxFlags};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileSystem {
    /// A client writes back whole pages, over other clients' bytes, and trusts its cache for up to a minute.
    Nfs,
    Lustre,
    Gpfs,
    Other,
}

impl FileSystem {
    /// Those that a file needs there. Given at opening, `O_DIRECT` also declines an NFS delegation, under which the
    /// client would trust the size that it remembers.
    pub fn flags(self) -> OFlags {
        if self == Self::Nfs { OFlags::DIRECT } else { OFlags::empty() }
    }
}

impl From<StatFs> for FileSystem {
    fn from(status: StatFs) -> Self {
        match status.f_type {
            rustix::fs::NFS_SUPER_MAGIC => Self::Nfs,
            0x0bd0_0bd0 => Self::Lustre,
            0x4750_4653 => Self::Gpfs,
            _ => Self::Other,
        }
    }
}

/// The file system that holds `path`, or would. After this the name means what it does on other hosts.
///
/// It reports no error: the caller's use of the name will.
pub(super) fn look_up_afresh(path: &Path) -> FileSystem {
    let nearest = path.ancestors().find_map(|each| rustix::fs::statfs(or_current(each)).ok());
    let file_system = nearest.map_or(FileSystem::Other, FileSystem::from);
    if file_system == FileSystem::Nfs {
        revalidate_folders(path);
        // A symbolic link leads through other folders.
        if let Some(target) = path.canonicalize().ok().filter(|target| target != path) {
            revalidate_folders(&target);
        }
    }
    file_system
}

/// An NFS client remembers which file each name had, or that it had none, until it sees that the folder has changed.
fn revalidate_folders(path: &Path) {
    let folders: Vec<_> = path.ancestors().skip(1).collect();
    for folder in folders.into_iter().rev() {
        let _ = rustix::fs::statx(CWD, or_current(folder), AtFlags::STATX_FORCE_SYNC, StatxFlags::MTIME);
    }
}

/// The last ancestor of a relative path is empty.
fn or_current(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}
