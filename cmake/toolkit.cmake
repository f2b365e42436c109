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
foreach(package eigen fmt libhwy nlohmann_json onednn ucc ucx)
  copy_into_toolkit("${DEPS}/share/licenses/${package}" share/licenses/${package})
endforeach()

install(DIRECTORY "${TOOLKIT}" DESTINATION foothill USE_SOURCE_PERMISSIONS)
