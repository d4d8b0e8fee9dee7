//! The platform tag, which tells `pip` on which systems the wheel's binaries run.

use anyhow::Result;
use elf::abi::{DT_NEEDED, ELFMAGIC, SHT_GNU_VERNEED};
use elf::gnu_symver::VerNeedIterator;
use elf::{ElfBytes, endian::AnyEndian};
use std::collections::BTreeSet;
use std::path::Path;

/// What every `manylinux` system has, besides the loader.
const SYSTEM_LIBRARIES: [&str; 7] =
    ["libc.so.6", "libdl.so.2", "libgcc_s.so.1", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1"];
/// Rust's standard library needs glibc 2.17.
const OLDEST_GLIBC: u32 = 17;

/// What the wheel's files need of the system.
#[derive(Default)]
pub struct Needs {
    /// The names of the wheel's own files.
    files: BTreeSet<String>,
    libraries: BTreeSet<String>,
    /// Symbol versions, such as `GLIBC_2.34`.
    versions: BTreeSet<String>,
}

fn file_name(path: impl AsRef<Path>) -> String {
    path.as_ref().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Needs {
    pub fn add(&mut self, path: &Path, contents: &[u8]) -> Result<()> {
        self.files.insert(file_name(path));
        if !contents.starts_with(&ELFMAGIC) {
            return Ok(());
        }
        let file = ElfBytes::<AnyEndian>::minimal_parse(contents)?;
        let (Some(dynamic), Some((_, strings))) = (file.dynamic()?, file.dynamic_symbol_table()?) else {
            return Ok(());
        };
        for entry in dynamic.iter().filter(|entry| entry.d_tag == DT_NEEDED) {
            self.libraries.insert(file_name(strings.get(entry.d_val() as usize)?));
        }
        for section in file.section_headers().into_iter().flatten().filter(|it| it.sh_type == SHT_GNU_VERNEED) {
            let (header, (data, _)) = (file.ehdr, file.section_data(&section)?);
            let libraries = VerNeedIterator::new(header.endianness, header.class, section.sh_info.into(), 0, data);
            for version in libraries.flat_map(|(_, versions)| versions) {
                self.versions.insert(strings.get(version.vna_name as usize)?.into());
            }
        }
        Ok(())
    }

    /// The tag of PEP 600 if it is true, and otherwise the one that promises nothing.
    pub fn platform_tag(&self) -> String {
        let processor = match std::env::consts::ARCH {
            "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
            "powerpc64" => "ppc64",
            same => same,
        };
        let is_everywhere = |name: &str| SYSTEM_LIBRARIES.contains(&name) || name.starts_with("ld");
        let others = self.libraries.difference(&self.files).map(String::as_str).filter(|name| !is_everywhere(name));
        let others = Vec::from_iter(others).join(", ");
        if !others.is_empty() {
            eprintln!("rankwire: the wheel needs {others} from the system, so it is not tagged manylinux");
            return format!("linux_{processor}");
        }
        let minor = |version: &String| match &**version {
            "GLIBC_ABI_DT_RELR" => Some(36),
            _ => version.strip_prefix("GLIBC_2.")?.split('.').next()?.parse().ok(),
        };
        format!("manylinux_2_{}_{processor}", self.versions.iter().filter_map(minor).fold(OLDEST_GLIBC, u32::max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tag(libraries: &str, versions: &str) -> String {
        let [files, libraries, versions] =
            ["libours.so.1", libraries, versions].map(|names| names.split(' ').map(String::from).collect());
        Needs { files, libraries, versions }.platform_tag()
    }

    #[test]
    fn the_tag_names_the_newest_glibc_unless_another_library_is_needed() {
        let libraries = "libc.so.6 ld-linux-x86-64.so.2 libours.so.1";
        assert!(tag(libraries, "GLIBC_2.9 GLIBC_2.34 GLIBC_2.3.4 GCC_4.2.0").starts_with("manylinux_2_34_"));
        assert!(tag(libraries, "GLIBC_2.2.5").starts_with("manylinux_2_17_"));
        assert!(tag("libc.so.6 libibverbs.so.1", "GLIBC_2.34").starts_with("linux_"));
    }

    #[test]
    fn the_needs_of_a_program_are_those_that_readelf_lists() -> Result<()> {
        let (program, mut needs) = (std::env::current_exe()?, Needs::default());
        needs.add(&program, &std::fs::read(&program)?)?;
        let listed = crate::cargo::printed(std::process::Command::new("readelf").arg("-dVW").arg(program))?;
        let after = |label| listed.split(label).skip(1).filter_map(|rest| rest.split([' ', ']']).next());
        assert_eq!(needs.libraries, after("Shared library: [").map(String::from).collect());
        assert_eq!(needs.versions, after("Name: ").map(String::from).collect());
        Ok(())
    }
}
