/* What one rank does to a file, the others see when the standard says so, and nothing else changes. On a local file
 * that is easy. The matrix also runs this with each rank on an NFS client of its own, which caches data, sizes and
 * names, so each test first has the ranks look at what is about to change. */
#include "scratch.h"

#include <sys/stat.h>

#define IGNORE MPI_STATUS_IGNORE
enum { MOST_RANKS = 16, LONGEST = 70001, CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR };

static int rank, size, last;
static char mine[LONGEST], whole[LONGEST * MOST_RANKS];

static MPI_File open_named(MPI_Comm comm, const char *name, int mode) {
    MPI_File file;
    OK(MPI_File_open(comm, name, mode, MPI_INFO_NULL, &file));
    return file;
}

static void sync_barrier_sync(MPI_File file) {
    OK(MPI_File_sync(file));
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_File_sync(file));
}

static void delete_on(int deleter, const char *name) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == deleter) OK(MPI_File_delete(name, MPI_INFO_NULL));
    MPI_Barrier(MPI_COMM_WORLD);
}

static long size_of(MPI_File file) {
    MPI_Offset bytes;
    OK(MPI_File_get_size(file, &bytes));
    return bytes;
}

static int first_int(MPI_File file) {
    int value = -1;
    OK(MPI_File_read_at(file, 0, &value, 1, MPI_INT, IGNORE));
    return value;
}

enum Way { INDEPENDENT, COLLECTIVE, ORDERED, OPENED_ALONE, WAYS };

/* The last rank writes first, so that the others' pages hold bytes that they do not write. */
static void neighbours_in_one_page_keep_their_bytes(enum Way way, int length) {
    MPI_File file = open_named(way == OPENED_ALONE ? MPI_COMM_SELF : MPI_COMM_WORLD, path, CREATE);
    memset(mine, 'A' + rank, length);
    if (way == COLLECTIVE) OK(MPI_File_write_at_all(file, rank * length, mine, length, MPI_BYTE, IGNORE));
    if (way == ORDERED) OK(MPI_File_write_ordered(file, mine, length, MPI_BYTE, IGNORE));
    for (int writer = last; writer >= 0 && (way == INDEPENDENT || way == OPENED_ALONE); writer--) {
        if (rank == writer) OK(MPI_File_write_at(file, rank * length, mine, length, MPI_BYTE, IGNORE));
        MPI_Barrier(MPI_COMM_WORLD);
    }
    OK(MPI_File_close(&file));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(read_plainly(whole, sizeof whole), size * length);
    for (int i = 0; i < size * length; i++) CHECK_EQ(whole[i], 'A' + i / length);
    delete_on(last, path);
}

static void synced_writes_are_seen(MPI_Comm openers) {
    MPI_File file = open_named(openers, path, CREATE);
    for (int value = 0; value < 2 * size; value++) {
        if (rank == value % size) OK(MPI_File_write_at(file, 0, &value, 1, MPI_INT, IGNORE));
        sync_barrier_sync(file);
        CHECK_EQ(first_int(file), value);
        sync_barrier_sync(file);
    }
    OK(MPI_File_close(&file));
    delete_on(0, path);
}

static void a_reopened_file_has_what_was_written(void) {
    for (int value = 0; value < 2 * size; value++) {
        MPI_File file = open_named(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY);
        if (rank == value % size) OK(MPI_File_write_at(file, 0, &value, 1, MPI_INT, IGNORE));
        OK(MPI_File_close(&file));
        file = open_named(MPI_COMM_WORLD, path, MPI_MODE_RDONLY);
        CHECK_EQ(first_int(file), value);
        OK(MPI_File_close(&file));
    }
    delete_on(0, path);
}

/* Each write takes several system calls, so two that ran at once would mix. */
static void atomic_writes_are_seen_at_once_and_whole(void) {
    enum { PIECES = 12 };
    int values[2][PIECES], back[PIECES];
    MPI_Datatype spaced;
    MPI_Request requests[2];
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File file = open_scratch("cb_nodes", "1");
    OK(MPI_File_set_view(file, 0, MPI_INT, spaced, "native", MPI_INFO_NULL));
    OK(MPI_File_set_atomicity(file, 1));
    for (int value = 0; value < size; value++) {
        if (rank == value) OK(MPI_File_write_at(file, 0, &value, 1, MPI_INT, IGNORE));
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_EQ(first_int(file), value);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 2 * PIECES; i++) values[i / PIECES][i % PIECES] = (round * 2 + i / PIECES) * size + rank;
        if (round % 2) {
            OK(MPI_File_write_at_all(file, 0, values[0], PIECES, MPI_INT, IGNORE));
        } else {
            for (int i = 0; i < 2; i++) OK(MPI_File_iwrite_at(file, 0, values[i], PIECES, MPI_INT, &requests[i]));
            OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        }
        OK(MPI_File_read_at(file, 0, back, PIECES, MPI_INT, IGNORE));
        for (int i = 0; i < PIECES; i++) CHECK_EQ(back[i], back[0]);
    }
    MPI_Type_free(&spaced);
    OK(MPI_File_close(&file));
}

static void append_on_last_rank(MPI_File file, int offset, int length) {
    sync_barrier_sync(file);
    if (rank == last) OK(MPI_File_write_at(file, offset, mine, length, MPI_BYTE, IGNORE));
    sync_barrier_sync(file);
}

