//! Saves the result in the format that its file's name asks for.

use std::io::{Cursor, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use safetensors::tensor::TensorView;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{Format, numpy_code, safetensors_type};
use crate::files;
use crate::options::Dtype;

/// Of the result, in a file that names its arrays.
const NAME: &str = "result";
/// NumPy pads its header to a multiple of this.
const NPY_ALIGNMENT: usize = 64;

/// Fails if the file's format cannot hold the type.
pub fn check_result(path: &Path, dtype: Dtype) -> Result<()> {
    ensure!(
        Format::by_name(path) != Some(Format::Safetensors) || safetensors_type(dtype).is_some(),
        "cannot write {}: safetensors has no type for {}; use a .npy file",
        path.display(),
        dtype.name()
    );
    Ok(())
}

pub fn write_result(path: &Path, dtype: Dtype, shape: &[u64], numbers: &[u8]) -> Result<()> {
    match Format::by_name(path) {
        None => files::write(path, &[numbers]),
        Some(Format::Npy) => files::write(path, &[&npy_header(dtype, shape)?, numbers]),
        Some(Format::Npz) => {
            let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
            zip.start_file(format!("{NAME}.npy"), options)?;
            zip.write_all(&npy_header(dtype, shape)?)?;
            zip.write_all(numbers)?;
            files::write(path, &[zip.finish()?.get_ref()])
        }
        Some(Format::Safetensors) => {
            let dtype = safetensors_type(dtype).context("safetensors has no such type")?;
            let view = TensorView::new(dtype, shape.iter().map(|&size| size as usize).collect(), numbers)?;
            files::write(path, &[&safetensors::serialize([(NAME, view)], None)?])
        }
    }
}

/// Version 1.0 of NumPy's format: a signature, a 16-bit length, and a Python dictionary.
fn npy_header(dtype: Dtype, shape: &[u64]) -> Result<Vec<u8>> {
    const SIGNATURE: &[u8] = b"\x93NUMPY\x01\x00";
    let code = numpy_code(dtype);
    let sizes: Vec<_> = shape.iter().map(u64::to_string).collect();
    let shape = sizes.join(", ") + if sizes.len() == 1 { "," } else { "" };
    let mut text = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    let unpadded = SIGNATURE.len() + size_of::<u16>() + text.len() + 1;
    text += &" ".repeat(unpadded.next_multiple_of(NPY_ALIGNMENT) - unpadded);
    text.push('\n');
    let length = u16::try_from(text.len()).ok().context("the result has too many legs for a .npy file")?;
    Ok([SIGNATURE, &length.to_le_bytes(), text.as_bytes()].concat())
}
