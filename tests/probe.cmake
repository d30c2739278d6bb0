find_package(Threads QUIET)
if(NOT UNIX OR NOT CMAKE_USE_PTHREADS_INIT)
  set(conv_missing "the tests need POSIX and its threads")
endif()
