//! The input tensors, which every rank has in full.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use rankwire::Comm;
use tnslice::exec::{Buffer, Complex64, Scalar, expect_finite, input_elements, seeded_inputs, split_inputs};
use tnslice::network::Network;
use xxhash_rust::xxh3::xxh3_128;

use crate::arrays::ArrayFile;
use crate::job::Job;
use crate::options::{Dtype, Options};

const _: () = assert!(cfg!(target_endian = "little"), "data files are little-endian, and are used in place");

pub struct Data<T> {
    source: Source<T>,
    /// The same on every rank.
    pub fingerprint: u128,
}

enum Source<T> {
    File(Mmap),
    Memory(Buffer<T>),
}

impl<T: Scalar> Data<T> {
    /// `gates` are a circuit's tensors.
    pub fn load(job: &Job, network: &Network, gates: Option<&[Complex64]>) -> Result<Self> {
        let source = job.agree(match (gates, &job.options.data) {
            (Some(gates), _) => Source::rounded(gates),
            (None, Some(path)) => Source::read(path, network, job.options.dtype),
            (None, None) => seeded_inputs(network, job.options.seed).map(Source::Memory).map_err(Into::into),
        })?;
        let mut data = Self { source, fingerprint: 0 };
        data.fingerprint = xxh3_128(bytemuck::cast_slice(data.elements()));
        // Each host may have a file of its own under the one name.
        let same = job.share(0, || Ok(data.fingerprint.to_le_bytes()))? == data.fingerprint.to_le_bytes();
        job.agree(same.then_some(data).context("this rank's input data differs from rank 0's"))
    }

    pub fn elements(&self) -> &[T] {
        self.source.elements()
    }
}

/// The type that was asked for, or else that of rank 0's input. A bad file is reported when it is loaded.
pub fn dtype(world: &Comm<'_>, options: &Options) -> Result<Dtype> {
    let of_file = |path: &Path| Some(ArrayFile::open(path, &map(path).ok()?).ok()??.dtype());
    let of_input = || options.data.as_deref().filter(|_| world.rank() == 0).and_then(of_file);
    let default = if options.circuit.is_some() { Dtype::C128 } else { Dtype::default() };
    let own = options.asked_dtype.or_else(of_input).unwrap_or(default);
    Ok(Dtype::ALL[world.all_gather(&(own as usize))?[0]])
}

#[allow(unsafe_code)]
fn map(path: &Path) -> Result<Mmap> {
    let cannot_read = || format!("cannot read {}", path.display());
    let metadata = path.metadata().with_context(cannot_read)?;
    ensure!(metadata.is_file(), "{} is not a regular file, so it cannot be mapped into memory", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    // SAFETY: any bytes are valid numbers. The manual forbids changing the file during a run.
    unsafe { Mmap::map(&file) }.with_context(cannot_read)
}

impl<T: Scalar> Source<T> {
    fn read(path: &Path, network: &Network, dtype: Dtype) -> Result<Self> {
        let (map, name) = (map(path)?, || path.display().to_string());
        let tensors = ArrayFile::open(path, &map).with_context(name)?.map(|file| file.tensors(network, dtype));
        let source = if let Some(tensors) = tensors {
            Self::Memory(tensors.with_context(name)?)
        } else {
            let elements = input_elements(network)?;
            let (found, expected) = (map.len(), elements * size_of::<T>());
            ensure!(
                found == expected,
                "{} has the wrong length: {found} bytes, where the network's {elements} elements of {} take {expected}",
                path.display(),
                dtype.name()
            );
            Self::File(map)
        };
        expect_finite(&split_inputs(network, source.elements())?).with_context(name)?;
        Ok(source)
    }

    fn rounded(gates: &[Complex64]) -> Result<Self> {
        let mut buffer = Buffer::zeroed(gates.len())?;
        buffer.iter_mut().zip(gates).for_each(|(element, exact)| *element = exact.cast());
        Ok(Self::Memory(buffer))
    }

    fn elements(&self) -> &[T] {
        match self {
            Self::File(map) => bytemuck::cast_slice(map),
            Self::Memory(buffer) => buffer,
        }
    }
}
