//! The interfaces of the routines and callbacks, under the specific names of the standard's table 19.1.

use super::arguments::{Argument, scalar};
use super::{Compiler, Module, routines};
use crate::codegen::constants::{Kind, Section};
use crate::codegen::functions::{Function, Table};

/// Each predefined callback, such as `COMM_DUP_FN`, with its type.
fn predefined_callbacks<'a>(sections: &'a [Section], table: &'a Table) -> Vec<(&'a str, &'a Function)> {
    let mut callbacks = Vec::new();
    for section in sections {
        let Kind::Cast(base) = &section.kind else { continue };
        if let Some(callback) = table.callbacks.iter().find(|callback| callback.name == base.trim_end_matches('*')) {
            callbacks.extend(section.constants.iter().map(|constant| (&*constant.name, callback)));
        }
    }
    callbacks
}

/// Outside `mpi_f08`, a callback has no interface.
pub fn external_callbacks(sections: &[Section], table: &Table) -> String {
    let callbacks = predefined_callbacks(sections, table).into_iter().filter(|(_, it)| !routines::has_large_counts(it));
    callbacks.map(|(name, _)| format!("external MPI_{name}\n")).collect()
}

/// What `mpif.h` says of the routines: the types that the functions return.
pub fn external_functions(table: &Table) -> String {
    let mut text = String::new();
    for function in routines::in_mpi(table).filter(|function| !function.is_extension) {
        if let Some(base) = &function.returns {
            let (base, name) = (scalar(base, Module::Mpi), function.c_name());
            text += &format!("{base}, external :: {name}\n{base}, external :: P{name}\n");
        }
    }
    text
}

pub struct Writer {
    pub module: Module,
    pub compiler: Compiler,
}

impl Writer {
    pub fn all(&self, sections: &[Section], table: &Table) -> String {
        let mut text = self.callbacks(sections, table);
        for prefix in ["", "P"] {
            text += &match self.module {
                Module::Mpi => routines::in_mpi(table).map(|it| self.of_mpi(prefix, it)).collect::<String>(),
                Module::F08 => routines::in_f08(table).map(|it| self.of_f08(prefix, it)).collect(),
            };
        }
        text
    }

    fn callbacks(&self, sections: &[Section], table: &Table) -> String {
        if self.module == Module::Mpi {
            return external_callbacks(sections, table);
        }
        let is_used = |callback: &Function| {
            routines::in_f08(table).flat_map(|it| &it.parameters).any(|it| it.base == callback.name)
        };
        let body = |name: &str, callback: &Function| {
            let arguments = callback.parameters.iter().map(|parameter| Argument::of_callback(callback, parameter));
            let error_code = callback.returns.is_none().then(|| Argument::error_code(&[]));
            self.body(&format!("MPI_{name}"), &arguments.chain(error_code).collect::<Vec<_>>(), None, "")
        };
        let types: String = table.callbacks.iter().filter(|it| is_used(it)).map(|it| body(&it.name, it)).collect();
        let predefined = predefined_callbacks(sections, table).into_iter().filter(|(_, callback)| is_used(callback));
        let predefined: String = predefined.map(|(name, callback)| body(name, callback)).collect();
        format!("abstract interface\n{types}end interface\ninterface\n{predefined}end interface\n")
    }

    fn arguments(&self, function: &Function) -> Vec<Argument> {
        let attributes: &[_] = if self.module == Module::F08 { &["optional", "intent(out)"] } else { &[] };
        let error_code = routines::has_error_code(function).then(|| Argument::error_code(attributes));
        routines::parameters(function)
            .map(|it| Argument::of_routine(function, it, self.module))
            .chain(error_code)
            .collect()
    }

    /// It is generic only where it must be, since a generic name takes no scalar or array element for an array.
    fn of_mpi(&self, prefix: &str, function: &Function) -> String {
        let (name, mut arguments) = (format!("{prefix}{}", function.c_name()), self.arguments(function));
        let body = self.body(&name, &arguments, function.returns.as_deref(), "");
        let Some(pointer) = arguments.iter_mut().find(|argument| argument.name == "baseptr") else {
            return format!("interface\n{body}end interface\n");
        };
        pointer.base = Some(scalar("Pointer", Module::F08));
        format!("interface {name}\n{body}{}end interface\n", self.body(&format!("{name}_cptr"), &arguments, None, ""))
    }

    fn of_f08(&self, prefix: &str, function: &Function) -> String {
        let name = format!("{prefix}{}", function.c_name());
        // Fortran cannot choose between two procedures by a callback, or between addresses and counts, which are alike.
        let varying = || function.parameters.iter().filter(|parameter| parameter.varies);
        let generic = match name.strip_suffix("_c") {
            Some(_) if varying().any(|parameter| parameter.base.contains("_function")) => &name,
            Some(_) if SAME_AS_SMALL.contains(&&*function.name) => return String::new(),
            Some(small) => small,
            None => &name,
        };
        let has_descriptors = self.compiler.passes_sections() && routines::has_buffers(function);
        let specific = format!("{name}_f08{}", if has_descriptors { "ts" } else { "" });
        let binding = match has_descriptors && routines::is_bound_to_c(function) {
            true => format!(" &\nbind(C, name='rankwire_{}')", specific.to_lowercase()),
            false => String::new(),
        };
        let body = self.body(&specific, &self.arguments(function), function.returns.as_deref(), &binding);
        format!("interface {generic}\n{body}end interface\n")
    }

    fn body(&self, name: &str, arguments: &[Argument], returns: Option<&str>, binding: &str) -> String {
        let names: Vec<&str> = arguments.iter().map(|argument| &*argument.name).collect();
        let lines: Vec<String> = names.chunks(4).map(|names| names.join(", ")).collect();
        let kind = if returns.is_some() { "function" } else { "subroutine" };
        let mut text = format!("{kind} {name}( &\n{}){binding}\nimport\n", lines.join(", &\n"));
        // An array's length is declared before the array.
        let (scalars, arrays): (Vec<_>, Vec<_>) = arguments.iter().partition(|argument| argument.shape.is_empty());
        text.extend(scalars.into_iter().chain(arrays).map(|argument| self.declaration(argument)));
        text.extend(returns.map(|base| format!("{} :: {name}\n", scalar(base, self.module))));
        text + "end\n"
    }

    fn declaration(&self, Argument { name, base, shape, attributes }: &Argument) -> String {
        let attributes: String = attributes.iter().map(|attribute| format!(", {attribute}")).collect();
        match base {
            Some(base) if shape.is_empty() => format!("{base}{attributes} :: {name}\n"),
            Some(base) => format!("{base}{attributes} :: {name}({})\n", shape.join(", ")),
            None if self.module == Module::F08 && self.compiler.passes_sections() => {
                format!("type(*){attributes} :: {name}(..)\n")
            }
            None => format!("{} {name}\ninteger{attributes} :: {name}(*)\n", self.compiler.ignore_type()),
        }
    }
}

/// Large-count twins that differ only in having counts for addresses.
const SAME_AS_SMALL: [&str; 4] =
    ["File_get_type_extent_c", "Type_create_resized_c", "Type_get_extent_c", "Type_get_true_extent_c"];
