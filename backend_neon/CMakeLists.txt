conv_add_kernels(neon ${conv_neon_flags})

# gcc moves loads away from their uses, which cores that run in order need. It spills unless it does
# so last, into the registers that are left. ARMv7 has none left, and only Winograd gains there.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set(late -fno-schedule-insns -Wno-ignored-optimization-argument) # The second is for clang-tidy.
  if(CONV_TARGET_IS_AARCH64)
    target_compile_options(conv_neon PRIVATE ${late} -frename-registers -mtune=cortex-a53)
  else()
    set_property(SOURCE ../core/kernels/layer/winograd.c PROPERTY COMPILE_OPTIONS ${late})
  endif()
endif()
