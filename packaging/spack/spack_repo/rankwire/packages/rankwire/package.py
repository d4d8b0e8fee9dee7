"""The Spack package. It builds the branch `main` of the checkout that holds this file."""

from pathlib import Path
from types import ModuleType

from spack.package import (
    EnvironmentModifications,
    Executable,
    LibraryList,
    Prefix,
    Spec,
    depends_on,
    determine_number_of_jobs,
    find_libraries,
    license,
    provides,
    variant,
    version,
)
from spack_repo.builtin.build_systems.generic import Package


class Rankwire(Package):  # type: ignore[misc]
    """An implementation of MPI, written in Rust, with the standard ABI."""

    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT OR Apache-2.0")

    version("main", branch="main")

    variant("roce", default=False, description="Build RoCE v2 over UDP, which needs no adapter")
    variant("verbs", default=False, description="Build the transport for InfiniBand and RoCE adapters")

    provides("mpi@:5.0")

    depends_on("c", type="build")
    depends_on("fortran", type="build")
    depends_on("rust@1.95:", type="build")
    depends_on("rdma-core@35:", when="+verbs")
    depends_on("llvm+clang", when="+verbs", type="build")
    depends_on("pkgconfig", when="+verbs", type="build")

    sanity_check_is_file = ("bin/mpiexec", "include/mpi.h", "lib/libmpi_abi.so")

    @property
    def libs(self) -> LibraryList:
        return find_libraries("libmpi_abi", root=self.prefix.lib)

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("CARGO_BUILD_JOBS", str(determine_number_of_jobs(parallel=True)))
        # mpifort remembers this command, and Spack's wrapper works only during a build.
        env.set("RANKWIRE_FC", self["fortran"].fortran)
        if self.spec.satisfies("+verbs"):
            env.set("LIBCLANG_PATH", self.spec["llvm"].prefix.lib)

    def install(self, spec: Spec, prefix: Prefix) -> None:
        features = [f"--features={name}" for name in ("roce", "verbs") if spec.satisfies(f"+{name}")]
        # Or the system's headers would bring verbs to a spec that is without it.
        features += ["--no-default-features", "--features=shm,tcp,ofi"]
        Executable(spec["rust"].prefix.bin.cargo)("xtask", "install", "--prefix", prefix, *features)

    def setup_dependent_package(self, module: ModuleType, dependent_spec: Spec) -> None:
        self.spec.mpicc = self.prefix.bin.mpicc
        self.spec.mpicxx = self.prefix.bin.mpicxx
        self.spec.mpifc = self.prefix.bin.mpif90
        self.spec.mpif77 = self.prefix.bin.mpif77

    def setup_dependent_build_environment(self, env: EnvironmentModifications, dependent_spec: Spec) -> None:
        # A package is given a compiler only for the languages that it uses.
        for language in ("cc", "cxx", "fc"):
            if compiler := getattr(dependent_spec.package.module, f"spack_{language}", None):
                env.set(f"RANKWIRE_{language.upper()}", compiler)
