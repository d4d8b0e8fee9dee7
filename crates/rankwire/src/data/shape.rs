//! Where a type's data lie in its memory, known at compile time, and the datatype that says so to the engine.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use rankwire_datatype::{Datatype, Error, Primitive};

use crate::Data;

/// The bytes of a type that travel, in the order in which they do.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    size: usize,
    pub(crate) packed_size: usize,
    /// Its memory is its packed form.
    pub(crate) dense: bool,
    /// The one type that all its data have, if there is one.
    pub(crate) uniform: Option<Primitive>,
    parts: Parts,
}

#[derive(Clone, Copy, Debug)]
enum Parts {
    Primitive(Primitive),
    Array(&'static Shape, usize),
    Fields(&'static [(usize, Shape)]),
}

impl Shape {
    pub(crate) const fn primitive(primitive: Primitive) -> Self {
        let size = primitive.size();
        Self { size, packed_size: size, dense: true, uniform: Some(primitive), parts: Parts::Primitive(primitive) }
    }

    pub(crate) const fn array(item: &'static Self, count: usize) -> Self {
        let (size, packed_size) = (item.size * count, item.packed_size * count);
        Self { size, packed_size, dense: item.dense, uniform: item.uniform, parts: Parts::Array(item, count) }
    }

    /// The shape of a `T` with these fields, each after its offset.
    pub const fn structure<T>(fields: &'static [(usize, Self)]) -> Self {
        let (mut packed_size, mut dense, mut index) = (0, true, 0);
        let mut uniform = if fields.is_empty() { None } else { fields[0].1.uniform };
        while index < fields.len() {
            let (offset, field) = fields[index];
            dense &= field.dense && offset == packed_size;
            packed_size += field.packed_size;
            if !matches!((uniform, field.uniform), (Some(one), Some(other)) if one as u8 == other as u8) {
                uniform = None;
            }
            index += 1;
        }
        let size = size_of::<T>();
        Self { size, packed_size, dense: dense && packed_size == size, uniform, parts: Parts::Fields(fields) }
    }

    fn build(&self) -> Result<Datatype, Error> {
        match self.parts {
            Parts::Primitive(primitive) => Ok(Datatype::primitive(primitive)),
            Parts::Array(item, count) => Datatype::contiguous(count, &item.build()?),
            Parts::Fields(fields) => {
                let offsets: Vec<isize> = fields.iter().map(|&(offset, _)| offset as isize).collect();
                let types = fields.iter().map(|(_, field)| field.build()).collect::<Result<Vec<_>, _>>()?;
                let structure = Datatype::structure(&vec![1; fields.len()], &offsets, &types)?;
                Datatype::resized(&structure, 0, self.size as isize)
            }
        }
    }
}

/// The datatype of `T`, built once.
pub(crate) fn datatype<T: Data>() -> &'static Datatype {
    // A static cannot be generic, so one table serves all types.
    static BUILT: RwLock<BTreeMap<TypeId, &'static Datatype>> = RwLock::new(BTreeMap::new());
    if let Some(built) = BUILT.read().unwrap_or_else(PoisonError::into_inner).get(&TypeId::of::<T>()) {
        return built;
    }
    let build = || &*Box::leak(Box::new(T::SHAPE.build().expect("the compiler's limits on a type are tighter")));
    BUILT.write().unwrap_or_else(PoisonError::into_inner).entry(TypeId::of::<T>()).or_insert_with(build)
}
