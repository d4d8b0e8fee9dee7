//! Data representations: how large values are in a file, and how they get there and back.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use rankwire_datatype::{Contents, Datatype, Primitive};
use rankwire_engine::{Buffer, Error, ErrorClass, Result};

use crate::error::refuse;
use crate::host_copy::on_host;
use crate::{Direction, Transfer};

/// Converts the first so many basic elements of one transfer's memory to the bytes of the file, or from them.
pub type Converter = Box<dyn FnMut(usize, &mut [u8]) -> Result<()> + Send>;

/// How values are stored in a file.
#[derive(Clone)]
#[non_exhaustive]
pub enum Representation {
    /// As in memory.
    Native,
    /// The standard's portable form.
    External32,
    /// The user's, in which this function gives each type's size. Each transfer brings its [`Converter`].
    Custom(Arc<dyn Fn(Primitive) -> Result<usize> + Send + Sync>),
}

static PRIMITIVES: LazyLock<Vec<Datatype>> =
    LazyLock::new(|| Primitive::ALL.iter().copied().map(Datatype::primitive).collect());

pub(crate) fn primitive(primitive: Primitive) -> &'static Datatype {
    &PRIMITIVES[primitive as usize]
}

fn unconvertible(cause: rankwire_datatype::Error) -> Error {
    Error::new(ErrorClass::Conversion, cause)
}

impl Representation {
    fn size_of(&self, primitive: Primitive) -> Result<usize> {
        match (self, primitive.pair()) {
            (_, Some((value, index))) => Ok(self.size_of(value)?.saturating_add(self.size_of(index)?)),
            (Self::Native, _) => Ok(primitive.size()),
            (Self::External32, _) => Ok(primitive.external32_size()),
            (Self::Custom(size_of), _) => match size_of(primitive)? {
                0 => refuse!(Conversion, "the data representation gives {} no bytes", primitive.name()),
                size => Ok(size),
            },
        }
    }

    /// `datatype` as it lies in a file: displacements in elements are scaled, and those in bytes stay.
    pub(crate) fn in_file(&self, datatype: &Datatype) -> Result<Datatype> {
        if let Self::Native = self { Ok(datatype.clone()) } else { self.rebuild(datatype, &mut HashMap::new()) }
    }

    /// `known` spares rebuilding an element that is used twice, which could take exponential time.
    fn rebuild(&self, datatype: &Datatype, known: &mut HashMap<*const Contents, Datatype>) -> Result<Datatype> {
        let contents = datatype.contents();
        if let Some(rebuilt) = known.get(&std::ptr::from_ref(contents)) {
            return Ok(rebuilt.clone());
        }
        let mut elements = Vec::new();
        for element in contents.elements() {
            elements.push(self.rebuild(element, known)?);
        }
        let rebuilt = match *contents {
            Contents::Primitive(value) => Datatype::contiguous(self.size_of(value)?, primitive(Primitive::Byte)),
            _ => with_elements(contents, &elements),
        };
        let rebuilt = rebuilt.map_err(|cause| Error::new(ErrorClass::Type, cause))?;
        known.insert(contents, rebuilt.clone());
        Ok(rebuilt)
    }

    /// The bytes that a transfer has in the file: filled for a write, and room for a read. `None` if they are those
    /// in memory.
    pub(crate) fn stage(&self, transfer: &mut Transfer) -> Result<Option<Vec<u8>>> {
        if matches!(self, Self::Native) || transfer.memory.is_empty() {
            return Ok(None);
        }
        let (count, size) = (transfer.count(), self.in_file(&transfer.datatype)?.size());
        if matches!(self, Self::Custom(_)) && transfer.converter.is_none() {
            if size != transfer.datatype.size() {
                refuse!(Conversion, "the datatype has {size} bytes in the file, which takes a conversion function");
            }
            return Ok(None);
        }
        let (mut staged, bytes) = (Vec::new(), size.saturating_mul(count));
        if staged.try_reserve_exact(bytes).is_err() {
            refuse!(NoMem, "there is no memory to convert {count} elements of {size} bytes");
        }
        staged.resize(bytes, 0);
        if transfer.direction == Direction::Write {
            self.convert(transfer, &mut staged)?;
        }
        Ok(Some(staged))
    }

