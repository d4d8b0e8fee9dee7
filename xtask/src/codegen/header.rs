//! Writes `mpi.h`, which is valid C89 and C++.

use super::constants::{Kind, Section};
use super::functions::{Function, Parameter, Table};

const OPENING: &str = r#"#ifndef MPI_H_ABI
#define MPI_H_ABI

#include <stddef.h>
#include <stdint.h>

#define RANKWIRE 1

/* The library can take buffers on a GPU; MPIX_Query_cuda_support says whether this host has one. */
#define MPIX_CUDA_AWARE_SUPPORT 1
#define MPIX_GPU_SUPPORT_CUDA 0
#define MPIX_GPU_SUPPORT_ZE 1
#define MPIX_GPU_SUPPORT_HIP 2

#ifdef __cplusplus
extern "C" {
#endif

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Offset;
typedef int64_t MPI_Count;
typedef int MPI_Fint;

typedef struct {
    int MPI_SOURCE;
    int MPI_TAG;
    int MPI_ERROR;
    int MPI_internal[5];
} MPI_Status;

typedef MPI_Status MPI_F08_status;
typedef MPI_Status MPI_F08_Status;

/* What a C function gets when Fortran passes MPI_STATUS_IGNORE or MPI_STATUSES_IGNORE. */
extern MPI_Fint *MPI_F_STATUS_IGNORE;
extern MPI_Fint *MPI_F_STATUSES_IGNORE;
extern MPI_F08_status *MPI_F08_STATUS_IGNORE;
extern MPI_F08_status *MPI_F08_STATUSES_IGNORE;
"#;

const CLOSING: &str = "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n";

pub fn render(constants: &[Section], table: &Table) -> String {
    let mut text = format!("/* Rankwire: the standard ABI of MPI 5.0.\n * {} */\n{OPENING}", super::NOTICE);
    for section in constants {
        text += &format!("\n{}", definitions(section));
    }
    text += "\n";
    for callback in &table.callbacks {
        text += &format!("typedef {};\n", prototype(callback, &format!("(MPI_{})", callback.name)));
    }
    let groups = [
        ("The standard ABI", &table.standard),
        ("For older programs", &table.compatibility),
        ("Other MPIs' extensions", &table.extensions),
    ];
    for prefix in ["", "P"] {
        for (title, functions) in groups {
            text += &format!("\n/* {title}: {prefix}MPI_ names */\n");
            for function in functions {
                text += &format!("{};\n", prototype(function, &format!("{prefix}{}", function.c_name())));
            }
        }
    }
    text + CLOSING
}

fn definitions(section: &Section) -> String {
    let macros = |cast: Option<&str>| -> String {
        let value = |number: &str| match cast {
            Some(name) => format!("(({}){number})", c_type(name)),
            None if number.starts_with('-') => format!("({number})"),
            None => number.to_owned(),
        };
        section.constants.iter().map(|row| format!("#define MPI_{} {}\n", row.name, value(&row.value))).collect()
    };
    match &section.kind {
        Kind::Handle { name, tag } => format!("typedef struct {tag} *MPI_{name};\n{}", macros(Some(name))),
        Kind::Cast(name) => macros(Some(name)),
        Kind::Errors | Kind::Int | Kind::Special { .. } => macros(None),
        Kind::Enum(name) => {
            let rows: Vec<_> =
                section.constants.iter().map(|row| format!("    MPI_{} = {}", row.name, row.value)).collect();
            format!("typedef enum MPI_{name} {{\n{}\n}} MPI_{name};\n", rows.join(",\n"))
        }
    }
}

fn c_type(name: &str) -> String {
    match name {
        "Pointer" => "void".into(),
        _ if name.starts_with(char::is_uppercase) => format!("MPI_{name}"),
        _ => name.into(),
    }
}

fn prototype(function: &Function, name: &str) -> String {
    let mut parameters: Vec<_> = function.parameters.iter().map(declaration).collect();
    if function.is_variadic {
        parameters.push("...".into());
    }
    let list = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    format!("{} {name}({list})", c_type(function.returns.as_deref().unwrap_or("int")))
}

fn declaration(parameter: &Parameter) -> String {
    let name = &parameter.name;
    let declarator = match &parameter.array {
        None => name.clone(),
        // GCC warns when a constant such as MPI_STATUSES_IGNORE is passed for a parameter written with brackets.
        Some(_) if parameter.is_nullable => format!("*{name}"),
        Some(array) => format!("{name}[]{}", array.row.as_ref().map_or(String::new(), |row| format!("[{row}]"))),
    };
    let qualifier = if parameter.is_const { "const " } else { "" };
    format!("{qualifier}{} {}{declarator}", c_type(&parameter.base), "*".repeat(parameter.stars))
}
