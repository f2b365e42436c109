# The toolkit's libraries share one precompiled header.
target_precompile_headers(foothill PRIVATE cmake/common_headers.h)
get_property(libraries GLOBAL PROPERTY TOOLKIT_LIBRARIES)
set_target_properties(${libraries} PROPERTIES DEFINE_SYMBOL "")  # sharing needs identical flags
list(REMOVE_ITEM libraries foothill)
foreach(library IN LISTS libraries)
  target_precompile_headers(${library} REUSE_FROM foothill)
endforeach()

if(FOOTHILL_TESTS)
  target_precompile_headers(unit_tests PRIVATE cmake/common_headers.h)  # its flags differ
endif()
