find_package(OpenMP QUIET COMPONENTS C)
if(NOT OpenMP_C_FOUND)
  set(conv_missing "the C compiler has no OpenMP runtime")
endif()
