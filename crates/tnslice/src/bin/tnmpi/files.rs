//! The files that rank 0 alone reads and writes.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use tnslice::exec::Scalar;

use crate::options::Dtype;

/// NumPy pads its header to a multiple of this.
const NPY_ALIGNMENT: usize = 64;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn write(path: &Path, pieces: &[&[u8]]) -> Result<()> {
    let written = File::create(path).and_then(|mut file| pieces.iter().try_for_each(|piece| file.write_all(piece)));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Finds out before the work, not after it, whether a file can be written. It changes nothing.
pub fn try_writing(path: &Path) -> Result<()> {
    let outcome = match fs::metadata(path) {
        // Opening a pipe would disturb its reader.
        Ok(kind) if !kind.is_file() && !kind.is_dir() => Ok(()),
        Ok(_) => File::options().append(true).open(path).map(drop),
        Err(_) if path.is_symlink() => Ok(()),
        Err(_) => File::create_new(path).and_then(|_| fs::remove_file(path)),
    };
    outcome.with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_result<T: Scalar>(path: &Path, dtype: Dtype, shape: &[u64], result: &[T]) -> Result<()> {
    let is_npy = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
    let header = if is_npy { npy_header(dtype, shape)? } else { Vec::new() };
    write(path, &[&header, bytemuck::cast_slice(result)])
}

/// Version 1.0 of NumPy's format: a signature, a 16-bit length, and a Python dictionary.
fn npy_header(dtype: Dtype, shape: &[u64]) -> Result<Vec<u8>> {
    const SIGNATURE: &[u8] = b"\x93NUMPY\x01\x00";
    let code = match dtype {
        Dtype::F64 => "<f8",
        Dtype::C128 => "<c16",
    };
    let sizes: Vec<_> = shape.iter().map(u64::to_string).collect();
    let shape = sizes.join(", ") + if sizes.len() == 1 { "," } else { "" };
    let mut text = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    let unpadded = SIGNATURE.len() + size_of::<u16>() + text.len() + 1;
    text += &" ".repeat(unpadded.next_multiple_of(NPY_ALIGNMENT) - unpadded);
    text.push('\n');
    let length = u16::try_from(text.len()).ok().context("the result has too many legs for a .npy file")?;
    Ok([SIGNATURE, &length.to_le_bytes(), text.as_bytes()].concat())
}
