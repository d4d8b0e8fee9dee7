//! The input tensors, which every rank has in full.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use tnslice::exec::{Buffer, Scalar, expect_finite, input_elements, seeded_inputs, split_inputs};
use tnslice::network::Network;
use xxhash_rust::xxh3::xxh3_128;

use crate::job::Job;

const _: () = assert!(cfg!(target_endian = "little"), "data files are little-endian, and are used in place");

/// How files start that have a header. Their length may happen to be right, and then it would be read as numbers.
const SIGNATURES: [(&[u8], &str); 4] =
    [(b"\x93NUMPY", "a NumPy file"), (b"PK\x03\x04", ZIP), (b"PK\x05\x06", ZIP), (b"PK\x07\x08", ZIP)];
const ZIP: &str = "a zip archive, such as NumPy's .npz";

pub struct Data<T> {
    source: Source<T>,
    /// The same on every rank.
    pub fingerprint: u128,
}

enum Source<T> {
    File(Mmap),
    Seed(Buffer<T>),
}

impl<T: Scalar> Data<T> {
    pub fn load(job: &Job, network: &Network) -> Result<Self> {
        let source = job.agree(match &job.options.data {
            Some(path) => map::<T>(path, network, job.options.dtype.name()).map(Source::File),
            None => seeded_inputs(network, job.options.seed).map(Source::Seed).map_err(Into::into),
        })?;
        let mut data = Self { source, fingerprint: 0 };
        data.fingerprint = xxh3_128(bytemuck::cast_slice(data.elements()));
        // Each host may have a file of its own under the one name.
        let same = job.share(0, || Ok(data.fingerprint.to_le_bytes()))? == data.fingerprint.to_le_bytes();
        job.agree(same.then_some(data).context("this rank's input data differs from rank 0's"))
    }

    pub fn elements(&self) -> &[T] {
        match &self.source {
            Source::File(map) => bytemuck::cast_slice(map),
            Source::Seed(buffer) => buffer,
        }
    }
}

#[allow(unsafe_code)]
fn map<T: Scalar>(path: &Path, network: &Network, dtype: &str) -> Result<Mmap> {
    let cannot_read = || format!("cannot read {}", path.display());
    let (metadata, elements) = (path.metadata().with_context(cannot_read)?, input_elements(network)?);
    ensure!(metadata.is_file(), "{} is not a regular file, so it cannot be mapped into memory", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    // SAFETY: any bytes are valid numbers. The manual forbids changing the file during a run.
    let map = unsafe { Mmap::map(&file) }.with_context(cannot_read)?;
    if let Some((_, kind)) = SIGNATURES.iter().find(|(signature, _)| map.starts_with(signature)) {
        bail!("{} is {kind}, but --data takes raw numbers with no header, as NumPy's tofile writes", path.display());
    }
    let (found, expected) = (map.len(), elements * size_of::<T>());
    ensure!(
        found == expected,
        "{} has the wrong length: {found} bytes, where the network's {elements} elements of {dtype} take {expected}",
        path.display()
    );
    expect_finite::<T>(&split_inputs(network, bytemuck::cast_slice(&map))?)
        .with_context(|| path.display().to_string())?;
    Ok(map)
}
