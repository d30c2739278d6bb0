set(programs copy,direct,fft,gemm,general,missing,net,rank,repair,resize,score,search,separable,strips)
file(GLOB_RECURSE texts CONFIGURE_DEPENDS
  cl/* ../core/base/*.h ../core/backend/*.h ../core/gpu/*.h)
add_custom_command(OUTPUT sources.c
  COMMAND "${CMAKE_COMMAND}" -DPROGRAMS=${programs} -DOUTPUT=sources.c
          -P "${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake"
  DEPENDS embed.cmake ${texts}
  VERBATIM)

conv_library_part(conv_opencl
  algorithms.c views.c
  fft/correlator.c fft/repair.c
  filter/direct.c filter/general.c filter/missing.c filter/separable.c
  graph/operations.c
  layer/gemm.c layer/strips.c
  match/moments.c match/scorer.c
  rank/launch.c
  resize/resize.c
  runtime/copy.c runtime/device.c runtime/limits.c runtime/loader.c runtime/memory.c runtime/op.c
  runtime/platforms.c runtime/program.c runtime/queues.c
  "${CMAKE_CURRENT_BINARY_DIR}/sources.c")
conv_f64_sources(conv_opencl filter/general.c filter/missing.c)
target_include_directories(conv_opencl SYSTEM PRIVATE "${CONV_OPENCL_INCLUDE_DIR}")
