//! Reduces a message as it arrives, straight out of the transport's memory.

use rankwire_datatype::Kernel;

use crate::Buffer;

const LARGEST_ELEMENT: usize = 32;

/// What a reducing receive combines its message with.
pub struct Combiner {
    kernel: Kernel,
    operand: Buffer,
    incoming_first: bool,
    /// The first bytes of an element that a piece ended inside.
    carry: [u8; LARGEST_ELEMENT],
}

impl Combiner {
    /// For `into = incoming op operand`, or the other way round. `None` unless both are contiguous, as long as each
    /// other, and either the same bytes or apart.
    #[inline]
    pub fn new(kernel: Kernel, operand: &Buffer, into: &Buffer, incoming_first: bool) -> Option<Self> {
        let distance = operand.start()?.addr().abs_diff(into.start()?.addr());
        let fits = operand.len() == into.len() && (distance == 0 || distance >= into.len());
        fits.then(|| Self { kernel, operand: operand.clone(), incoming_first, carry: [0; LARGEST_ELEMENT] })
    }

    /// Takes the bytes of the message from `offset` on. Pieces come in order.
    pub(crate) fn absorb(&mut self, into: &Buffer, mut offset: usize, mut piece: &[u8]) {
        let element = self.kernel.element_size();
        // Division is slow, and nearly every element size is a power of two.
        let remainder = |n: usize| if element.is_power_of_two() { n & (element - 1) } else { n % element };
        let carried = remainder(offset);
        if carried > 0 {
            let (head, rest) = piece.split_at(piece.len().min(element - carried));
            self.carry[carried..][..head.len()].copy_from_slice(head);
            if carried + head.len() < element {
                return;
            }
            self.apply(into, offset - carried, &self.carry[..element]);
            (offset, piece) = (offset + head.len(), rest);
        }
        let (whole, tail) = piece.split_at(piece.len() - remainder(piece.len()));
        self.apply(into, offset, whole);
        if !tail.is_empty() {
            self.carry[..tail.len()].copy_from_slice(tail);
        }
    }

    /// Takes whole elements of the message, from `offset` on.
    #[inline(always)]
    pub fn apply(&self, into: &Buffer, offset: usize, incoming: &[u8]) {
        debug_assert!(incoming.len().is_multiple_of(self.kernel.element_size()));
        let start = |buffer: &Buffer| buffer.part(offset, incoming.len()).start().expect("checked by `new`");
        let (operand, out) = (start(&self.operand).cast_const(), start(into));
        let (left, right) =
            if self.incoming_first { (incoming.as_ptr(), operand) } else { (operand, incoming.as_ptr()) };
        assert!(operand == out || operand.addr().abs_diff(out.addr()) >= incoming.len(), "the operands overlap");
        // SAFETY: `part` checked both ranges, which are the same bytes or share none.
        unsafe { self.kernel.apply(left, right, out, incoming.len()) }
    }
}
