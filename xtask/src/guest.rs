//! `guest`: an emulated machine with Linux's software RoCE device and NFS, for hosts that have neither.
//!
//! It sees this machine's files. What it writes is forgotten, except under the current folder. Its only network is a
//! cable from `rxe0` on `wire0` (192.0.2.1) to `wire1` (192.0.2.2) in its namespace `far`.

mod capture;
mod image;

use anyhow::{Context, Result, anyhow, bail, ensure};
use lexopt::Parser;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

pub use capture::check_capture;

/// Each program that is needed, with its Debian package.
const TOOLS: [(&str, &str); 9] = [
    ("qemu-system-x86_64", "qemu-system-x86"),
    ("busybox", "busybox-static"),
    ("cpio", "cpio"),
    ("modprobe", "kmod"),
    ("ip", "iproute2"),
    ("rdma", "iproute2"),
    ("apt-get", "apt"),
    ("dpkg-deb", "dpkg"),
    ("bash", "bash"),
];
const PROVIDER: &str = "/etc/libibverbs.d/rxe.driver";
/// The variables that `cargo xtask guest` passes on, by how their names start.
const PASSED_ON: [&str; 3] = ["RANKWIRE_", "RUST_", "CI"];
/// Only a hang should reach these, even on a busy host.
const BOOT_LIMIT: Duration = Duration::from_secs(300);
const TEST_LIMIT: Duration = Duration::from_secs(400);
const COMMAND_LIMIT: Duration = Duration::from_secs(3600);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// What `timeout` exits with.
const TIMED_OUT: u8 = 124;

/// How a command ended.
pub struct Outcome {
    /// As a shell gives it: 128 more than the number of a fatal signal.
    pub status: u8,
    stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Fails with all that the command printed, if it hung or `verdict` is against it.
    pub fn judge(&self, verdict: Result<()>) -> Result<()> {
        ensure!(self.status != TIMED_OUT, "it did not end within {TEST_LIMIT:?}\n{}{}", self.stdout, self.stderr);
        verdict.map_err(|why| anyhow!("{why}\n{}{}", self.stdout, self.stderr))
    }
}

fn search_path() -> OsString {
    let mut path = std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
    path.push(":/usr/sbin:/sbin");
    path
}

fn find(tool: &str) -> Option<PathBuf> {
    std::env::split_paths(&search_path()).map(|folder| folder.join(tool)).find(|file| file.is_file())
}

/// What this machine lacks for running the guest, and how to get it.
pub fn missing_tool() -> Option<String> {
    if !cfg!(target_arch = "x86_64") {
        return Some("the guest runs this machine's programs, which must be for x86-64".into());
    }
    TOOLS.into_iter().chain([(PROVIDER, "ibverbs-providers")]).find_map(|(what, package)| lacks(what, package))
}

/// What to tell a user whose machine does not have `what`, which is a program or a whole path.
pub fn lacks(what: &str, package: &str) -> Option<String> {
    find(what).is_none().then(|| format!("the guest needs {what}; install the Debian package {package}"))
}

/// Whether this machine has an RDMA port of its own that the verbs transport can use.
pub fn has_active_port() -> bool {
    let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let says = |file: PathBuf, word: &str| fs::read_to_string(file).is_ok_and(|text| text.trim().ends_with(word));
    let devices = children("/sys/class/infiniband".into()).filter(|device| says(device.join("node_type"), "CA"));
    let mut ports = devices.flat_map(|device| children(device.join("ports")));
    Path::new("/dev/infiniband").exists() && ports.any(|port| says(port.join("state"), "ACTIVE"))
}

/// Runs the commands in turn in one boot, each with the variables and folder set on it.
pub fn run_all(commands: &[Command]) -> Result<Vec<Outcome>> {
    let session = Session::prepare(commands, TEST_LIMIT)?;
    session.boot(|| Ok(()))?;
    let outcome = |index| {
        let text = |name| fs::read(session.file(index, name)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Outcome { status: session.status(index)?, stdout: text("stdout")?, stderr: text("stderr")? })
    };
    (0..commands.len()).map(outcome).collect()
}

/// Runs one command, shows what it prints, and gives its status.
pub fn run(parser: &mut Parser) -> Result<ExitCode> {
    let mut words = parser.raw_args()?;
    words.next_if(|word| word == "--");
    let mut command = Command::new(words.next().context("guest needs a command to run")?);
    let is_passed_on = |name: &OsStr| PASSED_ON.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()));
    command.args(words).envs(std::env::vars_os().filter(|(name, _)| is_passed_on(name)));
    let session = Session::prepare(&[command], COMMAND_LIMIT)?;
    let (mut stdout, mut stderr) = (File::open(session.file(0, "stdout"))?, File::open(session.file(0, "stderr"))?);
    session
        .boot(|| io::copy(&mut stdout, &mut io::stdout()).and(io::copy(&mut stderr, &mut io::stderr())).map(drop))?;
    Ok(session.status(0)?.into())
}

