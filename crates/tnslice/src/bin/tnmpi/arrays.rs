//! Files of arrays that say their own types and shapes: `.npy`, `.npz` and safetensors.

mod reading;
mod writing;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use tnslice::exec::{Buffer, Scalar, input_elements};
use tnslice::network::Network;

use crate::options::Dtype;
use reading::Array;
pub use reading::ArrayFile;
pub use writing::{check_result, write_result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Npy,
    Npz,
    Safetensors,
}

impl Format {
    fn by_name(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "npy" => Some(Self::Npy),
            "npz" => Some(Self::Npz),
            "safetensors" => Some(Self::Safetensors),
            _ => None,
        }
    }
}

/// NumPy's name for a type, without the byte order.
fn numpy_code(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::F32 => "f4",
        Dtype::F64 => "f8",
        Dtype::C64 => "c8",
        Dtype::C128 => "c16",
    }
}

fn safetensors_type(dtype: Dtype) -> Option<safetensors::Dtype> {
    match dtype {
        Dtype::F32 => Some(safetensors::Dtype::F32),
        Dtype::F64 => Some(safetensors::Dtype::F64),
        Dtype::C64 => Some(safetensors::Dtype::C64),
        Dtype::C128 => None,
    }
}

impl ArrayFile<'_> {
    /// That of the first array.
    pub fn dtype(&self) -> Dtype {
        self.arrays[0].dtype
    }

    /// All tensors in order, each row-major. `T` must be the type that `dtype` names.
    pub fn tensors<T: Scalar>(mut self, network: &Network, dtype: Dtype) -> Result<Buffer<T>> {
        let arrays = std::mem::take(&mut self.arrays);
        if let Some(other) = arrays.iter().find(|array| array.dtype != dtype) {
            let source = if other.dtype == arrays[0].dtype { "--dtype".into() } else { arrays[0].to_string() };
            bail!("{other} is {}, but {source} is {}", other.dtype.name(), dtype.name());
        }
        check_shapes(&arrays, network)?;
        let mut tensors = Buffer::zeroed(input_elements(network)?)?;
        let mut rest = &mut tensors[..];
        for array in &arrays {
            let (own, after) = rest.split_at_mut(array.shape.iter().product::<u64>() as usize);
            self.read(array, own)?;
            rest = after;
        }
        Ok(tensors)
    }
}

/// There must be an array for each tensor, or one for them all.
fn check_shapes(arrays: &[Array], network: &Network) -> Result<()> {
    let shapes: Vec<Vec<u64>> =
        network.inputs().iter().map(|legs| legs.iter().map(|&leg| network.size(leg)).collect()).collect();
    if let ([array], 2..) = (arrays, shapes.len()) {
        let elements = input_elements(network)? as u64;
        let is_stack = array
            .shape
            .split_first()
            .is_some_and(|(&count, shape)| count == shapes.len() as u64 && shapes.iter().all(|tensor| tensor == shape));
        ensure!(
            is_stack || array.shape == [elements],
            "its one array has the shape {:?}, which is neither a stack of the network's {} tensors nor their \
             {elements} elements in a row; save an array for each tensor, as numpy.savez does",
            array.shape,
            shapes.len()
        );
        return Ok(());
    }
    ensure!(
        arrays.len() == shapes.len(),
        "it has {} arrays, but the network has {} tensors",
        arrays.len(),
        shapes.len()
    );
    for (number, (array, shape)) in arrays.iter().zip(&shapes).enumerate() {
        ensure!(array.shape == *shape, "{array} has the shape {:?}, but tensor {number} has {shape:?}", array.shape);
    }
    Ok(())
}
