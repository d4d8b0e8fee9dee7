//! The guest's kernel, which is Debian's and is kept in the user's cache, and its first file system.

use super::find;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const KERNEL_PACKAGE: &str = "linux-image-amd64";
/// Those that a kernel has built in, or no longer has, are passed over. Change `CACHED` with this list.
const MODULES: [&str; 12] = [
    "virtio_pci",
    "9pnet_virtio",
    "9p",
    "overlay",
    "veth",
    "crc32_generic",
    "ib_uverbs",
    "rdma_rxe",
    "rdma_ucm",
    "nfsd",
    "nfsv3",
    "nfsv4",
];
const CACHED: &str = "rankwire/guest-kernel-2";

fn tool(name: &str) -> Result<Command> {
    Ok(Command::new(find(name).with_context(|| format!("cannot find {name}"))?))
}

fn output(command: &mut Command) -> Result<String> {
    let (output, name) = (command.output()?, command.get_program().display());
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn names(folder: &Path) -> Result<BTreeSet<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// Gives the kernel, and a first file system that it makes in `scratch`.
pub fn make(scratch: &Path) -> Result<(PathBuf, PathBuf)> {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache"))).context("HOME is not set")?.join(CACHED);
    if !cache.exists() {
        fetch_kernel(&cache).context("cannot get Debian's kernel for the guest")?;
    }

    let files = scratch.join("ramdisk");
    fs::create_dir(&files)?;
    for module in names(&cache.join("modules"))? {
        fs::copy(cache.join("modules").join(&module), files.join(module))?;
    }
    fs::copy(find("busybox").context("cannot find busybox")?, files.join("busybox"))?;
    fs::write(scratch.join("commands.bash"), include_str!("commands.bash"))?;
    fs::write(files.join("init"), include_str!("init.sh"))?;
    fs::set_permissions(files.join("init"), Permissions::from_mode(0o755))?;

    let (list, ramdisk) = (scratch.join("ramdisk.list"), scratch.join("ramdisk.cpio"));
    fs::write(&list, names(&files)?.into_iter().map(|name| name + "\n").collect::<String>())?;
    let mut cpio = tool("cpio")?;
    cpio.args(["--create", "--format=newc"]).current_dir(&files);
    output(cpio.stdin(File::open(list)?).stdout(File::create(&ramdisk)?))?;
    Ok((cache.join("vmlinuz"), ramdisk))
}

/// Keeps only the kernel and the modules that are needed, numbered in the order that they load.
fn fetch_kernel(cache: &Path) -> Result<()> {
    let parent = cache.parent().context("the cache has no folder")?;
    fs::create_dir_all(parent)?;
    let work = tempfile::tempdir_in(parent)?;
    let work = work.path();

    let depends = output(tool("apt-cache")?.args(["depends", KERNEL_PACKAGE]).env("LC_ALL", "C")).unwrap_or_default();
    let release = depends.lines().find_map(|line| line.trim().strip_prefix("Depends: linux-image-"));
    let release =
        release.with_context(|| format!("apt does not know {KERNEL_PACKAGE}; run apt-get update on Debian"))?;
    eprintln!("rankwire: fetching Linux {release} into {}", cache.display());
    output(tool("apt-get")?.args(["download", &format!("linux-image-{release}")]).current_dir(work))?;
    let package = names(work)?.pop_first().context("apt-get fetched nothing")?;
    output(tool("dpkg-deb")?.args(["--extract", &package, "."]).current_dir(work))?;
    let base = if work.join("lib/modules").exists() { work.to_owned() } else { work.join("usr") };
    output(tool("depmod")?.arg("--basedir").arg(&base).arg(release))?;

    let kept = work.join("kept");
    fs::create_dir_all(kept.join("modules"))?;
    fs::copy(work.join(format!("boot/vmlinuz-{release}")), kept.join("vmlinuz"))?;
    let mut seen = BTreeSet::new();
    for module in MODULES {
        let mut modprobe = tool("modprobe")?;
        modprobe.arg("--dirname").arg(&base).args(["--set-version", release, "--show-depends", module]);
        let steps = output(modprobe.args(["--config", "/dev/null"])).unwrap_or_default();
        for file in steps.lines().filter_map(|line| line.trim().strip_prefix("insmod ")).map(Path::new) {
            let name = file.file_name().unwrap_or_default().display();
            if seen.insert(file.to_owned()) {
                fs::copy(file, kept.join(format!("modules/{:02}-{name}", seen.len())))?;
            }
        }
    }
    // Another run may have got there first.
    fs::rename(kept, cache).or_else(|error| if cache.exists() { Ok(()) } else { Err(error.into()) })
}
