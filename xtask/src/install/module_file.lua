whatis("Rankwire, an implementation of MPI")
help("Compile with mpicc, mpicxx or mpifort, and start programs with mpiexec. See man mpiexec.")

-- This file is PREFIX/share/modulefiles/rankwire/VERSION.lua, or a link to it.
local prefix = abspath(myFileName()):match("^(.*)/share/modulefiles/rankwire/")

-- Only one MPI can be loaded.
family("mpi")

prepend_path("PATH", prefix .. "/bin")
prepend_path("MANPATH", prefix .. "/share/man")
prepend_path("PKG_CONFIG_PATH", prefix .. "/lib/pkgconfig")
prepend_path("CMAKE_PREFIX_PATH", prefix)
setenv("MPI_HOME", prefix)
