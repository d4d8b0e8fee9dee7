/* Short writes, a full disk, a denied path, missing locks and one rank's bad arguments. The program stands in for the
 * system's `pwrite64`, `open64` and `fcntl`, to make them fail and to count the writes. */
#define _GNU_SOURCE
#include "scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>

enum { BYTES = 64 * 1024, STRIPE = 8192 };

static char data[BYTES], back[BYTES];
static size_t longest_write = (size_t)-1;
static int writes, unaligned_writes, write_error, open_error, lock_error, heard;

ssize_t pwrite64(int descriptor, const void *bytes, size_t length, off64_t offset) {
    writes++;
    unaligned_writes += offset % STRIPE || length % STRIPE;
    errno = write_error;
    if (length > longest_write) length = longest_write;
    return errno ? -1 : syscall(SYS_pwrite64, descriptor, bytes, length, offset);
}

int open64(const char *name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int permissions = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    errno = strcmp(name, path) ? 0 : open_error;
    return errno ? -1 : syscall(SYS_openat, AT_FDCWD, name, flags, permissions);
}

int fcntl(int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    errno = command == F_OFD_GETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW ? lock_error : 0;
    return errno ? -1 : syscall(SYS_fcntl, descriptor, command, argument);
}

static void hear(MPI_File *file, int *code, ...) {
    heard = *file == MPI_FILE_NULL ? -*code : *code;
}

