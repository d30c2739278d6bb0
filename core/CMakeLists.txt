add_library(conv)
add_library(conv::conv ALIAS conv)
conv_target_defaults(conv)
target_include_directories(conv PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

set(THREADS_PREFER_PTHREAD_FLAG TRUE)
find_package(Threads REQUIRED)
conv_library_needs(LINK Threads::Threads -lm -ldl
  FLAGS ${CMAKE_THREAD_LIBS_INIT} -lm -ldl PACKAGE Threads)

conv_library_part(conv_core
  base/error.c
  base/layout.c
  base/overlap.c
  base/platform_linux.c
  base/sort.c
  base/struct_size.c
  base/version.c
  cpu/algorithms.c
  cpu/batched.c
  cpu/detect.c
  cpu/device.c
  cpu/direct.c
  cpu/fft/bands.c
  cpu/fft/convolve_plan.c
  cpu/fft/convolve_run.c
  cpu/fft/spectra.c
  cpu/fft/tiling.c
  cpu/fft/transform.c
  cpu/fft/window_max.c
  cpu/general.c
  cpu/layer/blocks_plan.c
  cpu/layer/blocks_run.c
  cpu/layer/depthwise_plan.c
  cpu/layer/depthwise_run.c
  cpu/layer/gemm_plan.c
  cpu/layer/gemm_run.c
  cpu/layer/planar_depthwise.c
  cpu/layer/planar_gemm.c
  cpu/layer/planar.c
  cpu/layer/stage.c
  cpu/layer/winograd_bound.c
  cpu/layer/winograd_plan.c
  cpu/layer/winograd_run.c
  cpu/missing.c
  cpu/planes.c
  cpu/pool/blocks_plan.c
  cpu/pool/blocks_run.c
  cpu/pool/direct.c
  cpu/pool/general.c
  cpu/pool/lines_plan.c
  cpu/pool/lines_run.c
  cpu/pool/pixels.c
  cpu/pool/pool.c
  cpu/row_blocks.c
  cpu/rows.c
  cpu/score/exact.c
  cpu/score/peaks.c
  cpu/score/plan.c
  cpu/score/refine.c
  cpu/score/tiles.c
  cpu/score/view.c
  cpu/separable.c
  cpu/sweep_plan.c
  cpu/sweep_run.c
  device/backend.c
  device/context.c
  device/executor.c
  device/job.c
  device/parallel.c
  gpu/missing.c
  gpu/repair.c
  gpu/roots.c
  plan/accuracy.c
  plan/algorithm.c
  plan/axis.c
  plan/fft_weights.c
  plan/job.c
  plan/missing.c
  plan/one_call.c
  plan/plan.c
  plan/pooling.c
  plan/problem.c
  plan/simplify.c
  plan/transposed.c
  plan/weights.c
  runtime/thread_pool.c)
conv_keep_small(
  COLD base/error.c base/platform_linux.c cpu/detect.c cpu/fft/convolve_plan.c cpu/fft/tiling.c
       cpu/layer/blocks_plan.c cpu/layer/depthwise_plan.c cpu/layer/gemm_plan.c
       cpu/pool/blocks_plan.c cpu/pool/lines_plan.c cpu/score/plan.c cpu/sweep_plan.c
       device/backend.c device/context.c device/job.c plan/algorithm.c plan/axis.c plan/job.c
       plan/one_call.c plan/pooling.c plan/problem.c plan/transposed.c
  PLAIN base/layout.c base/overlap.c base/sort.c cpu/fft/transform.c cpu/general.c
        cpu/layer/blocks_run.c cpu/layer/depthwise_run.c cpu/layer/gemm_run.c cpu/layer/planar.c
        cpu/layer/planar_depthwise.c cpu/layer/planar_gemm.c cpu/planes.c
        cpu/pool/blocks_run.c cpu/pool/direct.c cpu/pool/general.c cpu/pool/lines_run.c
        cpu/pool/pixels.c cpu/score/exact.c cpu/score/refine.c cpu/score/tiles.c cpu/score/view.c
        plan/plan.c)

add_subdirectory(match)
add_subdirectory(memory)
add_subdirectory(net)
add_subdirectory(scalar)
