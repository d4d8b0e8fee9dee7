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
    /// Its parts are where they say, so that it can be sent from its own memory.
    pub(crate) has_known_layout: bool,
    /// No bytes are invalid for it, so that it can be received into its own memory.
    pub(crate) takes_any_bytes: bool,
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
        let (size, uniform, parts) = (primitive.size(), Some(primitive), Parts::Primitive(primitive));
        Self { size, packed_size: size, dense: true, uniform, has_known_layout: true, takes_any_bytes: true, parts }
    }

    pub(crate) const fn array(item: &'static Self, count: usize) -> Self {
        Self {
            size: item.size * count,
            packed_size: item.packed_size * count,
            parts: Parts::Array(item, count),
            ..*item
        }
    }

    /// All bytes of a `T`, whatever they mean.
    pub(crate) const fn bytes<T>() -> Self {
        Self::array(const { &Self::primitive(Primitive::Byte) }, size_of::<T>())
    }

    #[cfg(feature = "num-complex")]
    pub(crate) const fn complex(part: &'static Self) -> Self {
        match (part.parts, part.takes_any_bytes) {
            (Parts::Primitive(Primitive::Real2), true) => Self::primitive(Primitive::Complex4),
            (Parts::Primitive(Primitive::Float), true) => Self::primitive(Primitive::Complex8),
            (Parts::Primitive(Primitive::Double), true) => Self::primitive(Primitive::Complex16),
            _ => Self::array(part, 2),
        }
    }

    /// The shape of a `T` with these fields, each after its offset.
    pub const fn structure<T>(fields: &'static [(usize, Self)]) -> Self {
        let mut whole = Self {
            size: size_of::<T>(),
            packed_size: 0,
            uniform: None,
            parts: Parts::Fields(fields),
            ..Self::bytes::<T>()
        };
        let mut index = 0;
        while index < fields.len() {
            let (offset, field) = fields[index];
            index += 1;
            whole.has_known_layout &= field.has_known_layout;
            whole.takes_any_bytes &= field.takes_any_bytes;
            if field.packed_size == 0 {
                continue;
            }
            let is_alike =
                matches!((whole.uniform, field.uniform), (Some(one), Some(other)) if one as u8 == other as u8);
            whole.uniform = if is_alike || whole.packed_size == 0 { field.uniform } else { None };
            whole.dense &= field.dense && offset == whole.packed_size;
            whole.packed_size += field.packed_size;
        }
        Self { dense: whole.dense && whole.packed_size == whole.size, ..whole }
    }

    /// The same, for a type that has invalid values.
    pub(crate) const fn checked(self) -> Self {
        Self { takes_any_bytes: false, ..self }
    }

    /// For a `T` that travels in this shape, but lies in memory as the compiler pleases.
    pub const fn standing_for<T>(self) -> Self {
        Self { size: size_of::<T>(), dense: false, has_known_layout: false, ..self.checked() }
    }

    fn build(&self, is_packed: bool) -> Result<Datatype, Error> {
        match self.parts {
            Parts::Primitive(primitive) => Ok(Datatype::primitive(primitive)),
            Parts::Array(item, count) => Datatype::contiguous(count, &item.build(is_packed)?),
            Parts::Fields(fields) => {
                let (mut offsets, mut types, mut packed) = (Vec::new(), Vec::new(), 0);
                for &(offset, field) in fields.iter().filter(|(_, field)| field.packed_size > 0) {
                    offsets.push(if is_packed { packed } else { offset } as isize);
                    types.push(field.build(is_packed)?);
                    packed += field.packed_size;
                }
                let structure = Datatype::structure(&vec![1; types.len()], &offsets, &types)?;
                Datatype::resized(&structure, 0, if is_packed { packed } else { self.size } as isize)
            }
        }
    }

    /// A number other than 0 that differs, but for a small chance, between types with other data or other padding.
    pub(crate) fn fingerprint(&self) -> u64 {
        // FNV-1a by words, since `std` does not promise that separately built ranks hash alike.
        let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x100_0000_01b3);
        let start = mix(0xcbf2_9ce4_8422_2325, self.size as u64);
        let hash = match self.parts {
            Parts::Primitive(primitive) => mix(start, primitive as u64),
            Parts::Array(item, _) => mix(start, item.fingerprint()),
            Parts::Fields(fields) => {
                fields.iter().fold(start, |hash, (offset, field)| mix(mix(hash, *offset as u64), field.fingerprint()))
            }
        };
        hash.max(1)
    }
}

/// The datatype of `T` in memory, or of its packed form if its layout is not known.
pub(crate) fn datatype<T: Data>() -> &'static Datatype {
    built((TypeId::of::<T>(), !T::SHAPE.has_known_layout), &T::SHAPE)
}

/// The same types, with no gaps.
pub(crate) fn packed_datatype<T: Data>() -> &'static Datatype {
    built((TypeId::of::<T>(), true), &T::SHAPE)
}

fn built(key @ (_, is_packed): (TypeId, bool), shape: &Shape) -> &'static Datatype {
    // A static cannot be generic, so one table serves all types.
    static BUILT: RwLock<BTreeMap<(TypeId, bool), &'static Datatype>> = RwLock::new(BTreeMap::new());
    if let Some(built) = BUILT.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
        return built;
    }
    let build = || &*Box::leak(Box::new(shape.build(is_packed).expect("the compiler's limits on a type are tighter")));
    BUILT.write().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert_with(build)
}