/// One boot, and the folder through which its commands go in and their results come out.
struct Session {
    folder: tempfile::TempDir,
    limit: Duration,
}

impl Session {
    /// A command is stored as words that each end in a zero byte, so no shell ever reads it as code.
    fn prepare(commands: &[Command], limit: Duration) -> Result<Self> {
        if let Some(missing) = missing_tool() {
            bail!(missing);
        }
        let session = Self { folder: tempfile::tempdir()?, limit: BOOT_LIMIT + limit * commands.len() as u32 };
        let here = std::env::current_dir()?;
        fs::write(session.folder.path().join("folder"), here.as_os_str().as_bytes())?;
        for (index, command) in commands.iter().enumerate() {
            let mut words: Vec<OsString> = vec!["env".into(), "--chdir".into()];
            words.push(here.join(command.get_current_dir().unwrap_or(Path::new(""))).into());
            let (path, home) = (search_path(), std::env::var_os("HOME"));
            let usual = [(OsStr::new("PATH"), Some(&*path)), (OsStr::new("HOME"), home.as_deref())];
            let variables = usual.into_iter().chain(command.get_envs());
            words.extend(variables.filter_map(|(name, value)| Some([name, value?].join(OsStr::new("=")))));
            words.extend(["timeout", "--kill-after=10", &limit.as_secs_f64().to_string()].map(OsString::from));
            words.extend([command.get_program()].into_iter().chain(command.get_args()).map(OsString::from));
            let words: Vec<u8> = words.into_iter().flat_map(|word| word.into_vec().into_iter().chain([0])).collect();
            for (name, contents) in [("words", &*words), ("stdout", &[]), ("stderr", &[])] {
                fs::write(session.file(index, name), contents)?;
            }
        }
        Ok(session)
    }

    fn file(&self, index: usize, name: &str) -> PathBuf {
        self.folder.path().join(format!("{index}.{name}"))
    }

    /// `watch` is called now and then, and once after the end.
    fn boot(&self, mut watch: impl FnMut() -> io::Result<()>) -> Result<()> {
        let (kernel, ramdisk) = image::make(self.folder.path())?;
        let mut qemu = Command::new(find(TOOLS[0].0).context("QEMU has gone")?);
        qemu.args(["-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "2G", "-nodefaults", "-no-reboot"]);
        qemu.args(["-display", "none", "-serial", "stdio", "-append", "console=ttyS0 quiet panic=-1 mitigations=off"]);
        qemu.arg("-kernel").arg(kernel).arg("-initrd").arg(ramdisk);
        share(&mut qemu, "root,readonly=on", Path::new("/"));
        share(&mut qemu, "current", &std::env::current_dir()?);
        share(&mut qemu, "session", self.folder.path());
        let console = File::create(self.folder.path().join("console"))?;
        let mut qemu = qemu.stdin(Stdio::null()).stdout(console.try_clone()?).stderr(console).spawn()?;
        let (start, mut watched) = (Instant::now(), Ok(()));
        while qemu.try_wait()?.is_none() && watched.is_ok() && start.elapsed() < self.limit {
            std::thread::sleep(POLL_INTERVAL);
            watched = watch();
        }
        qemu.kill()?;
        qemu.wait()?;
        Ok(watched.and_then(|()| watch())?)
    }

    fn status(&self, index: usize) -> Result<u8> {
        let status = fs::read_to_string(self.file(index, "status")).unwrap_or_default();
        let console = fs::read(self.folder.path().join("console"))?;
        ensure!(
            !status.is_empty(),
            "the guest stopped early; its console says:\n{}",
            String::from_utf8_lossy(&console)
        );
        Ok(status.trim().parse()?)
    }
}

fn share(qemu: &mut Command, tag: &str, folder: &Path) {
    let mut option = format!("local,security_model=none,multidevs=remap,mount_tag={tag},path=").into_bytes();
    // QEMU reads two commas as one that belongs to the value.
    option.extend(folder.as_os_str().as_bytes().split(|&byte| byte == b',').collect::<Vec<_>>().join(&b",,"[..]));
    qemu.arg("-virtfs").arg(OsString::from_vec(option));
}
