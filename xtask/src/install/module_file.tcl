#%Module

module-whatis "Rankwire, an implementation of MPI"

proc ModulesHelp {} {
    puts stderr "Compile with mpicc, mpicxx or mpifort, and start programs with mpiexec. See man mpiexec."
}

# This file is PREFIX/share/modulefiles/rankwire/VERSION, or a link to it. `file normalize` follows every link but
# the last part of a path, so the path is given one more.
set prefix [file normalize $ModulesCurrentModulefile/more]
for {set level 0} {$level < 5} {incr level} {
    set prefix [file dirname $prefix]
}

conflict rankwire
# Only one MPI can be loaded. Environment Modules knows families from version 5.1.
if {[info commands family] ne ""} {
    family mpi
}

prepend-path PATH $prefix/bin
prepend-path MANPATH $prefix/share/man
# An empty entry stands for the system's own pages.
append-path MANPATH {}
prepend-path PKG_CONFIG_PATH $prefix/lib/pkgconfig
prepend-path CMAKE_PREFIX_PATH $prefix
setenv MPI_HOME $prefix