static void small_pieces_become_large_writes_and_short_ones_are_completed(MPI_File file) {
    writes = 0;
    OK(MPI_File_write_at_all(file, 0, back, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_Allreduce(MPI_IN_PLACE, &writes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(writes, world_size());

    for (int i = 0; i < BYTES; i++) data[i] = i * 7 + i / 256 + world_rank();
    longest_write = 999;
    OK(MPI_File_write_at_all(file, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at(file, 0, back, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(!memcmp(data, back, BYTES));
}

static void aggregators_follow_the_striping(void) {
    const char *hints[][2] = {{"striping_unit", "8192"}, {"striping_factor", "2"}, {"cb_buffer_size", "20000"}};
    MPI_File file;
    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 0; i < 3; i++) MPI_Info_set(info, hints[i][0], hints[i][1]);
    OK(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, info, &file));
    MPI_Info_free(&info);
    OK(MPI_File_get_info(file, &info));
    for (int i = 0; i < 3; i++) {
        char value[20];
        int length = sizeof value, is_found;
        MPI_Info_get_string(info, hints[i][0], &length, value, &is_found);
        CHECK(is_found && !strcmp(value, hints[i][1]));
    }
    MPI_Info_free(&info);

    view_in_turn(file, MPI_BYTE, 64, 0, "native");
    writes = unaligned_writes = 0;
    OK(MPI_File_write_all(file, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_EQ(unaligned_writes, 0);
    int writers = writes > 0;
    MPI_Allreduce(MPI_IN_PLACE, &writers, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(writers, world_size() == 1 ? 1 : world_size() / 2 * 2);
    OK(MPI_File_close(&file));
}

/* As on Lustre with `noflock`. Each write takes several system calls, so two that ran at once would mix. */
static void atomic_mode_needs_no_locks(MPI_File file, int is_culprit) {
    lock_error = is_culprit ? ENOSYS : 0;
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    OK(MPI_File_set_atomicity(file, 1));
    memset(data, world_rank(), BYTES);
    for (int round = 0; round < 10; round++) {
        OK(MPI_File_write_at(file, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, back, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK(!memcmp(back, back + 1, BYTES - 1));
    }
}

static void one_full_disk_fails_all(MPI_File file, int is_culprit) {
    MPI_Request request;
    write_error = is_culprit ? ENOSPC : 0;
    CHECK_FAILS(MPI_File_write_at_all(file, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    write_error = is_culprit ? EDQUOT : 0;
    OK(MPI_File_iwrite_at_all(file, 0, data, BYTES, MPI_BYTE, &request));
    CHECK_FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_QUOTA);
    write_error = 0;
}

static void one_bad_argument_fails_all(MPI_File file, int is_culprit) {
    MPI_Request request;
    MPI_Status status;
    MPI_Datatype type = is_culprit ? MPI_DATATYPE_NULL : MPI_BYTE;
    int count = is_culprit ? -1 : 1;
    CHECK_FAILS(MPI_File_write_all(file, data, count, MPI_BYTE, &status), MPI_ERR_COUNT);
    CHECK_FAILS(MPI_File_read_ordered(file, data, 1, type, &status), MPI_ERR_TYPE);
    CHECK_FAILS(MPI_File_read_at_all(file, count, data, 1, MPI_BYTE, &status), MPI_ERR_ARG);
    CHECK_FAILS(MPI_File_set_size(file, count), MPI_ERR_ARG);
    CHECK_FAILS(MPI_File_seek_shared(file, 0, is_culprit ? -1 : MPI_SEEK_SET), MPI_ERR_ARG);
    const char *name = is_culprit ? "unknown" : "native";
    CHECK_FAILS(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, name, MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP);
    int code = MPI_File_iwrite_all(file, data, 1, type, &request);
    CHECK_FAILS(is_culprit ? code : MPI_Wait(&request, &status), MPI_ERR_TYPE);
    CHECK_FAILS(MPI_File_read_all_end(file, data, &status), MPI_ERR_IO);
    if (world_size() > 1) {
        CHECK_FAILS(MPI_File_set_size(file, is_culprit), MPI_ERR_NOT_SAME);
        CHECK_FAILS(is_culprit ? MPI_File_sync(file) : MPI_File_set_atomicity(file, 0), MPI_ERR_NOT_SAME);
    }
}

static void opening_fails_everywhere(int is_culprit) {
    MPI_File file;
    MPI_Comm all = MPI_COMM_WORLD;
    MPI_Info none = MPI_INFO_NULL;
    open_error = is_culprit ? EACCES : 0;
    CHECK_FAILS(MPI_File_open(all, path, MPI_MODE_RDWR, none, &file), MPI_ERR_ACCESS);
    open_error = 0;
    CHECK(file == MPI_FILE_NULL);
    int only_new = MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL;
    CHECK_FAILS(MPI_File_open(all, path, only_new, none, &file), MPI_ERR_FILE_EXISTS);
    CHECK_FAILS(MPI_File_open(all, path, is_culprit ? 0 : MPI_MODE_RDWR, none, &file), MPI_ERR_AMODE);
    CHECK_FAILS(MPI_File_open(all, is_culprit ? NULL : path, MPI_MODE_RDWR, none, &file), MPI_ERR_ARG);
    CHECK_FAILS(MPI_File_open(all, folder, MPI_MODE_RDONLY, none, &file), MPI_ERR_BAD_FILE);
}

static void files_inherit_the_null_file_s_handler(void) {
    MPI_Errhandler handler;
    OK(MPI_File_get_errhandler(MPI_FILE_NULL, &handler));
    CHECK(handler == MPI_ERRORS_RETURN);
    MPI_File_create_errhandler(hear, &handler);
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    MPI_Errhandler_free(&handler);
    MPI_File_delete(path, MPI_INFO_NULL);
    CHECK_EQ(heard, -MPI_ERR_NO_SUCH_FILE);
    MPI_File file = open_scratch("cb_nodes", "1"), stale = file;
    MPI_File_seek(file, -1, MPI_SEEK_SET);
    CHECK_EQ(heard, MPI_ERR_ARG);
    OK(MPI_File_close(&file));
    MPI_File_sync(stale);
    CHECK_EQ(heard, -MPI_ERR_FILE);
}

int main(void) {
    MPI_Init(NULL, NULL);
    int is_culprit = world_rank() == world_size() - 1;
    make_scratch();
    aggregators_follow_the_striping();
    MPI_File file = open_scratch("cb_buffer_size", "65536");
    view_in_turn(file, MPI_BYTE, 64, 0, "native");
    small_pieces_become_large_writes_and_short_ones_are_completed(file);
    one_full_disk_fails_all(file, is_culprit);
    one_bad_argument_fails_all(file, is_culprit);
    opening_fails_everywhere(is_culprit);
    atomic_mode_needs_no_locks(file, is_culprit);
    OK(MPI_File_close(&file));
    files_inherit_the_null_file_s_handler();
    remove_scratch();
    return MPI_Finalize();
}
