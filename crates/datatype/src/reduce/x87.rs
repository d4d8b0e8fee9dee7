//! C's `long double` on x86-64, for which Rust has no type.

use core::arch::asm;
use core::cmp::Ordering;

use super::arithmetic::{Number, Real};

/// Ten bytes of x87 extended precision and six of padding.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct LongDouble([u8; 16]);

/// Runs `$code` with `$left` in `st(0)` and `$right` in `st(1)`. It must pop both.
macro_rules! on_stack {
    ($left:expr, $right:expr, [$($code:literal),*], $($operands:tt)*) => {
        asm!(
            "fld tbyte ptr [{right}]",
            "fld tbyte ptr [{left}]",
            $($code,)*
            left = in(reg) $left.0.as_ptr(),
            right = in(reg) $right.0.as_ptr(),
            $($operands)*,
            out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
            out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
            options(nostack),
        )
    };
}

macro_rules! binary {
    ($name:ident, $instruction:literal) => {
        #[inline]
        fn $name(self, other: Self) -> Self {
            let mut result = [0; 16];
            // SAFETY: reads ten bytes of each operand, writes ten of the result, and leaves the x87 stack empty.
            unsafe {
                on_stack!(self, other, [$instruction, "fstp tbyte ptr [{result}]", "fstp st(0)"], result = in(reg) result.as_mut_ptr());
            }
            Self(result)
        }
    };
}

impl Number for LongDouble {
    binary!(plus, "fadd st(0), st(1)");
    binary!(times, "fmul st(0), st(1)");
}

impl Real for LongDouble {
    binary!(minus, "fsub st(0), st(1)");
}

impl PartialEq for LongDouble {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for LongDouble {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let (unordered, below, above): (u8, u8, u8);
        // SAFETY: reads ten bytes of each operand, and leaves the x87 stack empty.
        unsafe {
            on_stack!(
                self,
                other,
                ["fucomip st(0), st(1)", "setp {unordered}", "setb {below}", "seta {above}", "fstp st(0)"],
                unordered = out(reg_byte) unordered,
                below = out(reg_byte) below,
                above = out(reg_byte) above
            );
        }
        (unordered == 0).then(|| above.cmp(&below))
    }
}
