//! The module file: in Tcl for Environment Modules, and in Lua for Lmod, which reads no Tcl from a path with a space.

use super::replace;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

const FILES: [(&str, &str); 2] = [("", include_str!("module_file.tcl")), (".lua", include_str!("module_file.lua"))];

pub fn install(prefix: &Path) -> Result<()> {
    let folder = prefix.join("share/modulefiles/rankwire");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    for (suffix, text) in FILES {
        replace(&folder.join(format!("{}{suffix}", env!("CARGO_PKG_VERSION"))), |draft| fs::write(draft, text))?;
    }
    Ok(())
}
