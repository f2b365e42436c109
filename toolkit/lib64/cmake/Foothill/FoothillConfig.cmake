# find_package(Foothill) gives:
#   Foothill::Foothill                           the headers and libraries, for a program or an operator library
#   foothill_add_operators(<target> <source>...) builds <target>/op_api/lib/libcust_opapi.so in the build folder;
#                                                that <target> folder is what ASCEND_CUSTOM_OPP_PATH names
#   foothill_add_ascendc_operators(<target> <folder> [<option>...])
#                                                the same, by `foothill build` from op_host/ and op_kernel/
get_filename_component(Foothill_TOOLKIT "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET Foothill::Foothill)
  add_library(Foothill::Foothill INTERFACE IMPORTED)
  foreach(folder IN ITEMS include include/aclnn include/aclnnop include/level0)
    target_include_directories(Foothill::Foothill INTERFACE "${Foothill_TOOLKIT}/${folder}")
  endforeach()
  foreach(library IN ITEMS opapi nnopbase acl_op_compiler ascendcl)
    target_link_libraries(Foothill::Foothill INTERFACE "${Foothill_TOOLKIT}/lib64/lib${library}.so")
  endforeach()
  target_compile_features(Foothill::Foothill INTERFACE cxx_std_17)
  # An author's library may define an operator that Foothill exports too, and must call its own.
  target_link_options(Foothill::Foothill INTERFACE "LINKER:-Bsymbolic-functions")
endif()

if(NOT TARGET Foothill::Kernels)
  # For compiled Ascend C. A queued kernel may outlive a dlclose.
  add_library(Foothill::Kernels INTERFACE IMPORTED GLOBAL)
  target_include_directories(Foothill::Kernels INTERFACE "${Foothill_TOOLKIT}/include")
  foreach(library IN ITEMS ascendcl foothill)
    target_link_libraries(Foothill::Kernels INTERFACE "${Foothill_TOOLKIT}/lib64/lib${library}.so")
  endforeach()
  target_link_options(Foothill::Kernels INTERFACE "LINKER:-z,nodelete")
endif()

function(foothill_add_operators target)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE Foothill::Foothill)
  # Clients pass over a library that does not load, so a missing symbol is better caught now.
  target_link_options(${target} PRIVATE "LINKER:--no-undefined")
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME cust_opapi LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${target}/op_api/lib")
endfunction()

function(foothill_add_ascendc_operators target folder)
  find_program(Foothill_PROGRAM foothill REQUIRED)
  get_filename_component(folder "${folder}" ABSOLUTE)
  # It runs at every build, and keeps a cache of its own.
  add_custom_target(${target} ALL VERBATIM
    COMMAND "${Foothill_PROGRAM}" build "${folder}" --output "${CMAKE_CURRENT_BINARY_DIR}/${target}" ${ARGN})
endfunction()
