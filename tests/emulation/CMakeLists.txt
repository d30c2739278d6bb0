# Lets a machine with only AVX2 test the AVX-512 back end's sources. The library is then slow.
find_path(CONV_SIMDE_INCLUDE_DIR simde/x86/avx512.h REQUIRED)
target_include_directories(conv_avx512 SYSTEM PRIVATE "${CONV_SIMDE_INCLUDE_DIR}")
target_compile_options(conv_avx512 PRIVATE -mno-avx512f -mavx2 -Wno-psabi -O1
                       "-include${CMAKE_CURRENT_SOURCE_DIR}/avx512.h")

# Otherwise a fault here would only make the back end's tests skip.
conv_register_test(emulation.avx512 unit conv-test-consumer)
set_tests_properties(emulation.avx512 PROPERTIES PASS_REGULAR_EXPRESSION "^default avx512\n")