static void sizes_follow_other_ranks(void) {
    MPI_Status status;
    MPI_Offset place;
    MPI_File file = open_scratch("cb_nodes", "1");
    memset(mine, 'x', LONGEST);
    CHECK_EQ(size_of(file), 0);
    append_on_last_rank(file, 0, 101);
    CHECK_EQ(size_of(file), 101);

    /* Rank 0 last knew the file at the size that it now asks for. */
    append_on_last_rank(file, 101, 100);
    OK(MPI_File_set_size(file, 101));
    sync_barrier_sync(file);
    CHECK_EQ(size_of(file), 101);

    append_on_last_rank(file, 101, 9900);
    OK(MPI_File_preallocate(file, 20001));
    sync_barrier_sync(file);
    memset(whole, '-', LONGEST);
    OK(MPI_File_read_at(file, 0, whole, LONGEST, MPI_BYTE, &status));
    CHECK_EQ(count_of(&status, MPI_BYTE), 20001);
    for (int i = 0; i < LONGEST; i++) CHECK_EQ(whole[i], i < 10001 ? 'x' : i < 20001 ? 0 : '-');

    append_on_last_rank(file, 30000, 1);
    OK(MPI_File_seek_shared(file, 0, MPI_SEEK_END));
    OK(MPI_File_get_position_shared(file, &place));
    CHECK_EQ(place, 30001);
    OK(MPI_File_close(&file));
}

static void a_long_read_ends_where_the_file_does(void) {
    enum { LENGTH = (9 << 20) / 2 + 1, ROOM = 2 * LENGTH };
    MPI_Status status;
    MPI_File file = open_scratch("cb_nodes", "1");
    memset(mine, 'x', LONGEST);
    append_on_last_rank(file, LENGTH - 10, 10);
    if (rank == 0) {
        char *bytes = memset(malloc(ROOM), '-', ROOM);
        OK(MPI_File_read_at(file, 0, bytes, ROOM, MPI_BYTE, &status));
        CHECK_EQ(count_of(&status, MPI_BYTE), LENGTH);
        CHECK(bytes[0] == 0 && !memcmp(bytes + LENGTH - 11, "\0xxxxxxxxxx----", 15));
        free(bytes);
    }
    OK(MPI_File_close(&file));
}

/* NFS 3 tells two states of a folder apart only if its server's clock has ticked between them. */
static void let_the_clock_tick(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(30000);
}

static void write_alone(const char *name, int value) {
    MPI_File file = open_named(MPI_COMM_SELF, name, CREATE);
    OK(MPI_File_write_at(file, 0, &value, 1, MPI_INT, IGNORE));
    OK(MPI_File_close(&file));
}

static void all_find(const char *name, int value) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File file = open_named(MPI_COMM_WORLD, name, MPI_MODE_RDONLY);
    CHECK_EQ(first_int(file), value);
    OK(MPI_File_close(&file));
}

/* An NFS server delegates a file to the client that reads it plainly, and must take it back before it can write. */
static void a_file_that_another_rank_has_read_can_be_opened(void) {
    if (rank == 0) {
        write_alone(path, 1);
        CHECK_EQ(read_plainly(whole, sizeof whole), sizeof(int));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == last) write_alone(path, 2);
    all_find(path, 2);
    delete_on(0, path);
}

/* As when checkpoints are rotated. */
static void a_name_means_its_newest_file(void) {
    char inner[700], name[800], old[800];
    snprintf(inner, sizeof inner, "%s/inner", folder);
    snprintf(name, sizeof name, "%s/new", inner);
    snprintf(old, sizeof old, "%s/old", inner);
    CHECK(access(inner, F_OK) != 0);
    let_the_clock_tick();
    if (rank == last) {
        CHECK(mkdir(inner, 0700) == 0);
        write_alone(name, 1);
    }
    all_find(name, 1);

    CHECK(access(old, F_OK) != 0);
    let_the_clock_tick();
    if (rank == last) {
        CHECK(rename(name, old) == 0);
        write_alone(name, 2);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) OK(MPI_File_delete(old, MPI_INFO_NULL));

    all_find(name, 2);
    MPI_File file;
    CHECK_FAILS(MPI_File_open(MPI_COMM_WORLD, inner, MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_BAD_FILE);
    delete_on(last, name);
    CHECK(rank != last || rmdir(inner) == 0);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = world_rank(), size = world_size(), last = size - 1;
    CHECK(size <= MOST_RANKS);
    make_scratch();
    for (enum Way way = 0; way < WAYS; way++) {
        neighbours_in_one_page_keep_their_bytes(way, 1000);
        neighbours_in_one_page_keep_their_bytes(way, LONGEST);
    }
    synced_writes_are_seen(MPI_COMM_WORLD);
    synced_writes_are_seen(MPI_COMM_SELF);
    a_reopened_file_has_what_was_written();
    atomic_writes_are_seen_at_once_and_whole();
    sizes_follow_other_ranks();
    a_long_read_ends_where_the_file_does();
    a_file_that_another_rank_has_read_can_be_opened();
    a_name_means_its_newest_file();
    remove_scratch();
    return MPI_Finalize();
}
