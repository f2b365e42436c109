# One executable, which may use both the C interface and the core's C++ classes.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(native_tests ${sources})
target_compile_options(native_tests PRIVATE -O0)  # halves the time that doctest's macros take to compile
target_compile_definitions(native_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_link_libraries(native_tests PRIVATE foothill ascendcl nnopbase acl_op_compiler $<TARGET_NAME_IF_EXISTS:opapi>)

# It replaces operator new, so it is a program of its own. tests/abuse/test_runtime.py runs it.
add_executable(abuse_runtime ../abuse/runtime/caller.cpp ../abuse/runtime/main.cpp)
target_compile_options(abuse_runtime PRIVATE -O0)
target_include_directories(abuse_runtime PRIVATE "${TOOLKIT}/include")
target_link_libraries(abuse_runtime PRIVATE ascendcl nnopbase acl_op_compiler opapi)
add_dependencies(abuse_runtime toolkit_files)
