/* Which handler hears of an error, what it is told, and the program's own error codes. */
#include "check.h"

static MPI_Comm heard_on;
static int heard_code;

static void listen(MPI_Comm *comm, int *code, ...) {
    heard_on = *comm;
    heard_code = *code;
}

static void check_own_codes(void) {
    char text[MPI_MAX_ERROR_STRING];
    int class, code, length, flag, *last;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "out of cheese");
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &flag);
    CHECK(flag && *last == class && class > MPI_ERR_LASTCODE);
    MPI_Error_string(code, text, &length);
    CHECK(strcmp(text, "out of cheese") == 0);
    CHECK_FAILS(code, class);
    MPI_Comm_call_errhandler(MPI_COMM_WORLD, code);
    CHECK_EQ(heard_code, code);
    CHECK_FAILS(MPI_Remove_error_code(code), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Remove_error_class(class), MPI_ERR_ARG);
    CHECK(!MPI_Remove_error_string(code) && !MPI_Remove_error_code(code) && !MPI_Remove_error_class(class));
    CHECK_FAILS(MPI_Error_string(code, text, &length), MPI_ERR_ARG);
}

/* Errors on the world are still fatal, so one that went there would end the job. */
static void check_given_handler(MPI_Errhandler handler) {
    MPI_Comm made;
    MPI_Group alone;
    MPI_Comm_group(MPI_COMM_SELF, &alone);
    CHECK_FAILS(MPI_Comm_create_from_group(MPI_GROUP_NULL, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made), MPI_ERR_GROUP);
    CHECK_FAILS(MPI_Comm_create_from_group(alone, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, NULL), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Comm_create_from_group(alone, NULL, MPI_INFO_NULL, handler, &made), MPI_ERR_ARG);
    CHECK(heard_on == MPI_COMM_NULL && heard_code == MPI_ERR_ARG && made == MPI_COMM_NULL);
    MPI_Intercomm_create_from_groups(alone, 0, MPI_GROUP_NULL, 0, "", MPI_INFO_NULL, handler, &made);
    CHECK_EQ(heard_code, MPI_ERR_GROUP);
    MPI_Group_free(&alone);
}

int main(void) {
    char text[MPI_MAX_ERROR_STRING];
    int size;
    MPI_Errhandler handler, original;
    MPI_Datatype type;

    MPI_Init(NULL, NULL);
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    MPI_Comm_create_errhandler(listen, &handler);
    check_given_handler(handler);
    original = handler;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);

    /* The world stands in for MPI_COMM_SELF until that has a handler of its own. */
    CHECK_EQ(MPI_Type_contiguous(-3, MPI_INT, &type), MPI_ERR_COUNT);
    CHECK(heard_on == MPI_COMM_WORLD && heard_code == MPI_ERR_COUNT);
    MPI_Error_string(MPI_ERR_COUNT, text, &size);
    CHECK(strstr(text, "MPI_Type_contiguous: count is -3"));
    MPI_Errhandler_get(MPI_COMM_WORLD, &handler);
    CHECK(handler == original);
    MPI_Errhandler_set(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    CHECK_FAILS(MPI_Type_size(MPI_INT, NULL), MPI_ERR_ARG);
    CHECK(heard_on == MPI_COMM_SELF);
    CHECK_FAILS(MPI_Pack_size(1, (MPI_Datatype)&size, MPI_COMM_WORLD, &size), MPI_ERR_TYPE);
    CHECK(heard_on == MPI_COMM_WORLD);
    CHECK_FAILS(MPI_Comm_get_name((MPI_Comm)&size, text, &size), MPI_ERR_COMM);
    CHECK(heard_on == MPI_COMM_SELF);
    check_own_codes();

    return_errors();
    CHECK_FAILS(MPI_Comm_set_errhandler(MPI_COMM_WORLD, original), MPI_ERR_ERRHANDLER);
    CHECK_FAILS(MPI_Comm_create_from_group(MPI_GROUP_EMPTY, "", MPI_INFO_NULL, original, &(MPI_Comm){0}),
                MPI_ERR_ERRHANDLER);
    return MPI_Finalize();
}
