/* A program's own MPI_ functions replace the library's. They see each of its calls once, and none of the library's.
 * `profiler.rs` builds the two halves apart, and preloads the wrappers. */
#include "scratch.h"

char seen[1024];

#ifndef ONLY_PROGRAM
#define WRAP(name, parameters, ...) \
    int MPI_##name parameters { \
        strncat(seen, " " #name, sizeof seen - strlen(seen) - 1); \
        return PMPI_##name(__VA_ARGS__); \
    }

/* What a library would build the rest from, and one call of each of its parts. */
WRAP(Init, (int *argc, char ***argv), argc, argv)
WRAP(Init_thread, (int *argc, char ***argv, int level, int *provided), argc, argv, level, provided)
WRAP(Type_get_extent, (MPI_Datatype type, MPI_Aint *low, MPI_Aint *extent), type, low, extent)
WRAP(Comm_rank, (MPI_Comm comm, int *rank), comm, rank)
WRAP(Comm_dup, (MPI_Comm comm, MPI_Comm *copy), comm, copy)
WRAP(Comm_free, (MPI_Comm *comm), comm)
WRAP(Send, (const void *data, int n, MPI_Datatype type, int to, int tag, MPI_Comm comm), data, n, type, to, tag, comm)
WRAP(Wait, (MPI_Request *request, MPI_Status *status), request, status)
WRAP(Barrier, (MPI_Comm comm), comm)
WRAP(Bcast, (void *data, int n, MPI_Datatype type, int root, MPI_Comm comm), data, n, type, root, comm)
WRAP(Allreduce, (const void *in, void *out, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm), in, out, n, type, op, comm)
WRAP(Win_fence, (int assertion, MPI_Win window), assertion, window)
WRAP(File_close, (MPI_File *file), file)
WRAP(Comm_spawn, (const char *command, char **argv, int n, MPI_Info info, int root, MPI_Comm comm, MPI_Comm *made, int *codes),
     command, argv, n, info, root, comm, made, codes)
WRAP(Comm_disconnect, (MPI_Comm *comm), comm)
#endif

#ifndef ONLY_WRAPPERS
static void saw(const char *expected) {
    if (strcmp(seen, expected)) fprintf(stderr, "saw \"%s\", not \"%s\"\n", seen, expected), exit(1);
    seen[0] = 0;
}

static void spawn(const char *program) {
    MPI_Comm child;
#ifdef ONLY_PROGRAM
    /* No launcher is installed beside the library that `profiler.rs` uses. */
    return_errors();
    CHECK_FAILS(MPI_Comm_spawn("./no such program", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &child, NULL),
                MPI_ERR_SPAWN);
    saw(" Comm_spawn");
#else
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &child, MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&child);
    saw(" Comm_spawn Comm_disconnect");
#endif
}

int main(int argc, char **argv) {
    MPI_Aint low, extent;
    MPI_Count large_low, large_extent;
    MPI_Session session;
    MPI_Comm copy, parent;
    MPI_File file;
    MPI_Win window;
    int rank, *memory;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    saw(" Init Comm_rank");

    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        MPI_Comm_disconnect(&parent);
        MPI_Finalize();
        saw(" Comm_disconnect");
        return 0;
    }
    spawn(argv[0]);

    MPI_Type_get_extent(MPI_DOUBLE, &low, &extent);
    CHECK_EQ(extent, sizeof(double));
    MPI_Type_extent(MPI_INT, &extent);
    MPI_Type_get_extent_c(MPI_INT, &large_low, &large_extent);
    saw(" Type_get_extent");

    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Sendrecv_replace(&rank, 1, MPI_INT, rank, 0, rank, 0, copy, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &extent, 1, MPI_AINT, MPI_MAX, copy);
    MPI_Buffer_flush();
    MPI_Comm_free(&copy);
    saw(" Comm_dup Allreduce Comm_free");

    MPI_Win_allocate(sizeof *memory, sizeof *memory, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_REPLACE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    saw(" Win_fence Win_fence");

    make_scratch();
    saw(" Comm_rank Bcast");
    file = open_scratch("cb_nodes", "1");
    OK(MPI_File_write_at_all(file, rank * sizeof rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    remove_scratch();
    saw(" File_close Barrier Comm_rank");

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_finalize(&session);
    MPI_Finalize();
    saw("");
    return 0;
}
#endif
