//! The files that the ranks' output goes to, beside our own streams or in their place.

use crate::placement::plan::Plan;
use crate::stdio::pattern::{Pattern, Piece};
use crate::tree::frame::OutputStream;
use anyhow::{Context, Result};
use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

/// Where one stream of each rank goes. Ranks and streams whose names come out the same share a file.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputFile {
    pub name: Pattern,
    /// It gets a copy of the exact bytes. Otherwise it gets the lines with their tags.
    pub is_exact: bool,
    /// The stream is also printed.
    pub is_shown: bool,
}

pub type OutputFiles = BTreeMap<OutputStream, OutputFile>;

impl OutputFile {
    pub fn path(&self, plan: &Plan, rank: u32, stream: OutputStream) -> PathBuf {
        self.name.fill(plan, rank, stream, Duration::ZERO).into()
    }
}

/// Makes the files of a job's ranks. On slow storage this takes long.
pub fn create(files: &OutputFiles, plan: &Plan) -> Result<()> {
    let mut made = HashSet::new();
    for (rank, (&stream, file)) in (0..plan.size()).flat_map(|rank| files.iter().map(move |file| (rank, file))) {
        let path = file.path(plan, rank, stream);
        // A file of an earlier job that is still running is added to.
        let is_new = !plan.is_spawned() || file.name.0.iter().any(|piece| matches!(piece, Piece::Job(_)));
        if made.insert(path.clone()) {
            let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
            let opened = folder.and_then(|()| File::options().write(true).create(true).truncate(is_new).open(&path));
            opened.with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}
