//! Finds a file's arrays, puts them in order, and reads each as row-major numbers of this machine.

use std::fmt::{self, Display};
use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{NpyHeader, Order};
use safetensors::SafeTensors;
use tnslice::exec::{Buffer, Scalar};
use zip::ZipArchive;

use super::{Format, numpy_code, safetensors_type};
use crate::options::Dtype;

const TYPES_READ: &str = "float32, float64, complex64 and complex128";

pub struct ArrayFile<'a> {
    container: Container<'a>,
    /// In the order of the network's tensors. There is at least one.
    pub(super) arrays: Vec<Array>,
}

enum Container<'a> {
    Npy(&'a [u8]),
    Npz(ZipArchive<Cursor<&'a [u8]>>),
    Safetensors(SafeTensors<'a>),
}

pub struct Array {
    /// As in the container; empty in a `.npy` file.
    entry: String,
    pub dtype: Dtype,
    pub shape: Vec<u64>,
    is_column_major: bool,
    is_big_endian: bool,
}

impl<'a> ArrayFile<'a> {
    /// `None` for raw numbers. NumPy's files are known by how they start, and safetensors by the name or the header.
    pub fn open(path: &Path, bytes: &'a [u8]) -> Result<Option<Self>> {
        let mut container = match bytes {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Container::Npy(bytes),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] => {
                Container::Npz(ZipArchive::new(Cursor::new(bytes)).context("it is a damaged zip archive")?)
            }
            _ => match SafeTensors::deserialize(bytes) {
                Ok(tensors) => Container::Safetensors(tensors),
                Err(error) if Format::by_name(path) == Some(Format::Safetensors) => {
                    bail!("it is not a valid safetensors file: {error}")
                }
                Err(_) => return Ok(None),
            },
        };
        let mut arrays = container.arrays()?;
        ensure!(!arrays.is_empty(), "it has no arrays");
        put_in_order(&mut arrays, !matches!(container, Container::Safetensors(_)))?;
        Ok(Some(Self { container, arrays }))
    }

    pub(super) fn read<T: Scalar>(&mut self, array: &Array, target: &mut [T]) -> Result<()> {
        let mut columns = array.is_column_major.then(|| Buffer::<T>::zeroed(target.len())).transpose()?;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(columns.as_deref_mut().unwrap_or(target));
        let mut source = self.container.numbers(&array.entry)?;
        source.read_exact(bytes).with_context(|| format!("{array} is damaged or cut short"))?;
        // Reaching the end also makes a zip archive test its checksum.
        let more = source.read(&mut [0]).with_context(|| format!("{array} is damaged"))?;
        ensure!(more == 0, "{array} is followed by more data; save several arrays with numpy.savez");
        if array.is_big_endian {
            bytes.chunks_mut(size_of::<T>() / T::PARTS).for_each(<[u8]>::reverse);
        }
        if let Some(columns) = columns {
            to_row_major(&array.shape, &columns, 1, target);
        }
        Ok(())
    }
}

impl Container<'_> {
    fn arrays(&mut self) -> Result<Vec<Array>> {
        match self {
            Self::Npy(bytes) => Ok(vec![Array::of_npy("", *bytes)?]),
            Self::Npz(archive) => {
                let entries: Vec<_> = archive.file_names().map(String::from).collect();
                let array = |entry: &String| Array::of_npy(entry, archive.by_name(entry)?);
                entries.iter().map(array).collect()
            }
            Self::Safetensors(tensors) => tensors
                .iter()
                .map(|(entry, view)| {
                    let dtype = Dtype::ALL.into_iter().find(|&dtype| safetensors_type(dtype) == Some(view.dtype()));
                    let refusal = || format!("array '{entry}' is {}, and only {TYPES_READ} are read", view.dtype());
                    let (dtype, shape) = (dtype.with_context(refusal)?, view.shape().iter().map(|&size| size as u64));
                    let (entry, shape) = (entry.into(), shape.collect());
                    Ok(Array { entry, dtype, shape, is_column_major: false, is_big_endian: false })
                })
                .collect(),
        }
    }

    /// An array's bytes, after its header.
    fn numbers(&mut self, entry: &str) -> Result<Box<dyn Read + '_>> {
        let mut npy: Box<dyn Read> = match self {
            Self::Npy(bytes) => Box::new(*bytes),
            Self::Npz(archive) => Box::new(archive.by_name(entry)?),
            Self::Safetensors(tensors) => return Ok(Box::new(tensors.tensor(entry)?.data())),
        };
        NpyHeader::from_reader(&mut npy)?;
        Ok(npy)
    }
}

impl Array {
    fn of_npy(entry: &str, npy: impl Read) -> Result<Self> {
        let mut array = Self {
            entry: entry.into(),
            dtype: Dtype::default(),
            shape: Vec::new(),
            is_column_major: false,
            is_big_endian: false,
        };
        let header = NpyHeader::from_reader(npy).with_context(|| format!("{array} has no valid NumPy header"))?;
        let description = header.dtype().descr();
        let code = description.trim_matches(['\'', '<', '>']);
        let dtype = Dtype::ALL.into_iter().find(|&dtype| numpy_code(dtype) == code);
        array.dtype = dtype.with_context(|| format!("{array} is {description}, and only {TYPES_READ} are read"))?;
        array.shape = header.shape().into();
        array.is_column_major = header.order() == Order::Fortran;
        array.is_big_endian = description.contains('>');
        Ok(array)
    }

    fn name(&self) -> &str {
        self.entry.strip_suffix(".npy").unwrap_or(&self.entry)
    }

    /// What comes before the last number in its name, that number, and what comes after.
    fn numbered_name(&self) -> Option<(&str, u64, &str)> {
        let (front, after) = self.name().split_at(self.name().rfind(|symbol: char| symbol.is_ascii_digit())? + 1);
        let before = front.trim_end_matches(|symbol: char| symbol.is_ascii_digit());
        Some((before, front[before.len()..].parse().ok()?, after))
    }
}

impl Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.entry.is_empty() { f.write_str("its array") } else { write!(f, "array '{}'", self.name()) }
    }
}

/// Sorts by number if the names differ only in one. Otherwise the order of saving stays, if the file has kept it.
fn put_in_order(arrays: &mut [Array], keeps_order: bool) -> Result<()> {
    let pattern = |array: &Array| array.numbered_name().map(|(before, _, after)| [before, after].map(String::from));
    let number = |array: &Array| array.numbered_name().map(|(_, number, _)| number);
    if pattern(&arrays[0]).is_some() && arrays.iter().all(|array| pattern(array) == pattern(&arrays[0])) {
        arrays.sort_by_key(number);
        if let Some([a, b]) = arrays.array_windows().find(|[a, b]| number(a) == number(b)) {
            bail!("{a} and {b} have the same number, so their order is unknown");
        }
        return Ok(());
    }
    // `savez` writes its named arguments before the others, which it calls arr_0 and so on.
    let is_as_saved = keeps_order && arrays.iter().all(|array| array.name() != "arr_0");
    ensure!(is_as_saved || arrays.len() == 1, "the order of its arrays is unknown; name them t0, t1, t2 and so on");
    Ok(())
}

/// `columns` has the first index `stride` elements apart, and each later index further.
fn to_row_major<T: Copy>(shape: &[u64], columns: &[T], stride: usize, rows: &mut [T]) {
    let Some((&size, rest)) = shape.split_first() else { return rows[0] = columns[0] };
    for (index, row) in rows.chunks_mut(rows.len() / size as usize).enumerate() {
        to_row_major(rest, &columns[index * stride..], stride * size as usize, row);
    }
}
