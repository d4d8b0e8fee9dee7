//! Gives the shared library the name that the standard ABI prescribes, and keeps it loaded: its threads and its exit
//! handler outlive `MPI_Finalize`. Its calls to its own functions stay inside it, whoever else defines their names.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
    println!("cargo::rerun-if-changed=build.rs");
}
