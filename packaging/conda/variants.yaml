rust_compiler_version: ["1.95"]
# The oldest glibc that the package runs on.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
