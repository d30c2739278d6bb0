# Each public header compiles on its own as C99, and as C++11 where there is a compiler. So do the
# initialisers. A fault here fails the build.

file(GLOB headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/core/include/conv"
     "${PROJECT_SOURCE_DIR}/core/include/conv/*.h")

function(conv_check_headers language standard suffix)
  set(target conv_headers_${suffix})
  add_library(${target} OBJECT)
  conv_target_defaults(${target})
  set_target_properties(${target} PROPERTIES ${language}_STANDARD ${standard}
    ${language}_EXTENSIONS OFF EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(${target} PRIVATE -pedantic-errors)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/core/include")

  foreach(header IN LISTS headers)
    set(source "#include <conv/${header}>\nextern int not_empty;\n")
    file(STRINGS "${PROJECT_SOURCE_DIR}/core/include/conv/${header}" macros
         REGEX "^#define CONV_[A-Z_]+_INIT")
    string(REGEX MATCHALL "#define CONV_[A-Z_]+_INIT" macros "${macros}")
    list(TRANSFORM macros REPLACE "#define (.*)_INIT" "\\1")
    foreach(name IN LISTS macros)
      string(TOLOWER ${name} type)
      string(APPEND source "${type} default_${type} = ${name}_INIT;\n")
    endforeach()
    file(CONFIGURE OUTPUT headers/${header}.${suffix} CONTENT "${source}" @ONLY)
    target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/headers/${header}.${suffix}")
  endforeach()
endfunction()

conv_check_headers(C 99 c)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  conv_check_headers(CXX 11 cpp)
endif()
