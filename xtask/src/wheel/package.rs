//! What every wheel has: its files, and the metadata that names and tags it.

use super::VERSION;
use super::archive::Archive;
use super::licenses::{self, Linked};
use super::platform::Needs;
use crate::cargo::Profile;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

pub struct Package {
    pub name: &'static str,
    pub summary: &'static str,
    /// More lines of its metadata.
    pub requirements: &'static str,
    pub linked: Linked,
}

pub struct Wheel {
    package: Package,
    archive: Archive,
    needs: Needs,
    folder: PathBuf,
}

impl Wheel {
    pub fn new(package: Package, profile: Profile, folder: &Path) -> Result<Self> {
        // Compressing a debug build would take minutes.
        let archive = Archive::new(folder, profile != Profile::Dev)?;
        Ok(Self { package, archive, needs: Needs::default(), folder: folder.into() })
    }

    pub fn add(&mut self, path: &Path, contents: &[u8], is_executable: bool) -> Result<()> {
        self.needs.add(path, contents).with_context(|| format!("cannot read the ELF file {}", path.display()))?;
        self.archive.add(&path.to_string_lossy(), contents, is_executable)
    }

    /// Returns the wheel's path.
    pub fn finish(mut self) -> Result<PathBuf> {
        let Package { name, summary, requirements, linked } = self.package;
        let (tag, info) = (format!("py3-none-{}", self.needs.platform_tag()), format!("{name}-{VERSION}.dist-info"));
        let mut metadata = format!(
            "Metadata-Version: 2.4\nName: {name}\nVersion: {VERSION}\nSummary: {summary}\n{requirements}\
             License-Expression: {}\n",
            env!("CARGO_PKG_LICENSE")
        );
        for (name, text) in licenses::files(linked)? {
            self.archive.add(&format!("{info}/licenses/{name}"), &text, false)?;
            metadata += &format!("License-File: {name}\n");
        }
        self.archive.add(&format!("{info}/METADATA"), metadata.as_bytes(), false)?;
        let wheel = format!("Wheel-Version: 1.0\nGenerator: xtask ({VERSION})\nRoot-Is-Purelib: false\nTag: {tag}\n");
        self.archive.add(&format!("{info}/WHEEL"), wheel.as_bytes(), false)?;
        let path = self.folder.join(format!("{name}-{VERSION}-{tag}.whl"));
        self.archive.finish(&format!("{info}/RECORD"), &path)?;
        Ok(path)
    }
}
