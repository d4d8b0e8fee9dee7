//! Writes what a Fortran compiler sees: `mpif.h` and the modules `mpi` and `mpi_f08`, after chapter 19 of MPI 5.0.
//! The modules differ between compilers, so `install` writes them, and they are not committed.

mod arguments;
mod constants;
mod interfaces;
pub mod routines;

use super::constants::Section;
use super::functions::Table;

/// The module that `mpi` and `mpi_f08` both use, so that their derived types are the same types.
const SHARED: &str = "rankwire_mpi_types";
pub const MODULES: [&str; 3] = [SHARED, "mpi", "mpi_f08"];

#[derive(Clone, Copy, PartialEq)]
enum Module {
    Mpi,
    F08,
}

/// What the modules have to know of a compiler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compiler {
    Gnu { version: u32 },
    Intel,
    Other,
}

impl Compiler {
    /// From the first line of `--version`.
    pub fn identify(line: &str) -> Self {
        let number = line.strip_prefix("GNU Fortran").and_then(|rest| rest.split_once(") ")?.1.split('.').next());
        match number.and_then(|number| number.parse().ok()) {
            Some(version) => Self::Gnu { version },
            None if line.starts_with("ifx") || line.starts_with("ifort") => Self::Intel,
            None => Self::Other,
        }
    }

    /// Whether `mpi_f08` passes array descriptors. The library reads gfortran's, whose descriptors for `BIND(C)` were
    /// rewritten in version 12.
    fn passes_sections(self) -> bool {
        matches!(self, Self::Gnu { version: 12.. })
    }

    /// The directive that lets a dummy argument take any type, kind and rank.
    fn ignore_type(self) -> &'static str {
        match self {
            Self::Gnu { .. } => "!GCC$ ATTRIBUTES NO_ARG_CHECK ::",
            Self::Intel => "!DEC$ ATTRIBUTES NO_ARG_CHECK ::",
            Self::Other => "!DIR$ IGNORE_TKR",
        }
    }
}

/// `mpif.h`, for any compiler.
pub fn header(constants: &[Section], table: &Table) -> String {
    let statements = [
        constants::integers(constants),
        constants::handles(constants, Module::Mpi),
        constants::special_addresses(),
        constants::ignored_statuses(Module::Mpi),
        constants::support(false),
        interfaces::external_callbacks(constants, table),
        interfaces::external_functions(table),
    ];
    // In columns 7 to 72 and with no continuation, a statement is the same in fixed and in free form.
    let body: String = statements.concat().lines().map(|line| format!("      {line}\n")).collect();
    format!("! Rankwire: MPI 5.0 for Fortran, in fixed or free form.\n{body}")
}

/// One source file with all of `MODULES`.
pub fn modules(constants: &[Section], table: &Table, compiler: Compiler) -> String {
    let ((types, operators), (generic, sizes)) = (constants::derived_types(constants), size_of(compiler));
    let declarations = [constants::integers(constants), constants::special_addresses(), types, generic].concat();
    let mut text = format!("module {SHARED}\nimplicit none\n{declarations}contains\n{operators}{sizes}end module\n");
    for (module, name) in [(Module::Mpi, "mpi"), (Module::F08, "mpi_f08")] {
        text += &[
            format!("module {name}\nuse, intrinsic :: iso_c_binding, only: c_ptr\nuse {SHARED}\n"),
            "implicit none\nprivate :: c_ptr\n".into(),
            constants::handles(constants, module),
            constants::ignored_statuses(module),
            constants::support(module == Module::F08 && compiler.passes_sections()),
            interfaces::Writer { module, compiler }.all(constants, table),
            "end module\n".into(),
        ]
        .concat();
    }
    text
}

/// The generic interface of `MPI_Sizeof`, and the procedures behind it.
fn size_of(compiler: Compiler) -> (String, String) {
    // Not every compiler can compile a procedure that takes any rank.
    let of_rank = |rank| if rank == 0 { String::new() } else { format!("({})", vec![":"; rank].join(", ")) };
    let shapes = if compiler.passes_sections() { vec!["(..)".into()] } else { Vec::from_iter((0..=7).map(of_rank)) };
    let (mut declarations, mut procedures) = (String::new(), String::new());
    for (index, shape) in shapes.iter().enumerate() {
        let name = format!("size_of_{index}");
        for generic in ["MPI_Sizeof", "PMPI_Sizeof"] {
            declarations += &format!("interface {generic}\nmodule procedure {name}\nend interface\n");
        }
        declarations += &format!("private :: {name}\n");
        procedures += &format!(
            "subroutine {name}(x, size, ierror)\nclass(*), intent(in) :: x{shape}\ninteger, intent(out) :: size\n\
             integer, optional, intent(out) :: ierror\nsize = storage_size(x) / 8\n\
             if (present(ierror)) ierror = MPI_SUCCESS\nend subroutine\n"
        );
    }
    (declarations, procedures)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compilers_are_told_apart_by_their_version_lines() {
        for (line, compiler) in [
            ("GNU Fortran (Debian 12.2.0-14+deb12u1) 12.2.0", Compiler::Gnu { version: 12 }),
            ("GNU Fortran (GCC) 8.5.0 20210514 (Red Hat 8.5.0-4)", Compiler::Gnu { version: 8 }),
            ("ifx (IFX) 2025.0.4 20241205", Compiler::Intel),
            ("Debian flang-new version 19.1.7 (3~deb12u1)", Compiler::Other),
        ] {
            assert_eq!(Compiler::identify(line), compiler);
        }
    }

    #[test]
    fn the_header_fits_fixed_form() {
        let (constants, table) = crate::codegen::read_tables(&crate::cargo::root()).unwrap();
        let header = header(&constants, &table);
        assert_eq!(header.lines().find(|line| line.len() > 72), None);
    }
}
