//! Where the packed bytes of a datatype lie, in the form that the kernels read.

use rankwire_datatype::Datatype;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The widest load of a kernel.
const WIDEST_UNIT: u64 = 16;

/// Runs of `length` bytes, `stride` apart, the first at `offset` in its element. They hold the element's packed bytes
/// from `start` to the next stripe's. Offsets and strides wrap.
#[derive(Clone, Copy, Debug, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Stripe {
    start: u64,
    offset: u64,
    length: u64,
    stride: u64,
}

/// A packed stream from byte `skip` on. Its elements have `size` bytes and lie `extent` apart, the first at `base`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Layout {
    pub base: u64,
    pub skip: u64,
    /// 0 if the stream lies in memory as it is.
    size: u64,
    extent: u64,
    /// With `stride`, an element's only stripe. If it has several, both only tell their alignment.
    length: u64,
    stride: u64,
    /// The address of several stripes, in the GPU's memory.
    pub table: u64,
    pub stripes: u64,
}

impl Layout {
    pub fn run(address: u64) -> Self {
        Self { base: address, ..Self::default() }
    }

    /// The elements at address 0. If their stripes come too, these must be copied to [`Layout::table`].
    pub fn of(datatype: &Datatype) -> (Self, Vec<Stripe>) {
        let (mut stripes, mut start) = (Vec::new(), 0);
        datatype.stripes(1, |offset, length, times, stride| {
            stripes.push(Stripe { start, offset: offset as u64, length: length as u64, stride: stride as u64 });
            start += (length * times) as u64;
        });
        let elements = Self { size: start, extent: datatype.extent() as u64, ..Self::default() };
        if let [Stripe { offset, length, stride, .. }] = stripes[..] {
            return (Self { base: offset, length, stride, ..elements }, Vec::new());
        }
        let length = stripes.iter().fold(0, |bits, stripe| bits | stripe.offset | stripe.length | stripe.stride);
        (Self { length, stripes: stripes.len() as u64, ..elements }, stripes)
    }

    #[must_use]
    pub fn shifted(self, by: u64) -> Self {
        Self { base: self.base.wrapping_add(by), ..self }
    }

    /// The address of the first byte, if all lie in one piece.
    pub fn start(&self) -> Option<u64> {
        (self.size == 0).then(|| self.base.wrapping_add(self.skip))
    }

    /// The widest unit in which `bytes` can move between two layouts: none crosses a gap or is misaligned.
    pub fn unit(&self, other: &Self, bytes: u64) -> u64 {
        let bits = |it: &Self| it.start().unwrap_or(it.base | it.skip | it.size | it.extent | it.length | it.stride);
        1 << (bits(self) | bits(other) | bytes | WIDEST_UNIT).trailing_zeros()
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use rankwire_datatype::Primitive;

    use super::*;

    /// What the kernel computes.
    fn address(layout: &Layout, table: &[Stripe], position: u64) -> u64 {
        let position = layout.skip + position;
        let (element, within) = (position / layout.size, position % layout.size);
        let only = Stripe { start: 0, offset: 0, length: layout.length, stride: layout.stride };
        let stripe = table.iter().rfind(|stripe| stripe.start <= within).unwrap_or(&only);
        let (run, byte) = ((within - stripe.start) / stripe.length, (within - stripe.start) % stripe.length);
        let parts = [element.wrapping_mul(layout.extent), stripe.offset, run.wrapping_mul(stripe.stride), byte];
        parts.into_iter().fold(layout.base, u64::wrapping_add)
    }

    fn random_type(rng: &mut Rng, depth: u32) -> Datatype {
        if depth == 0 {
            return Datatype::primitive(rng.choice([Primitive::Byte, Primitive::Int, Primitive::DoubleInt]).unwrap());
        }
        let inner = random_type(rng, depth - 1);
        let places: Vec<isize> = (0..rng.usize(1..5)).map(|_| rng.isize(-6..7)).collect();
        match rng.u8(..3) {
            0 => Datatype::vector(rng.usize(1..5), rng.usize(1..5), rng.isize(-6..7), &inner),
            1 => Datatype::indexed(&places.iter().map(|_| rng.usize(1..4)).collect::<Vec<_>>(), &places, &inner),
            _ => Datatype::resized(&inner, 0, rng.isize(-8..40)),
        }
        .unwrap()
    }

    #[test]
    fn units_at_their_addresses_are_the_packed_stream() {
        let mut rng = Rng::with_seed(1);
        let memory: Vec<u8> = (0..1 << 20).map(|_| rng.u8(..)).collect();
        for _ in 0..500 {
            let (depth, base) = (rng.u32(1..4), (memory.len() / 2 + 4 * rng.usize(..8)) as u64);
            let datatype = random_type(&mut rng, depth);
            let (layout, table) = Layout::of(&datatype);
            let layout = Layout { skip: 4 * rng.u64(..8), ..layout.shifted(base) };
            let mut packed = vec![0; 2 * datatype.size()];
            datatype.pack_slice(&memory, base as usize, layout.skip as usize, &mut packed).unwrap();
            let unit = layout.unit(&Layout::run(0), packed.len() as u64) as usize;
            for (index, expected) in packed.chunks(unit).enumerate() {
                let at = address(&layout, &table, (index * unit) as u64) as usize;
                assert!(at.is_multiple_of(unit) && memory[at..][..unit] == *expected, "{datatype:?}, {layout:?}");
            }
        }
    }
}
