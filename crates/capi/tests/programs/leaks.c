/* Each kind of object that is not freed is counted. The job fails only so that its words are compared.
 * ranks: 1
 * slow: yes
 * flags: --check-leaks
 * says: communicators 0, persistent requests 0, windows 1, datatypes 0, groups 2, operations 3
 */
#include "check.h"

static void nothing(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count, (void)type;
}

int main(void) {
    MPI_Win window;
    MPI_Group group;
    MPI_Op op;
    MPI_Init(NULL, NULL);
    for (int i = 0; i < 2; i++) MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int i = 0; i < 3; i++) MPI_Comm_group(MPI_COMM_WORLD, &group);
    for (int i = 0; i < 4; i++) MPI_Op_create(nothing, 1, &op);
    MPI_Win_free(&window), MPI_Group_free(&group), MPI_Op_free(&op);
    MPI_Finalize();
    return 1;
}
