//! The type signature: the basic types of a datatype in packed order, and counting along it.

use alloc::vec::Vec;

use crate::{Contents, Datatype, Primitive};

/// What the signature of one element adds up to.
pub(crate) struct Tally {
    pub basic_elements: usize,
    pub external32_size: usize,
    pub alignment: usize,
    pub uniform: Option<Primitive>,
}

impl Tally {
    /// No sum overflows, because none exceeds `size`.
    pub fn new(contents: &Contents, size: usize) -> Self {
        if let &Contents::Primitive(primitive) = contents {
            return Self {
                basic_elements: if primitive.pair().is_some() { 2 } else { 1 },
                external32_size: primitive.external32_size(),
                alignment: primitive.alignment(),
                uniform: Some(primitive),
            };
        }
        let fields = || (0..).map_while(|index| field(contents, size, index));
        let with_data = || fields().filter(|&(count, _)| count > 0);
        let mut primitives =
            fields().filter(|&(count, _)| count > 0 || size == 0).map(|(_, element)| element.uniform_primitive());
        Self {
            basic_elements: with_data().map(|(count, element)| count * element.basic_elements()).sum(),
            external32_size: with_data().map(|(count, element)| count * element.external32_size()).sum(),
            alignment: with_data().map(|(_, element)| element.tally().alignment).max().unwrap_or(1),
            uniform: primitives.next().flatten().filter(|&first| primitives.all(|other| other == Some(first))),
        }
    }
}

/// The signature of a derived type of `size` bytes is a list of repeated elements; this is entry `index`.
/// An element without data is repeated zero times.
fn field(contents: &Contents, size: usize, index: usize) -> Option<(usize, &Datatype)> {
    let element = contents.elements().get(index)?;
    let count = match contents {
        _ if element.size() == 0 => 0,
        Contents::Structure { block_lengths, .. } => block_lengths[index],
        _ => size / element.size(),
    };
    Some((count, element))
}

/// A unit in which to measure a signature.
#[derive(Clone, Copy)]
enum Unit {
    Bytes,
    BasicElements,
}

impl Unit {
    fn of(self, datatype: &Datatype) -> usize {
        match self {
            Self::Bytes => datatype.size(),
            Self::BasicElements => datatype.basic_elements(),
        }
    }

    fn of_basic(self, basic: Primitive) -> usize {
        match self {
            Self::Bytes => basic.size(),
            Self::BasicElements => 1,
        }
    }
}

impl Datatype {
    /// How many basic elements one element holds. A pair holds two.
    #[inline]
    pub fn basic_elements(&self) -> usize {
        self.tally().basic_elements
    }

    /// How many basic elements the first `bytes` of the packed stream hold (`MPI_Get_elements`), or `None` if they
    /// end inside one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, Unit::Bytes, Unit::BasicElements)
    }

    /// How many bytes the first `elements` basic elements of the packed stream take (`MPI_Status_set_elements`), or
    /// `None` if that overflows or the type is empty.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        self.convert(elements, Unit::BasicElements, Unit::Bytes)
    }

    /// The signature of `count` elements.
    pub fn signature(&self, count: usize) -> Signature<'_> {
        let mut stack = Vec::new();
        if count > 0 && self.size() > 0 {
            stack.push(Frame { datatype: self, repeats: count, next_field: 0 });
        }
        Signature { stack }
    }

    fn convert(&self, mut amount: usize, from: Unit, to: Unit) -> Option<usize> {
        let (mut datatype, mut converted) = (self, 0usize);
        while amount > 0 {
            converted = converted.checked_add(amount.checked_div(from.of(datatype))?.checked_mul(to.of(datatype))?)?;
            amount %= from.of(datatype);
            if amount == 0 {
                break;
            }
            if let Contents::Primitive(primitive) = datatype.contents() {
                let (value, _) = primitive.pair().filter(|&(value, _)| from.of_basic(value) == amount)?;
                return converted.checked_add(to.of_basic(value));
            }
            for index in 0.. {
                let (count, element) = field(datatype.contents(), datatype.size(), index)?;
                if amount < count * from.of(element) {
                    datatype = element;
                    break;
                }
                amount -= count * from.of(element);
                converted = converted.checked_add(count * to.of(element))?;
            }
        }
        Some(converted)
    }
}

/// A type signature, as runs of a basic type and its count. Pairs appear as their two members.
///
/// No run is empty; neighbours may have the same type.
#[derive(Clone, Debug)]
pub struct Signature<'a> {
    stack: Vec<Frame<'a>>,
}

#[derive(Clone, Debug)]
struct Frame<'a> {
    datatype: &'a Datatype,
    repeats: usize,
    next_field: usize,
}

impl Iterator for Signature<'_> {
    type Item = (Primitive, usize);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let frame = self.stack.last_mut()?;
            let datatype = frame.datatype;
            if frame.repeats == 0 {
                self.stack.pop();
                continue;
            }
            let uniform = datatype.uniform_primitive();
            let members = uniform.map(|primitive| primitive.pair().unwrap_or((primitive, primitive)));
            match (members, datatype.contents()) {
                (Some((basic, other)), _) if basic == other => {
                    let repeats = frame.repeats.min(usize::MAX / datatype.basic_elements());
                    frame.repeats -= repeats;
                    return Some((basic, repeats * datatype.basic_elements()));
                }
                (Some((value, index)), Contents::Primitive(_)) => {
                    frame.repeats -= frame.next_field;
                    frame.next_field ^= 1;
                    return Some((if frame.next_field == 1 { value } else { index }, 1));
                }
                (_, contents) => match field(contents, datatype.size(), frame.next_field) {
                    Some((repeats, datatype)) => {
                        frame.next_field += 1;
                        self.stack.push(Frame { datatype, repeats, next_field: 0 });
                    }
                    None => (frame.repeats, frame.next_field) = (frame.repeats - 1, 0),
                },
            }
        }
    }
}
