/* The floor: ping-pongs between two processes with no MPI.
 *
 *     bare SECONDS shm|tcp      cases named as in cases.c
 *     bare SECONDS distance     only the time that a flag takes to reach the other core
 *     bare 0 awake              keeps both cores from idling, at the least priority, until its parent ends
 *
 * For a short message this is what the hardware allows. A long one is one plain copy, which two cores can beat. */
#define _GNU_SOURCE
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "timing.h"

/* What one process writes. Processors fetch lines in pairs, hence 128. */
static struct side {
    _Alignas(128) atomic_long turns;
    _Alignas(128) double seconds;
    _Alignas(4096) char data[10 * MIB];
} *mine, *theirs;
static int me, connection = -1, is_crowded;
static long turns;

static int must(int result, const char *what) {
    if (result < 0) perror(what), exit(1);
    return result;
}

static void pass_by_memory(int sender, size_t length) {
    turns++;
    if (sender == me) {
        atomic_store_explicit(&mine->turns, turns, memory_order_release);
        return;
    }
    while (atomic_load_explicit(&theirs->turns, memory_order_acquire) < turns)
        if (is_crowded) sched_yield();
    /* One byte would ride in the flag's line. */
    if (length > 1) memcpy(mine->data, theirs->data, length);
}

static void pass_by_socket(int sender, size_t length) {
    for (char *next = mine->data, *end = next + length; next < end;) {
        ssize_t moved = sender == me ? send(connection, next, end - next, MSG_DONTWAIT)
                                     : recv(connection, next, end - next, MSG_DONTWAIT);
        if (moved > 0) next += moved;
        else if (moved == 0 || errno != EAGAIN) must(-1, "the connection");
        else if (is_crowded) sched_yield();
    }
}

static double time_batch(const void *context, long steps) {
    struct timespec start, end;
    size_t length = *(const size_t *)context;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long pass = 0; pass < 2 * steps; pass++) (connection < 0 ? pass_by_memory : pass_by_socket)(pass & 1, length);
    clock_gettime(CLOCK_MONOTONIC, &end);
    /* Both go by the first one's clock. */
    mine->seconds = (end.tv_sec - start.tv_sec) + (end.tv_nsec - start.tv_nsec) / 1e9;
    pass_by_memory(0, 0);
    double seconds = (me ? theirs : mine)->seconds;
    pass_by_memory(1, 0);
    return seconds;
}

static void connect_on_loopback(int ends[2]) {
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *address = (struct sockaddr *)&place;
    int door = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    must(bind(door, address, sizeof place), "bind");
    must(listen(door, 1), "listen");
    must(getsockname(door, address, &(socklen_t){sizeof place}), "getsockname");
    must(connect(ends[0] = socket(AF_INET, SOCK_STREAM, 0), address, sizeof place), "connect");
    ends[1] = must(accept(door, NULL, NULL), "accept");
    for (int end = 0; end < 2; end++) setsockopt(ends[end], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void take_a_core(void) {
    cpu_set_t allowed, chosen;
    must(sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
    if ((is_crowded = CPU_COUNT(&allowed) < 2)) return;
    int core = -1;
    for (int found = 0; found <= me;) found += CPU_ISSET(++core, &allowed) != 0;
    CPU_ZERO(&chosen);
    CPU_SET(core, &chosen);
    must(sched_setaffinity(0, sizeof chosen, &chosen), "sched_setaffinity");
}

/* Once for both processes: a user other than root may lower a group only ten times a second. */
static void give_way(void) {
    /* Where the scheduler groups by session, a priority counts only within the group, which has one of its own. */
    FILE *group = setsid() < 0 ? NULL : fopen("/proc/self/autogroup", "w");
    if (group) fputs("19", group), fclose(group);
    must(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}), "sched_setscheduler");
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: bare SECONDS shm|tcp|distance|awake\n", stderr), 2;
    int ends[2] = {-1, -1}, is_awake = !strcmp(argv[2], "awake");
    if (!strcmp(argv[2], "tcp")) connect_on_loopback(ends);
    struct side *sides = mmap(NULL, 2 * sizeof *sides, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(sides == MAP_FAILED ? -1 : 0, "mmap");
    if (is_awake) give_way();
    pid_t first = getpid();
    me = must(fork(), "fork") == 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (me && getppid() != first) return 1;
    mine = sides + me, theirs = sides + !me, connection = ends[me];
    take_a_core();
    while (is_awake) sched_yield();

    const char *names[] = {"pingpong-1B", "pingpong-1KiB", "pingpong-32KiB", "pingpong-1MiB", "pingpong-10MiB"};
    const size_t lengths[] = {1, KIB, 32 * KIB, MIB, 10 * MIB};
    for (int index = 0; index < (strcmp(argv[2], "distance") ? 5 : 1); index++) {
        double round_trip = seconds_a_step(time_batch, lengths + index, atof(argv[1]));
        if (me == 0) report(names[index], round_trip / 2);
    }
    if (me == 0) wait(NULL);
}
