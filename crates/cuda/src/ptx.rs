//! The kernels, as PTX. The driver compiles each when it is first needed, so building takes no toolkit.
//!
//! Every kernel is called `run`, and its first parameter is a count of items, which the grid's threads share.

use rankwire_datatype::{Kernel, Number, Operation};

/// Which kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Program {
    /// Takes two [layouts](crate::layout::Layout), and copies units of so many bytes from the first to the second.
    Move(u64),
    /// Takes three addresses, and stores `left op right` at the last. Each item has so many bytes.
    Reduce(Operation, Number, usize),
}

impl Program {
    /// What does on a GPU what `kernel` does on the host, bit for bit but for which NaN results.
    pub fn reducing(kernel: Kernel) -> Option<Self> {
        let (operation, number, size) = (kernel.operation(), kernel.primitive().number()?, kernel.element_size());
        let sizes = match number {
            Number::Signed | Number::Unsigned => 1..=8,
            Number::Real => 4..=8,
            Number::Complex => 8..=16,
        };
        let is_built = !matches!(operation, Operation::Replace | Operation::NoOp) && sizes.contains(&size);
        is_built.then_some(Self::Reduce(operation, number, size))
    }

    pub fn text(self) -> String {
        let (parameters, body) = match self {
            Self::Move(unit) => (".param .align 8 .b8 from[64], .param .align 8 .b8 into[64]", moving(unit)),
            Self::Reduce(operation, number, size) => {
                (".param .u64 left, .param .u64 right, .param .u64 into", reducing(operation, number, size))
            }
        };
        format!(
            ".version 6.0
.target sm_50
.address_size 64
.visible .entry run(.param .u64 count, {parameters}) {{
    .reg .u32 %block, %width, %thread;
    .reg .u64 %item, %step, %count, %position, %from, %into, %left, %right;
    .reg .pred %p, %q;
    ld.param.u64 %count, [count];
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    cvt.u64.u32 %item, %thread;
    mad.wide.u32 %item, %block, %width, %item;
    mov.u32 %block, %nctaid.x;
    mul.wide.u32 %step, %block, %width;
NEXT:
    setp.ge.u64 %p, %item, %count;
    @%p ret;
{body}
    add.u64 %item, %item, %step;
    bra NEXT;
}}
"
        )
    }
}

fn moving(unit: u64) -> String {
    let (kind, value) = match unit {
        16 => ("v2.u64".into(), "{%left, %right}"),
        _ => (format!("u{}", 8 * unit), "%left"),
    };
    let [from, into] = ["from", "into"].map(address);
    format!(
        "    mul.lo.u64 %position, %item, {unit};
{from}
{into}
    ld.global.{kind} {value}, [%from];
    st.global.{kind} [%into], {value};"
    )
}

/// Sets the register of a layout's name to the address of its byte `%position`.
fn address(layout: &str) -> String {
    format!(
        "    {{
    .reg .u64 %byte, %size, %whole, %length, %stride, %stripe, %rest, %half, %middle, %value;
    ld.param.u64 %{layout}, [{layout}];
    ld.param.u64 %byte, [{layout}+8];
    add.u64 %byte, %byte, %position;
    ld.param.u64 %size, [{layout}+16];
    setp.eq.u64 %p, %size, 0;
    @%p bra IN_RUN;
    div.u64 %whole, %byte, %size;
    mul.lo.u64 %value, %whole, %size;
    sub.u64 %byte, %byte, %value;
    ld.param.u64 %value, [{layout}+24];
    mad.lo.u64 %{layout}, %whole, %value, %{layout};
    ld.param.u64 %length, [{layout}+32];
    ld.param.u64 %stride, [{layout}+40];
    ld.param.u64 %stripe, [{layout}+48];
    ld.param.u64 %rest, [{layout}+56];
    setp.eq.u64 %p, %rest, 0;
    @%p bra IN_STRIPE;
SEARCH:
    shr.u64 %half, %rest, 1;
    sub.u64 %rest, %rest, %half;
    mad.lo.u64 %middle, %half, 32, %stripe;
    ld.global.u64 %value, [%middle];
    setp.le.u64 %p, %value, %byte;
    selp.u64 %stripe, %middle, %stripe, %p;
    setp.gt.u64 %p, %rest, 1;
    @%p bra SEARCH;
    ld.global.u64 %value, [%stripe];
    sub.u64 %byte, %byte, %value;
    ld.global.u64 %value, [%stripe+8];
    add.u64 %{layout}, %{layout}, %value;
    ld.global.u64 %length, [%stripe+16];
    ld.global.u64 %stride, [%stripe+24];
IN_STRIPE:
    div.u64 %whole, %byte, %length;
    mul.lo.u64 %value, %whole, %length;
    sub.u64 %byte, %byte, %value;
    mad.lo.u64 %{layout}, %whole, %stride, %{layout};
IN_RUN:
    add.u64 %{layout}, %{layout}, %byte;
    }}"
    )
}

