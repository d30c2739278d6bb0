# How conv's own targets are compiled. Nothing here reaches a consumer.

option(CONV_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

set(conv_warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wundef
                  -Wformat=2 -Wcast-qual -Wvla)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 10)
  list(REMOVE_ITEM conv_warnings -Wconversion) # It warns at every `byte += 1` and `byte &= flag`.
endif()
set(conv_c_warnings -Wstrict-prototypes -Wmissing-prototypes)

# conv tests for NaN and rounds exactly, so it undoes a parent's or a user's -ffast-math.
get_directory_property(conv_inherited COMPILE_OPTIONS)
foreach(config IN LISTS CMAKE_BUILD_TYPE CMAKE_CONFIGURATION_TYPES)
  string(TOUPPER ${config} config)
  list(APPEND conv_inherited "${CMAKE_C_FLAGS_${config}}")
endforeach()
set(conv_exact_math "")
if("${CMAKE_C_FLAGS} ${conv_inherited}" MATCHES "-Ofast|-f(fast|finite|unsafe|associative)-math")
  set(conv_exact_math -ffp-contract=off -fno-fast-math) # Clang warns at the second alone.
endif()

# For every target of the project.
function(conv_target_defaults target)
  set_target_properties(${target} PROPERTIES
    C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF
    COMPILE_WARNING_AS_ERROR ${CONV_WARNINGS_AS_ERRORS}
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
    ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:C,CXX>:${conv_warnings}>"
    "$<$<COMPILE_LANGUAGE:C>:${conv_c_warnings};${conv_exact_math}>")
endfunction()

# Adds an OBJECT library of the given sources, with flags of its own, to the library conv.
function(conv_library_part target)
  add_library(${target} OBJECT ${ARGN})
  conv_target_defaults(${target})
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE
    "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/core" "${PROJECT_SOURCE_DIR}/core/include")
  # Only the multiply-adds that are explicit in the source are fused, so results do not depend on what
  # the compiler chose to inline.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:C>:-ffp-contract=off>)
  # The kernels unroll and specialise themselves, so -O3 would only add a fifth to the code. This
  # also serves a parent project that has set no build type.
  target_compile_options(${target} PRIVATE
    "$<$<AND:$<COMPILE_LANGUAGE:C>,$<NOT:$<CONFIG:Debug>>>:-O2;-ftree-vectorize>")
  # A switch over the types or the kinds must name them all.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:C>:-Werror=switch>)
  # A row of a table leaves out the last fields where it takes their defaults.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:C>:-Wno-missing-field-initializers>)
  target_sources(conv PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

# conv_library_needs(LINK <item>... FLAGS <flag>... [PACKAGE <arguments>])
#
# Links the library conv to something that users of the static library must link too. FLAGS says
# the same for pkg-config, and PACKAGE is what find_package() needs to define the LINK targets.
# System libraries are written -l<name>, since a bare name may be a target of the user's project.
function(conv_library_needs)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" PACKAGE "LINK;FLAGS")
  target_link_libraries(conv PRIVATE ${arg_LINK})
  get_property(flags TARGET conv PROPERTY CONV_LINK_FLAGS)
  set_property(TARGET conv PROPERTY CONV_LINK_FLAGS ${arg_FLAGS} ${flags})
  set_property(TARGET conv APPEND PROPERTY CONV_PACKAGES ${arg_PACKAGE})
endfunction()

# Compiles these sources of a target a second time, for doubles. See core/base/real.h.
function(conv_f64_sources target)
  foreach(source IN LISTS ARGN)
    get_filename_component(source "${source}" ABSOLUTE)
    file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}" "${source}")
    set(wrapper "${CMAKE_CURRENT_BINARY_DIR}/f64/${name}")
    file(GENERATE OUTPUT "${wrapper}" CONTENT "#include \"${source}\"\n")
    set_source_files_properties("${wrapper}" PROPERTIES COMPILE_DEFINITIONS REAL_IS_DOUBLE)
    target_sources(${target} PRIVATE "${wrapper}")
  endforeach()
endfunction()
