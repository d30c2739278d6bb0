# A peer is a source file here, and <name>.cmake, which finds it and sets peer_libraries and
# peer_includes, or else conv_missing.

# Unlike CMAKE_PREFIX_PATH, this does not offer the prefixes' other libraries to the conv command.
set(CONV_BENCH_PREFIX_PATH "" CACHE STRING "Prefixes that are searched for the peers alone")
list(PREPEND CMAKE_PREFIX_PATH ${CONV_BENCH_PREFIX_PATH})

function(conv_bench_peer name source)
  string(TOUPPER ${name} peer)
  conv_tristate(CONV_BENCH_${peer} AUTO "Time ${name} in conv-bench")
  conv_resolve_option(${name} CONV_BENCH_${peer} "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name}.cmake")
  if(CONV_HAS_${peer})
    # A target of its own keeps the prefix's other headers, such as iconv.h, from the rest.
    add_library(conv_bench_${name} OBJECT peers/${source})
    conv_bench_defaults(conv_bench_${name})
    target_include_directories(conv_bench_${name} SYSTEM PRIVATE ${peer_includes})
    target_link_libraries(conv_bench_${name} PRIVATE ${peer_libraries})
    target_link_libraries(conv-bench PRIVATE conv_bench_${name})
    target_compile_definitions(conv-bench PRIVATE BENCH_HAS_${peer})
  endif()
endfunction()

# For a peer without a CMake package: a header and libraries in the CUDA toolkit or in a prefix.
macro(conv_bench_find_beside_cuda header)
  if(CONV_HAS_CUDA)
    find_package(CUDAToolkit REQUIRED QUIET)
    find_path(CONV_BENCH_${peer}_INCLUDE_DIR ${header} HINTS ${CUDAToolkit_INCLUDE_DIRS}
              PATH_SUFFIXES targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
    set(peer_includes ${CONV_BENCH_${peer}_INCLUDE_DIR})
    set(peer_libraries CUDA::cudart_static)
    foreach(library ${ARGN})
      find_library(CONV_BENCH_${library}_LIBRARY ${library} HINTS ${CUDAToolkit_LIBRARY_DIR})
      list(APPEND peer_libraries ${CONV_BENCH_${library}_LIBRARY})
    endforeach()
    if("${peer_includes};${peer_libraries}" MATCHES "-NOTFOUND")
      set(conv_missing "${header} or its library was not found")
    endif()
  else()
    set(conv_missing "conv is built without CUDA")
  endif()
endmacro()

conv_bench_peer(opencv opencv.cpp)
conv_bench_peer(onednn onednn.c)
conv_bench_peer(xnnpack xnnpack.c)
conv_bench_peer(onnxruntime onnxruntime.c)
conv_bench_peer(cudnn cudnn.c)
conv_bench_peer(npp npp.c)

# A peer from conda needs a newer libstdc++ than the linker sees. The one beside it is loaded.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(conv-bench PRIVATE LINKER:--allow-shlib-undefined)
endif()
