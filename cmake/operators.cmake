# Headers, C symbols and tables, generated from the heads of the operator definitions.
set(GENERATED "${PROJECT_BINARY_DIR}/generated")
file(GLOB_RECURSE operator_sources CONFIGURE_DEPENDS src/ops/*.cpp)

add_custom_command(
  OUTPUT "${GENERATED}/operators.stamp"
  BYPRODUCTS "${GENERATED}/aclnn_operators.cpp" "${GENERATED}/named_operators.cpp"
             "${GENERATED}/atb_operators.cpp"
  COMMAND Python::Interpreter "${PROJECT_SOURCE_DIR}/tools/generate_operators.py" "${GENERATED}" "${TOOLKIT}"
          ${operator_sources}
  COMMAND "${CMAKE_COMMAND}" -E touch "${GENERATED}/operators.stamp"
  DEPENDS tools/generate_operators.py ${operator_sources}
  VERBATIM)
add_custom_target(generated_operators DEPENDS "${GENERATED}/operators.stamp")

target_sources(foothill PRIVATE "${GENERATED}/named_operators.cpp")
add_dependencies(foothill generated_operators)
client_library(opapi NEEDS foothill nnopbase ascendcl SOURCES "${GENERATED}/aclnn_operators.cpp")
target_include_directories(opapi PRIVATE "${TOOLKIT}/include")
add_dependencies(opapi toolkit_files)
set_source_files_properties("${GENERATED}/aclnn_operators.cpp" PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
client_library(atb NEEDS foothill SOURCES "${GENERATED}/atb_operators.cpp")
