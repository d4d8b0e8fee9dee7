//! What each library exports: names for the functions of `crates/translation`, and variables that are written in C.

use super::descriptors;
use super::fortran::{self, Bindings};
use super::table::{Abi, Symbol};
use crate::codegen::constants::{Kind, Section};
use crate::codegen::fortran::routines;
use crate::codegen::functions::Table;
use anyhow::{Result, bail};
use std::collections::{BTreeMap, BTreeSet};

/// The predefined callbacks that all of Fortran's bindings can name, with the functions that they are.
const FORTRAN_CALLBACKS: [(&str, &str); 15] = [
    ("mpi_dup_fn", "copy_integer"),
    ("mpi_null_copy_fn", "copy_no_value"),
    ("mpi_null_delete_fn", "delete_no_value"),
    ("mpi_comm_dup_fn", "copy_address"),
    ("mpi_comm_null_copy_fn", "copy_no_value"),
    ("mpi_comm_null_delete_fn", "delete_no_value"),
    ("mpi_type_dup_fn", "copy_address"),
    ("mpi_type_null_copy_fn", "copy_no_value"),
    ("mpi_type_null_delete_fn", "delete_no_value"),
    ("mpi_win_dup_fn", "copy_address"),
    ("mpi_win_null_copy_fn", "copy_no_value"),
    ("mpi_win_null_delete_fn", "delete_no_value"),
    ("mpi_conversion_fn_null", "nothing"),
    ("mpi_conversion_fn_null_c", "nothing"),
    ("mpi_f_sync_reg", "nothing"),
];

/// The symbols of one library.
#[derive(Default)]
pub struct Exports {
    /// Each exported function, with the one that it is another name for.
    pub functions: BTreeMap<String, String>,
    /// The exports that [`Self::source`] defines.
    pub variables: BTreeSet<String>,
    /// Definitions in C.
    pub source: String,
}

/// The names that compilers give a routine of `mpif.h` or `use mpi`, and their profiling names.
fn older_names(name: &str) -> impl Iterator<Item = String> + use<> {
    let names = [name.to_owned(), format!("p{name}")];
    names.into_iter().flat_map(|name| [format!("{name}_"), format!("{name}__"), name.to_uppercase(), name])
}

/// The same for `mpi_f08`, where `suffix` tells how buffers are passed. MPICH has names of its own too.
fn f08_names(name: &str, suffix: &str) -> impl Iterator<Item = String> + use<> {
    let mut names = vec![format!("{name}_{suffix}_")];
    names.extend(name.strip_suffix("_c").map(|name| format!("{name}_{suffix}_large_")));
    names.into_iter().flat_map(|name| [format!("p{name}"), format!("p{}", name.replacen('_', "r_", 1)), name])
}

impl Exports {
    /// The C library of another MPI's ABI.
    pub fn of_c(abi: &Abi, constants: &[Section], table: &Table) -> Result<Self> {
        let mut exports = Self::default();
        let both_names = |name: &str| [name.to_owned(), format!("P{name}")];
        for name in table.exported().map(|function| function.c_name()) {
            exports.name(both_names(&name), format!("{}_{name}", abi.name));
        }
        for name in &abi.renamed {
            exports.name(both_names(name), format!("{}_{}", abi.name, name.replace("MPIX_", "MPI_")));
        }
        for name in &abi.missing {
            let function = exports.caller_of(&format!("{}_refuse", abi.name), name);
            exports.name(both_names(name), function);
        }
        abi.c_symbols.iter().try_for_each(|symbol| exports.add(symbol, abi, constants))?;
        Ok(exports)
    }

