# AX_MPI is from the Autoconf Archive.
AC_INIT([example], [1])
AC_LANG([C])
AX_MPI([], [AC_MSG_ERROR([no MPI for C])])
AC_LANG([Fortran 77])
AX_MPI([], [AC_MSG_ERROR([no MPI for Fortran 77])])
AC_LANG([Fortran])
AX_MPI([], [AC_MSG_ERROR([no MPI for Fortran])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
