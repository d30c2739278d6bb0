conv_add_kernels(neon ${conv_neon_flags})

# In-order cores need loads scheduled ahead of their uses. Done before register allocation, that
# makes gcc spill, so it is done only afterwards, into spare registers. ARMv7 has none to spare, and
# only Winograd gains there.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set(late -fno-schedule-insns -Wno-ignored-optimization-argument) # The second is for clang-tidy.
  if(CONV_TARGET_IS_AARCH64)
    target_compile_options(conv_neon PRIVATE ${late} -frename-registers -mtune=cortex-a53)
  else()
    set_property(SOURCE ../core/kernels/layer/winograd.c PROPERTY COMPILE_OPTIONS ${late})
  endif()
endif()
