//! An error handler can leave by a C++ exception.

mod compiled;

#[test]
fn an_exception_from_any_error_handler_reaches_the_caller() {
    if compiled::can_run("c++ --version") {
        let folder = tempfile::tempdir().unwrap();
        let program = compiled::compile("c++", "compiled/exceptions.cc", folder.path());
        assert!(std::process::Command::new(program).status().unwrap().success());
    }
}
