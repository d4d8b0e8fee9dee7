//! The constants and derived types. What `mpif.h` uses is written in lines of at most 66 characters.

use super::Module;
use crate::codegen::constants::{Constant, Kind, Section};

/// Those that C has not, or has with other values.
const OWN_INTEGERS: &str = "\
integer, parameter :: MPI_INTEGER_KIND = selected_int_kind(9)
integer, parameter :: MPI_ADDRESS_KIND = selected_int_kind(18)
integer, parameter :: MPI_OFFSET_KIND = selected_int_kind(18)
integer, parameter :: MPI_COUNT_KIND = selected_int_kind(18)
integer, parameter :: MPIX_GPU_SUPPORT_CUDA = 0
integer, parameter :: MPIX_GPU_SUPPORT_ZE = 1
integer, parameter :: MPIX_GPU_SUPPORT_HIP = 2
";

fn value(constant: &Constant) -> i64 {
    let hexadecimal = constant.value.strip_prefix("0x");
    let value = hexadecimal.map_or_else(|| constant.value.parse(), |digits| i64::from_str_radix(digits, 16));
    value.expect("the C header has it as a number")
}

fn integer(name: &str, value: i64) -> String {
    format!("integer, parameter :: MPI_{name} = {value}\n")
}

pub fn integers(sections: &[Section]) -> String {
    let mut text = OWN_INTEGERS.to_owned();
    for Section { kind, constants } in sections {
        // The tool interface is for C alone.
        for constant @ Constant { name, .. } in constants.iter().filter(|constant| !constant.name.starts_with("T_")) {
            text += &match (kind, name.strip_prefix("F_")) {
                (_, Some(name @ "STATUS_SIZE")) => integer(name, value(constant)),
                // An index in a status, which C counts from 0.
                (_, Some(name)) => integer(name, value(constant) + 1),
                // C counts the terminator, except in an info value.
                _ if name.starts_with("MAX_") && name != "MAX_INFO_VAL" => integer(name, value(constant) - 1),
                (Kind::Int | Kind::Errors | Kind::Special { .. }, _) => integer(name, value(constant)),
                (Kind::Cast(base), _) if base == "Offset" => {
                    format!("integer(MPI_OFFSET_KIND) MPI_{name}\nparameter (MPI_{name} = {})\n", value(constant))
                }
                _ => continue,
            };
        }
    }
    // MPI 3.0 removed these, which named the types of MPI-1's constructors.
    for combiner in ["HVECTOR", "HINDEXED", "STRUCT"].map(|name| format!("MPI_COMBINER_{name}")) {
        text += &format!("integer {combiner}_INTEGER\nparameter ({combiner}_INTEGER={combiner})\n");
    }
    text
}

fn handle_types(sections: &[Section]) -> impl Iterator<Item = (&str, &[Constant])> {
    sections.iter().filter_map(|section| match &section.kind {
        Kind::Handle { name, .. } if !name.starts_with("T_") => Some((&**name, &*section.constants)),
        _ => None,
    })
}

pub fn handles(sections: &[Section], module: Module) -> String {
    let declare = |base, constant: &Constant| match module {
        Module::Mpi => integer(&constant.name, value(constant)),
        Module::F08 => {
            format!("type(MPI_{base}), parameter :: MPI_{} = MPI_{base}({})\n", constant.name, value(constant))
        }
    };
    handle_types(sections).flat_map(|(base, constants)| constants.iter().map(move |it| declare(base, it))).collect()
}

/// The declarations of the types and their operators, and the functions behind the operators.
pub fn derived_types(sections: &[Section]) -> (String, String) {
    let mut declarations = "type, bind(C) :: MPI_Status\ninteger :: MPI_SOURCE, MPI_TAG, MPI_ERROR\n\
                            integer :: MPI_internal(MPI_STATUS_SIZE - 3)\nend type\n"
        .to_owned();
    let mut functions = String::new();
    for (base, _) in handle_types(sections) {
        declarations += &format!("type, bind(C) :: MPI_{base}\ninteger :: MPI_VAL\nend type\n");
        for (operator, word) in [("==", "equals"), ("/=", "differs")] {
            let name = format!("{base}_{word}");
            declarations +=
                &format!("interface operator({operator})\nmodule procedure {name}\nend interface\nprivate :: {name}\n");
            functions += &format!(
                "elemental logical function {name}(a, b)\ntype(MPI_{base}), intent(in) :: a, b\n\
                 {name} = a%MPI_VAL {operator} b%MPI_VAL\nend function\n"
            );
        }
    }
    (declarations, functions)
}

/// A variable that the library knows by its address. It is a common block in every binding, so that they can be mixed.
fn special_address(base: &str, name: &str, shape: &str) -> String {
    format!("{base} MPI_{name}{shape}\ncommon /rankwire_{}/ MPI_{name}\n", name.to_lowercase())
}

pub fn special_addresses() -> String {
    let variables = [
        ("integer", "BOTTOM", ""),
        ("integer", "IN_PLACE", ""),
        ("integer", "BUFFER_AUTOMATIC", ""),
        ("integer", "ERRCODES_IGNORE", "(1)"),
        ("integer", "UNWEIGHTED", "(1)"),
        ("integer", "WEIGHTS_EMPTY", "(1)"),
        ("character", "ARGV_NULL", "(1)"),
        ("character", "ARGVS_NULL", "(1, 1)"),
    ];
    variables.map(|(base, name, shape)| special_address(base, name, shape)).concat()
}

pub fn ignored_statuses(module: Module) -> String {
    let (base, one, many) = match module {
        Module::Mpi => ("integer", "(MPI_STATUS_SIZE)", "(MPI_STATUS_SIZE, 1)"),
        Module::F08 => ("type(MPI_Status)", "", "(1)"),
    };
    special_address(base, "STATUS_IGNORE", one) + &special_address(base, "STATUSES_IGNORE", many)
}

pub fn support(has_sections: bool) -> String {
    let declare = |name| format!("logical, parameter :: MPI_{name} = .{has_sections}.\n");
    ["SUBARRAYS_SUPPORTED", "ASYNC_PROTECTS_NONBLOCKING"].map(declare).concat()
}
