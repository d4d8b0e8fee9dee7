/* Ports and published names, within a job and with a spawned one. */
#include "check.h"
#include <unistd.h>

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME] = "", service[32], *arguments[] = {service, NULL};
    MPI_Comm parent, other;
    MPI_Info brief;
    int value = 42, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        MPI_Comm_disconnect(&parent);
        MPI_Lookup_name(argv[1], MPI_INFO_NULL, port);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
        MPI_Bcast(&value, 1, MPI_INT, MPI_ROOT, other);
        MPI_Comm_disconnect(&other);
        return MPI_Finalize();
    }

    return_errors();
    MPI_Info_create(&brief);
    MPI_Info_set(brief, "timeout", "0.01");
    snprintf(service, sizeof service, "service %d", (int)getpid());
    CHECK_FAILS(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME);
    CHECK_FAILS(MPI_Comm_connect("nonsense", MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other), MPI_ERR_PORT);
    MPI_Open_port(MPI_INFO_NULL, port);
    CHECK_FAILS(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    CHECK_EQ(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    CHECK_FAILS(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    CHECK_FAILS(MPI_Comm_accept(port, brief, 0, MPI_COMM_WORLD, &other), MPI_ERR_PORT);
    CHECK_FAILS(MPI_Comm_connect(port, brief, 0, MPI_COMM_WORLD, &other), MPI_ERR_PORT);

    /* The caller that gave up must not be taken for the next. */
    CHECK_EQ(MPI_Comm_spawn(argv[0], arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE), 0);
    MPI_Comm_disconnect(&other);
    CHECK_EQ(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other), MPI_SUCCESS);
    MPI_Comm_remote_size(other, &size);
    value = 0;
    MPI_Bcast(&value, 1, MPI_INT, 0, other);
    CHECK(size == 1 && value == 42);
    MPI_Comm_disconnect(&other);

    CHECK_EQ(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    CHECK_FAILS(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME);
    CHECK_EQ(MPI_Close_port(port), MPI_SUCCESS);
    CHECK_FAILS(MPI_Close_port(port), MPI_ERR_PORT);
    CHECK_FAILS(MPI_Comm_connect(port, brief, 0, MPI_COMM_WORLD, &other), MPI_ERR_PORT);
    MPI_Info_free(&brief);
    return MPI_Finalize();
}
