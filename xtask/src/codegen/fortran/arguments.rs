//! The dummy argument that stands for a parameter of the table.

use super::{Module, routines};
use crate::codegen::functions::{Function, Parameter};

const ADDRESS: &str = "integer(MPI_ADDRESS_KIND)";

#[derive(Clone)]
pub struct Argument {
    pub name: String,
    /// The type and kind, or `None` for a choice buffer.
    pub base: Option<String>,
    /// The dimensions, with no parentheses.
    pub shape: Vec<String>,
    pub attributes: Vec<&'static str>,
}

impl Argument {
    pub fn error_code(attributes: &[&'static str]) -> Self {
        Self { name: "ierror".into(), base: Some("integer".into()), shape: Vec::new(), attributes: attributes.into() }
    }

    pub fn of_routine(function: &Function, parameter: &Parameter, module: Module) -> Self {
        let mut argument = Self::plain(parameter, module);
        if module == Module::F08 {
            argument.attributes.extend(intent(function, parameter));
        }
        let is_kept = routines::is_buffer(parameter) || parameter.array.is_some() || parameter.name == "newcomm";
        if is_kept && parameter.base != "char" && routines::is_asynchronous(function) {
            argument.attributes.extend((module == Module::F08).then_some("asynchronous"));
            // Or gfortran takes it that the call keeps no address, and moves loads and stores across `MPI_Wait`.
            argument.attributes.push("target");
        }
        argument
    }

    /// The standard gives a callback's arguments no intents, and a user's procedure has to agree.
    pub fn of_callback(callback: &Function, parameter: &Parameter) -> Self {
        let mut argument = Self::plain(parameter, Module::F08);
        let object = callback.name.split('_').next().unwrap_or_default().to_lowercase();
        let is_old = parameter.name == callback.parameters[0].name && callback.name.contains("_copy_");
        if argument.base.is_none() {
            (argument.base, argument.attributes) = (Some("type(c_ptr)".into()), vec!["value"]);
        } else if is_old {
            argument.name = format!("old{}", parameter.name.trim_start_matches("data"));
        } else if parameter.name == "keyval" {
            argument.name = format!("{object}_keyval");
        }
        argument
    }

    fn plain(parameter: &Parameter, module: Module) -> Self {
        // C avoids the name, which is a function of its library.
        let name = if parameter.name == "indx" { "index" } else { &parameter.name };
        Self { name: name.into(), base: base(parameter, module), shape: shape(parameter, module), attributes: vec![] }
    }
}

/// The Fortran type of a scalar of the table's type.
pub fn scalar(base: &str, module: Module) -> String {
    match (base, module) {
        ("int" | "Fint", _) => "integer".into(),
        ("double", _) => "real(selected_real_kind(15))".into(),
        ("char", _) => "character(len=*)".into(),
        ("Aint", _) | ("Pointer", Module::Mpi) => ADDRESS.into(),
        ("Count", _) => "integer(MPI_COUNT_KIND)".into(),
        ("Offset", _) => "integer(MPI_OFFSET_KIND)".into(),
        ("Pointer", Module::F08) => "type(c_ptr)".into(),
        ("F08_status", _) => "type(MPI_Status)".into(),
        (_, Module::Mpi) if base.contains("_function") => "external".into(),
        (_, Module::F08) if base.contains("_function") => format!("procedure(MPI_{base})"),
        (_, Module::Mpi) => "integer".into(),
        (_, Module::F08) => format!("type(MPI_{base})"),
    }
}

fn base(parameter: &Parameter, module: Module) -> Option<String> {
    Some(match parameter.meaning.as_deref() {
        Some("logical") => "logical".into(),
        Some("attribute" | "state") => ADDRESS.into(),
        Some("narrow" | "narrow_attribute" | "narrow_state") => "integer".into(),
        _ if routines::is_buffer(parameter) => return None,
        _ if parameter.base == "void" => "logical".into(),
        _ if parameter.name == "buffer_addr" && module == Module::Mpi => return None,
        _ => scalar(&parameter.base, module),
    })
}

fn shape(parameter: &Parameter, module: Module) -> Vec<String> {
    let mut shape = Vec::new();
    if parameter.base == "Status" && module == Module::Mpi {
        shape.push("MPI_STATUS_SIZE".into());
    }
    match (&parameter.array, &*parameter.base, parameter.stars) {
        (None, ..) | (_, "char", 0) => {}
        (_, "char", 2) => shape.extend(["count".into(), "*".into()]),
        (_, "Fint", _) => shape.push("MPI_STATUS_SIZE".into()),
        (Some(array), ..) => {
            // What may be ignored, or is filled only in part, may be shorter.
            let is_exact = module == Module::F08 && !parameter.is_nullable && parameter.name != "array_of_indices";
            shape.extend(array.row.clone());
            shape.push(array.length.clone().filter(|_| is_exact).unwrap_or("*".into()));
        }
    }
    shape
}

fn intent(function: &Function, parameter: &Parameter) -> Option<&'static str> {
    let is_value = parameter.stars == 0 && parameter.array.is_none();
    let is_unmarked_input =
        (parameter.base == "void" && parameter.meaning.is_some() && !routines::is_buffer(parameter))
            || (parameter.base == "char" && parameter.stars > 0)
            || parameter.name == "ranges"
            || ["Cancel", "Abi_set_fortran_booleans"].contains(&&*function.name);
    // The standard gives none to what may be a special address.
    let may_be_special = routines::is_buffer(parameter)
        || (parameter.base == "Status" && parameter.is_nullable)
        || matches!(parameter.meaning.as_deref(), Some("weights" | "errcodes"));
    if parameter.base.contains("_function") {
        None
    } else if is_value || parameter.is_const || is_unmarked_input {
        Some("intent(in)")
    } else if parameter.is_inout {
        Some("intent(inout)")
    } else {
        (!may_be_special).then_some("intent(out)")
    }
}