    /// The Fortran library of an ABI.
    pub fn of_fortran(abi: &Abi, constants: &[Section], table: &Table) -> Result<Self> {
        let mut exports = Self::default();
        for entry in fortran::entries(table) {
            let (name, function) = (entry.function.c_name(), format!("{}_{}", abi.fortran_prefix, entry.name));
            let renamed = abi.renamed.iter().filter(|other| other.replace("MPIX_", "MPI_") == name);
            let is_pointer = |parameter: &crate::codegen::functions::Parameter| parameter.name == "baseptr";
            let for_c_pointers = entry.function.parameters.iter().any(is_pointer).then(|| format!("{name}_cptr"));
            for name in renamed.cloned().chain(for_c_pointers).chain([name.clone()]).map(|name| name.to_lowercase()) {
                if entry.bindings != Bindings::F08 {
                    exports.name(older_names(&name), function.clone());
                }
                if entry.bindings != Bindings::Older {
                    exports.name(f08_names(&name, "f08"), function.clone());
                }
                if routines::has_buffers(entry.function) {
                    exports.name(f08_names(&name, "f08ts"), format!("{function}_f08ts"));
                }
            }
        }
        for (_, name) in descriptors::bound_to_c(table).filter(|_| abi.name == "standard") {
            exports.name([format!("rankwire_{name}")], format!("standard_rankwire_{name}"));
        }
        let any_names = |name: &str| older_names(name).chain(f08_names(name, "f08")).chain(f08_names(name, "f08ts"));
        for (name, function) in FORTRAN_CALLBACKS {
            exports.name(any_names(name), format!("common_{function}"));
        }
        for name in &abi.missing {
            let function = exports.caller_of("common_abort", name);
            exports.name(any_names(&name.to_lowercase()), function);
        }
        abi.fortran_symbols.iter().try_for_each(|symbol| exports.add(symbol, abi, constants))?;
        Ok(exports)
    }

    fn name(&mut self, names: impl IntoIterator<Item = String>, function: String) {
        self.functions.extend(names.into_iter().map(|name| (name, function.clone())));
    }

    /// Defines a function that tells `callee` which one the program called, and returns its name.
    fn caller_of(&mut self, callee: &str, called: &str) -> String {
        self.source +=
            &format!("int {callee}(const char *);\nint missing_{called}(void) {{ return {callee}(\"{called}\"); }}\n");
        format!("missing_{called}")
    }

    /// Common blocks are aligned for any vector.
    fn define(&mut self, name: &str, declarator: &str, value: &str) {
        if self.variables.insert(name.into()) {
            self.source += &format!("{} __attribute__((aligned(64))) = {value};\n", declarator.replace('@', name));
        }
    }

    fn add(&mut self, Symbol { name, kind, argument }: &Symbol, abi: &Abi, constants: &[Section]) -> Result<()> {
        match kind.as_str() {
            "zeros" => self.define(name, &format!("char @[{argument}]"), "{0}"),
            "integer" => self.define(name, "int @", argument),
            "pointer" | "address" => self.define(name, "void *@", &format!("(void *)({argument})")),
            "handles" => {
                for value in abi.values.iter().filter(|it| matches!(constants[it.section].kind, Kind::Handle { .. })) {
                    let short_name = value.name.split_once('_').unwrap_or_default().1.to_lowercase();
                    self.define(&format!("{name}{short_name}"), "int @", &value.number.to_string());
                }
            }
            "type" => self.define_type(name, argument),
            "function" => self.name([name.clone()], format!("common_{argument}")),
            "constructor" => {
                let function = format!("{}_{name}", abi.name);
                self.source += &format!("void {function}(void);\n");
                self.source += &format!("__attribute__((constructor)) static void {name}(void) {{ {function}(); }}\n");
            }
            "internal" => {
                let function = self.caller_of("common_abort", name);
                self.name([name.clone()], function);
            }
            _ => bail!("{name} is of the unknown kind `{kind}`"),
        }
        Ok(())
    }

    /// What gfortran needs of a derived type to keep a value of it in a polymorphic variable.
    fn define_type(&mut self, table: &str, size: &str) {
        let [initial, copy] = ["___def_init_", "___copy_"].map(|part| table.replacen("___vtab_", part, 1));
        // Types are told apart by this hash of their names.
        let type_name = table.split_once("___vtab_").unwrap_or_default().1;
        let hash = type_name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(65599).wrapping_add(byte.into()))
            % 100_000_000;
        self.define(&initial, &format!("char @[{size}]"), "{0}");
        self.source += &format!("void {copy}(void *from, void *to) {{ __builtin_memcpy(to, from, {size}); }}\n");
        self.variables.insert(copy.clone());
        let fields = "struct { int hash; long size; void *extends, *initial, *copy, *finalize, *deallocate; } @";
        self.define(table, fields, &format!("{{{hash}, {size}, 0, {initial}, {copy}}}"));
    }
}
