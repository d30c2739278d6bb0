add_library(conv)
add_library(conv::conv ALIAS conv)
conv_target_defaults(conv)
target_include_directories(conv PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

set(THREADS_PREFER_PTHREAD_FLAG TRUE)
find_package(Threads REQUIRED)
conv_library_needs(LINK Threads::Threads -lm -ldl
  FLAGS ${CMAKE_THREAD_LIBS_INIT} -lm -ldl PACKAGE Threads)

# A folder includes only those before it. Each instruction set's back end compiles kernels/.
add_subdirectory(base)
add_subdirectory(backend)
add_subdirectory(runtime)
add_subdirectory(cpu)
add_subdirectory(gpu)
add_subdirectory(plan)
add_subdirectory(match)
add_subdirectory(net)
add_subdirectory(api)
