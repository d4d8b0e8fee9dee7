//! Gives the shared library the name that the standard ABI prescribes, and keeps it loaded: its threads and its exit
//! handler outlive `MPI_Finalize`.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
