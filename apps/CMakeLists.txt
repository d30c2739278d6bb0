# A cross build must not pick up the host's libraries, whatever its toolchain file leaves unsaid.
if(CMAKE_CROSSCOMPILING)
  foreach(kind INCLUDE LIBRARY PACKAGE)
    if(NOT DEFINED CMAKE_FIND_ROOT_PATH_MODE_${kind})
      set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
    endif()
  endforeach()
  if(NOT CMAKE_FIND_ROOT_PATH AND NOT CMAKE_SYSROOT)
    set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
    set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
  endif()
endif()

# Whatever links conv_optional sees CONV_HAS_PNG and the like, as 0 or 1.
add_library(conv_optional INTERFACE)
foreach(conv_library png jpeg exif tiff bmp webp fits json)
  string(TOUPPER ${conv_library} part)
  add_library(conv_with_${conv_library} INTERFACE)
  conv_tristate(CONV_WITH_${part} AUTO "${part} in the conv command")
  conv_resolve_option(${conv_library} CONV_WITH_${part}
                      "${CMAKE_CURRENT_SOURCE_DIR}/find_library.cmake")
  target_compile_definitions(conv_optional INTERFACE CONV_HAS_${part}=$<BOOL:${CONV_HAS_${part}}>)
endforeach()
target_compile_definitions(conv_optional INTERFACE CONV_HAS_ONNX=$<BOOL:${CONV_HAS_ONNX}>)

add_subdirectory(files)
add_subdirectory(command)
add_subdirectory(examples)