    /// Converts as many whole basic elements as `staged` holds, and says how many bytes they have in memory.
    pub(crate) fn convert(&self, transfer: &mut Transfer, staged: &mut [u8]) -> Result<usize> {
        match (transfer.memory.clone(), &transfer.converter) {
            (memory, None) => on_host(&memory, transfer.direction, |memory| self.convert_in(memory, transfer, staged)),
            // The program's function is given the program's address.
            (memory, Some(_)) => self.convert_in(&memory, transfer, staged),
        }
    }

    fn convert_in(&self, memory: &Buffer, transfer: &mut Transfer, staged: &mut [u8]) -> Result<usize> {
        let (mut elements, mut in_memory, mut in_file) = (0, 0, 0);
        for (basic, wanted) in transfer.datatype.signature(transfer.count()) {
            let size = self.size_of(basic)?;
            let count = wanted.min((staged.len() - in_file) / size);
            if transfer.converter.is_none() {
                let memory = memory.part(in_memory, count * basic.size());
                convert_external32(transfer.direction, basic, &memory, &mut staged[in_file..][..count * size])?;
            }
            (elements, in_memory, in_file) =
                (elements + count, in_memory + count * basic.size(), in_file + count * size);
            if count < wanted {
                break;
            }
        }
        match &mut transfer.converter {
            Some(converter) if elements > 0 => converter(elements, &mut staged[..in_file]).map(|()| in_memory),
            _ => Ok(in_memory),
        }
    }
}

fn convert_external32(direction: Direction, basic: Primitive, memory: &Buffer, file: &mut [u8]) -> Result<()> {
    /// Native values pass through this much stack.
    const BOUNCE_BYTES: usize = 1024;
    let (mut bounce, at_once) = ([0; BOUNCE_BYTES], BOUNCE_BYTES / basic.size());
    for (index, file) in file.chunks_mut(at_once * basic.external32_size()).enumerate() {
        let (count, offset) = (file.len() / basic.external32_size(), index * at_once * basic.size());
        let native = &mut bounce[..count * basic.size()];
        if direction == Direction::Write {
            memory.read(offset, native);
            primitive(basic).pack_external32_slice(native, 0, count, file).map_err(unconvertible)?;
        } else {
            primitive(basic).unpack_external32_slice(native, 0, count, file).map_err(unconvertible)?;
            memory.write(offset, native);
        }
    }
    Ok(())
}

/// The same constructor, on other elements.
fn with_elements(contents: &Contents, elements: &[Datatype]) -> Result<Datatype, rankwire_datatype::Error> {
    use Contents::*;
    match contents {
        Primitive(value) => Ok(primitive(*value).clone()),
        Marker(marker) => Ok(Datatype::marker(*marker)),
        Dup { .. } => Ok(elements[0].clone()),
        Contiguous { count, .. } => Datatype::contiguous(*count, &elements[0]),
        Vector { count, block_length, stride, .. } => Datatype::vector(*count, *block_length, *stride, &elements[0]),
        Hvector { count, block_length, stride, .. } => Datatype::hvector(*count, *block_length, *stride, &elements[0]),
        Indexed { block_lengths, displacements, .. } => Datatype::indexed(block_lengths, displacements, &elements[0]),
        Hindexed { block_lengths, displacements, .. } => Datatype::hindexed(block_lengths, displacements, &elements[0]),
        IndexedBlock { block_length, displacements, .. } => {
            Datatype::indexed_block(*block_length, displacements, &elements[0])
        }
        HindexedBlock { block_length, displacements, .. } => {
            Datatype::hindexed_block(*block_length, displacements, &elements[0])
        }
        Structure { block_lengths, displacements, .. } => Datatype::structure(block_lengths, displacements, elements),
        Subarray { sizes, subsizes, starts, order, .. } => {
            Datatype::subarray(sizes, subsizes, starts, *order, &elements[0])
        }
        Darray { processes, rank, sizes, distributions, block_lengths, grid, order, .. } => {
            Datatype::darray(*processes, *rank, sizes, distributions, block_lengths, grid, *order, &elements[0])
        }
        Resized { lower_bound, extent, .. } => Datatype::resized(&elements[0], *lower_bound, *extent),
    }
}
