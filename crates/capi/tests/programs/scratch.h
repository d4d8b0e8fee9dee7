/* Temporary files, for the tests of MPI-IO. */
#ifndef SCRATCH_H
#define SCRATCH_H

#include "check.h"

#include <fcntl.h>
#include <unistd.h>

#define OK(call) CHECK_EQ((call), MPI_SUCCESS)

static char folder[512], path[600];

/* Makes a folder for the job, and names a file in it. */
static inline void make_scratch(void) {
    if (world_rank() == 0) {
        snprintf(folder, sizeof folder, "%s/rankwire-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
        CHECK(mkdtemp(folder));
    }
    MPI_Bcast(folder, sizeof folder, MPI_CHAR, 0, MPI_COMM_WORLD);
    snprintf(path, sizeof path, "%s/data", folder);
}

/* Fails if anything is left in the folder. */
static inline void remove_scratch(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(world_rank() != 0 || rmdir(folder) == 0);
}

/* A new file that goes when it is closed. */
static inline MPI_File open_scratch(const char *hint, const char *value) {
    MPI_File file;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, hint, value);
    int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    OK(MPI_File_open(MPI_COMM_WORLD, path, mode, info, &file));
    MPI_Info_free(&info);
    return file;
}

/* Deals blocks of `length` elements to the ranks in turn, each followed by `gap` that nobody sees. */
static inline void view_in_turn(MPI_File file, MPI_Datatype element, int length, int gap, const char *representation) {
    MPI_Datatype filetype;
    int sizes[] = {world_size(), length + gap}, part[] = {1, length}, starts[] = {world_rank(), 0};
    MPI_Type_create_subarray(2, sizes, part, starts, MPI_ORDER_C, element, &filetype);
    MPI_Type_commit(&filetype);
    OK(MPI_File_set_view(file, 0, element, filetype, representation, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

/* The file's bytes, found without MPI. */
static inline size_t read_plainly(void *into, size_t room) {
    FILE *stream = fopen(path, "rb");
    CHECK(stream);
    /* An NFS 3 client keeps its copy if the file changed twice in one tick of the clock. */
    posix_fadvise(fileno(stream), 0, 0, POSIX_FADV_DONTNEED);
    size_t length = fread(into, 1, room, stream);
    fclose(stream);
    return length;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype datatype) {
    int count;
    MPI_Get_count(status, datatype, &count);
    return count;
}

#endif
