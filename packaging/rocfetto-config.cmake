# find_package(rocfetto) gives the target rocfetto::rocfetto.
if(NOT TARGET rocfetto::rocfetto)
  get_filename_component(_rocfetto_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(rocfetto::rocfetto SHARED IMPORTED)
  set_target_properties(rocfetto::rocfetto PROPERTIES
    IMPORTED_LOCATION "${_rocfetto_prefix}/lib/rocfetto/librocfetto.so"
    IMPORTED_SONAME librocfetto.so
    INTERFACE_INCLUDE_DIRECTORIES "${_rocfetto_prefix}/include")
  unset(_rocfetto_prefix)
endif()
