/* A long message from a sender that is away arrives even where a process may not read another's memory.
 * ranks: 2
 */
#include "check.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { COUNT = 1 << 20 };

static void forbid(unsigned call) {
    struct sock_filter steps[] = {
        {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(struct seccomp_data, nr)},
        {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, call},
        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

int main(void) {
    static int data[COUNT];
    MPI_Request request;
    MPI_Init(NULL, NULL);
    forbid(SYS_process_vm_readv), forbid(SYS_process_vm_writev);
    if (world_rank() == 0) {
        for (int i = 0; i < COUNT; i++) data[i] = i;
        MPI_Isend(data, COUNT, MPI_INT, 1, 0, MPI_COMM_WORLD, &request), usleep(200000);
    } else {
        MPI_Irecv(data, COUNT, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++) CHECK_EQ(data[i], i);
    return MPI_Finalize();
}
