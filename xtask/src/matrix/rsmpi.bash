# Does what rsmpi's build does with an MPI, without the minutes that bindgen and libffi take to compile.
# The arguments are a prefix, a C program, and the executable to make of it.
set -euo pipefail
mpicc=$1/bin/mpicc

# It splits this line as a shell would, and keeps only these words: so no RPATH.
eval "words=($("$mpicc" -show))"
flags=()
for word in "${words[@]}"; do
    case $word in -I?* | -L?* | -l?*) flags+=("$word") ;; esac
done

# Its shim gives each handle a constant, and wraps the conversions that the standard ABI has dropped.
"$mpicc" -Werror -x c -c -o "$3.o" - <<'C'
#include "mpi.h"
const MPI_Comm RSMPI_COMM_WORLD = MPI_COMM_WORLD;
const MPI_Datatype RSMPI_DOUBLE_COMPLEX = MPI_C_DOUBLE_COMPLEX;
const MPI_Op RSMPI_SUM = MPI_SUM;
MPI_Status *const RSMPI_STATUS_IGNORE = MPI_STATUS_IGNORE;
#define CONVERT(kind, Handle) Handle RS##kind(Handle it) { MPI_Fint number = kind##_c2f(it); return kind##_f2c(number); }
#define BOTH(kind) CONVERT(kind, kind)
BOTH(MPI_Comm) BOTH(MPI_Errhandler) BOTH(MPI_File) BOTH(MPI_Group) BOTH(MPI_Info) BOTH(MPI_Message) BOTH(MPI_Op)
BOTH(MPI_Request) BOTH(MPI_Win) CONVERT(MPI_Type, MPI_Datatype)
C
cc "$2" "$3.o" -o "$3" "${flags[@]}"
