# find_package(tracemill) gives tracemill::record and tracemill::read, and each with _static after its name.

get_filename_component(_tracemill_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

foreach(_tracemill_part record read)
  if(NOT TARGET tracemill::${_tracemill_part})
    add_library(tracemill::${_tracemill_part} SHARED IMPORTED)
    set_target_properties(tracemill::${_tracemill_part} PROPERTIES
      IMPORTED_LOCATION "${_tracemill_prefix}/lib/libtracemill_${_tracemill_part}.so"
      INTERFACE_INCLUDE_DIRECTORIES "${_tracemill_prefix}/include")

    add_library(tracemill::${_tracemill_part}_static STATIC IMPORTED)
    set_target_properties(tracemill::${_tracemill_part}_static PROPERTIES
      IMPORTED_LOCATION "${_tracemill_prefix}/lib/libtracemill_${_tracemill_part}.a"
      INTERFACE_INCLUDE_DIRECTORIES "${_tracemill_prefix}/include"
      INTERFACE_LINK_LIBRARIES "pthread;dl;m")
  endif()
endforeach()

unset(_tracemill_prefix)
