set(programs copy,direct,fft,gemm,general,missing,net,repair,score,search,separable,strips)
file(GLOB texts CONFIGURE_DEPENDS cl/* ../core/gpu/*.h)
add_custom_command(OUTPUT sources.c
  COMMAND "${CMAKE_COMMAND}" -DPROGRAMS=${programs} -DOUTPUT=sources.c
          -P "${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake"
  DEPENDS embed.cmake ${texts} ../core/base/anywhere.h ../core/plan/fft_error.h
          ../core/match/stretch.h ../core/plan/missing_rule.h
          ../core/net/functions.h
  VERBATIM)

conv_library_part(conv_opencl
  algorithms.c
  capacity.c
  copy.c
  device.c
  direct.c
  fft/convolve.c
  fft/correlator.c
  fft/layout.c
  fft/repair.c
  gemm.c
  general.c
  loader.c
  memory.c
  missing.c
  net.c
  op.c
  platforms.c
  program.c
  queues.c
  score/candidates.c
  score/moments.c
  score/patterns.c
  score/regions.c
  score/scorer.c
  score/stage.c
  separable.c
  strips.c
  views.c
  "${CMAKE_CURRENT_BINARY_DIR}/sources.c")
target_include_directories(conv_opencl PRIVATE .)
target_include_directories(conv_opencl SYSTEM PRIVATE "${CONV_OPENCL_INCLUDE_DIR}")
