//! A wheel's zip file, with the `RECORD` of what it holds.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::NamedTempFile;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub struct Archive {
    zip: ZipWriter<NamedTempFile>,
    options: SimpleFileOptions,
    record: String,
}

impl Archive {
    /// It is a hidden file of `folder` until it is finished.
    pub fn new(folder: &Path, compresses: bool) -> Result<Self> {
        let draft = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder);
        let zip = ZipWriter::new(draft.with_context(|| format!("cannot write in {}", folder.display()))?);
        let method = if compresses { CompressionMethod::Deflated } else { CompressionMethod::Stored };
        Ok(Self { zip, options: SimpleFileOptions::default().compression_method(method), record: String::new() })
    }

    pub fn add(&mut self, name: &str, contents: &[u8], is_executable: bool) -> Result<()> {
        let hash = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(contents));
        self.record += &format!("{name},sha256={hash},{}\n", contents.len());
        self.write(name, contents, if is_executable { 0o755 } else { 0o644 })
    }

    fn write(&mut self, name: &str, contents: &[u8], mode: u32) -> Result<()> {
        self.zip.start_file(name, self.options.unix_permissions(mode))?;
        self.zip.write_all(contents).with_context(|| format!("cannot add {name} to the wheel"))
    }

    /// Adds the record under the name `record`, and moves the file to `path`.
    pub fn finish(mut self, record: &str, path: &Path) -> Result<()> {
        self.write(record, format!("{}{record},,\n", self.record).as_bytes(), 0o644)?;
        self.zip.finish()?.persist(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
    }
}

#[test]
fn python_reads_a_compressed_archive_and_finds_its_record_true() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (mut archive, path) = (Archive::new(folder.path(), true)?, folder.path().join("a.whl"));
    archive.add("bin/a", &[7; 100_000], true)?;
    archive.finish("RECORD", &path)?;
    assert!(path.metadata()?.len() < 10_000);
    let script = r#"
import base64, hashlib, sys, zipfile
wheel = zipfile.ZipFile(sys.argv[1])
digest = base64.urlsafe_b64encode(hashlib.sha256(wheel.read("bin/a")).digest()).decode().rstrip("=")
assert wheel.read("RECORD").decode() == f"bin/a,sha256={digest},100000\nRECORD,,\n"
assert wheel.getinfo("bin/a").external_attr >> 16 == 0o100755
"#;
    crate::cargo::printed(std::process::Command::new("python3").args(["-c", script]).arg(path)).map(drop)
}