fn reducing(operation: Operation, number: Number, size: usize) -> String {
    let (letter, bits) = match number {
        Number::Signed => ('s', 8 * size),
        Number::Unsigned => ('u', 8 * size),
        Number::Real => ('f', 8 * size),
        Number::Complex => ('f', 4 * size),
    };
    // There is no arithmetic on bytes. A load widens them, and a store keeps the low bits.
    let (stored, kind, raw) = (format!("{letter}{bits}"), format!("{letter}{}", bits.max(32)), bits.max(32));
    // With the rounding spelt out, no product and sum are fused.
    let (add, multiply) = if letter == 'f' { ("add.rn", "mul.rn") } else { ("add", "mul.lo") };
    let choose = |test: &str| format!("setp.{test}.{kind} %p, %a, %b; selp.{kind} %a, %a, %b, %p;");
    let logical = |name: &str| {
        format!("setp.ne.{kind} %p, %a, 0; setp.ne.{kind} %q, %b, 0; {name}.pred %p, %p, %q; selp.{kind} %a, 1, 0, %p;")
    };
    let compute = match (operation, number) {
        (Operation::Sum, Number::Complex) => format!("{add}.{kind} %a, %a, %b; {add}.{kind} %ai, %ai, %bi;"),
        (Operation::Product, Number::Complex) => format!(
            "{multiply}.{kind} %c, %ai, %bi; {multiply}.{kind} %bi, %a, %bi; {multiply}.{kind} %ai, %ai, %b;
    {multiply}.{kind} %a, %a, %b; sub.rn.{kind} %a, %a, %c; {add}.{kind} %ai, %bi, %ai;"
        ),
        (Operation::Sum, _) => format!("{add}.{kind} %a, %a, %b;"),
        (Operation::Product, _) => format!("{multiply}.{kind} %a, %a, %b;"),
        (Operation::Min, _) => choose("lt"),
        (Operation::Max, _) => choose("gt"),
        (Operation::BitAnd, _) => format!("and.b{raw} %a, %a, %b;"),
        (Operation::BitOr, _) => format!("or.b{raw} %a, %a, %b;"),
        (Operation::BitXor, _) => format!("xor.b{raw} %a, %a, %b;"),
        (Operation::LogicalAnd, _) => logical("and"),
        (Operation::LogicalOr, _) => logical("or"),
        (Operation::LogicalXor, _) => logical("xor"),
        _ => unreachable!("{operation:?} has no program"),
    };
    let parts = &[("", 0), ("i", size / 2)][..if number == Number::Complex { 2 } else { 1 }];
    let mut text = format!("    .reg .{kind} %a, %ai, %b, %bi, %c;\n");
    for name in ["left", "right", "into"] {
        text += &format!("    ld.param.u64 %{name}, [{name}]; mad.lo.u64 %{name}, %item, {size}, %{name};\n");
    }
    for (part, offset) in parts {
        text += &format!("    ld.global.{stored} %a{part}, [%left+{offset}];\n");
        text += &format!("    ld.global.{stored} %b{part}, [%right+{offset}];\n");
    }
    text += &format!("    {compute}\n");
    text.extend(parts.iter().map(|(part, offset)| format!("    st.global.{stored} [%into+{offset}], %a{part};\n")));
    text
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::process::Command;

    use rankwire_datatype::Primitive;

    use super::*;

    #[test]
    fn every_kernel_assembles() {
        if Command::new("ptxas").arg("--version").output().is_err() {
            assert!(std::env::var_os("CI").is_none(), "ptxas is not on the PATH");
            return eprintln!("skipped: ptxas is not on the PATH");
        }
        let kernels =
            Primitive::ALL.iter().flat_map(|&of| Operation::ALL.iter().filter_map(move |&op| Kernel::new(op, of)));
        let programs: HashSet<_> =
            kernels.filter_map(Program::reducing).chain([1, 2, 4, 8, 16].map(Program::Move)).collect();
        assert_eq!(programs.len(), 5 + 8 * 10 + 2 * 4 + 2 * 2);
        let folder = tempfile::tempdir().unwrap();
        for program in programs {
            std::fs::write(folder.path().join("kernel.ptx"), program.text()).unwrap();
            let mut ptxas = Command::new("ptxas");
            let output = ptxas.args(["-arch=sm_80", "kernel.ptx"]).current_dir(&folder).output().unwrap();
            assert!(output.status.success(), "{program:?}: {}", String::from_utf8_lossy(&output.stderr));
        }
    }
}
