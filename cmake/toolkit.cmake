# The toolkit's files that are copied rather than built, and its place in the wheel.

function(copy_into_toolkit folder destination)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE "${folder}" "${folder}/*")
  foreach(name IN LISTS names)
    cmake_path(APPEND TOOLKIT ${destination} "${name}" OUTPUT_VARIABLE copy)
    add_custom_command(OUTPUT "${copy}" DEPENDS "${folder}/${name}" VERBATIM
                       COMMAND "${CMAKE_COMMAND}" -E copy "${folder}/${name}" "${copy}")
    target_sources(toolkit_files PRIVATE "${copy}")
  endforeach()
endfunction()

add_custom_target(toolkit_files ALL)
copy_into_toolkit("${PROJECT_SOURCE_DIR}/toolkit" "")
copy_into_toolkit("${PROJECT_SOURCE_DIR}/include" include)
foreach(package fmt libhwy libopenblas nlohmann_json onednn ucc ucx)
  copy_into_toolkit("${DEPS}/share/licenses/${package}" share/licenses/${package})
endforeach()

foreach(name common/common_impl internal/debug_tunnel/payload internal/debug_tunnel/payload_impl
             internal/debug_tunnel/tunnel_impl)
  file(CONFIGURE OUTPUT "${TOOLKIT}/lib/clang/foothill/include/ccelib/${name}.h" CONTENT "")
endforeach()

# torch_npu's headers name the HCCL ones by these paths, and would otherwise bring a second copy of their types.
foreach(name hccl hccl_types)
  file(CONFIGURE OUTPUT "${TOOLKIT}/include/third_party/hccl/inc/hccl/${name}.h" CONTENT "#include \"hccl/${name}.h\"\n")
endforeach()

# Triton's cache is keyed on the version file, and a loaded kernel is checked against the id.
file(GLOB compiler_sources CONFIGURE_DEPENDS python/foothill/triton/*.py src/kernel/triton/*)
set(compiler_id "${TOOLKIT}/share/kernel_compiler.id")
set(version_file "${TOOLKIT}/${CMAKE_SYSTEM_PROCESSOR}-linux/ascend_toolkit_install.info")
add_custom_command(OUTPUT "${compiler_id}" "${version_file}" VERBATIM
                   DEPENDS tools/write_compiler_id.py toolkit/ascend_toolkit_install.info ${compiler_sources}
                   COMMAND Python::Interpreter "${PROJECT_SOURCE_DIR}/tools/write_compiler_id.py" "${compiler_id}"
                           "${version_file}" ${compiler_sources})
target_sources(toolkit_files PRIVATE "${compiler_id}")

install(DIRECTORY "${TOOLKIT}" DESTINATION foothill USE_SOURCE_PERMISSIONS)
