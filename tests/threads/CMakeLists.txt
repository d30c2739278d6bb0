# The built-in executors, and conv as a plugin of a program that loads, unloads and forks.
target_sources(conv-test-library PRIVATE test_executor.c)
target_include_directories(conv-test-library PRIVATE .)
conv_add_test(executor PROGRAM library CASES executor_)

add_library(conv-test-plugin MODULE plugin.c)
conv_target_defaults(conv-test-plugin)
target_link_libraries(conv-test-plugin PRIVATE conv::conv)

function(conv_add_host name)
  add_executable(conv-test-${name} host.c)
  conv_target_defaults(conv-test-${name})
  target_link_libraries(conv-test-${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} ${ARGN})
  add_dependencies(conv-test-${name} conv-test-plugin)
endfunction()

# conv_add_host_test(<name> <host> <scenario> [<variable>=set:<value>])
function(conv_add_host_test name host scenario)
  conv_register_test(${name} unit conv-test-${host} ${scenario} $<TARGET_FILE:conv-test-plugin>)
  # LeakSanitizer would scan the thread-local storage of an unloaded plugin, and crash.
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION CONV_THREADS=set:3 ${ARGN}
               "ASAN_OPTIONS=string_append::intercept_tls_get_addr=0")
endfunction()

conv_add_host(host)
conv_add_host_test(unload.pool host unload)
# ThreadSanitizer and qemu each have a thread that never ends, and LeakSanitizer reports glibc.
if(NOT CMAKE_C_FLAGS MATCHES "-fsanitize" AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  conv_add_host_test(pthread-exit host leave)
  set_property(TEST pthread-exit PROPERTY TIMEOUT 120) # The workers block the host's alarm.
endif()
if(CONV_HAS_OPENMP)
  conv_add_host_test(unload.named host unload CONV_BACKEND=set:openmp)
  conv_add_host_test(unload.bound host unload OMP_PROC_BIND=set:true)
  conv_add_test(executor-bound PROGRAM library CASES executor_is_openmp executor_runs_each)
  set_property(TEST executor-bound APPEND PROPERTY ENVIRONMENT_MODIFICATION OMP_PROC_BIND=set:true)
endif()

# qemu 7 aborts when the child of a process with threads starts one.
if(CONV_HAS_OPENMP AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  conv_add_host(openmp-host OpenMP::OpenMP_C)
  conv_add_host_test(fork.pool openmp-host fork)
  conv_add_host_test(fork.named openmp-host fork CONV_BACKEND=set:openmp)
  conv_add_host_test(fork.bound openmp-host fork OMP_PROC_BIND=set:true)
endif()
