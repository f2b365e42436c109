# One executable, which may use both the C interface and the core's C++ classes.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
target_compile_options(unit_tests PRIVATE -O0)  # halves the time that doctest's macros take to compile
target_compile_definitions(unit_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_link_libraries(unit_tests PRIVATE foothill ascendcl nnopbase acl_op_compiler opapi)
target_include_directories(unit_tests PRIVATE "${TOOLKIT}/include")
add_dependencies(unit_tests toolkit_files)

# It replaces operator new, so it is a program of its own. tests/fuzz/test_runtime.py runs it.
add_executable(fuzz_runtime ../fuzz/runtime/caller.cpp ../fuzz/runtime/main.cpp)
target_compile_options(fuzz_runtime PRIVATE -O0)
target_include_directories(fuzz_runtime PRIVATE "${TOOLKIT}/include")
target_link_libraries(fuzz_runtime PRIVATE ascendcl nnopbase acl_op_compiler opapi)
add_dependencies(fuzz_runtime toolkit_files)
