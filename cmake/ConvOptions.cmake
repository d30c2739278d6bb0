# Options that take AUTO, ON or OFF, and the summary of what became of them.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release, RelWithDebInfo or MinSizeRel" FORCE)
endif()

# Declares a cache variable that takes AUTO, ON or OFF.
function(conv_tristate option default help)
  set(${option} ${default} CACHE STRING "${help}: AUTO, ON or OFF")
  if(DEFINED CACHE{${option}})
    set_property(CACHE ${option} PROPERTY STRINGS AUTO ON OFF)
  endif()
endfunction()

# Sets `result` to AUTO, ON or OFF, whichever of CMake's synonyms the option holds.
function(conv_read_tristate option result)
  string(TOUPPER "${${option}}" value)
  if(value STREQUAL "AUTO")
    set(${result} AUTO PARENT_SCOPE)
  elseif(value MATCHES "^(ON|YES|Y|TRUE|1)$")
    set(${result} ON PARENT_SCOPE)
  elseif(value MATCHES "^(OFF|NO|N|FALSE|0)$")
    set(${result} OFF PARENT_SCOPE)
  else()
    message(FATAL_ERROR "${option} is '${${option}}'; it takes AUTO, ON or OFF")
  endif()
endfunction()

# Adds a line to the summary.
function(conv_summarize part text)
  string(LENGTH "${part}" length)
  math(EXPR length "11 - ${length}")
  string(REPEAT " " ${length} gap)
  set_property(GLOBAL APPEND_STRING PROPERTY conv_summary "\n     ${part}${gap} ${text}")
endfunction()

# Resolves an optional part, and sets CONV_HAS_<PART> and, if that is false, CONV_WHY_NO_<PART>.
# Unless the option is OFF, the script `probe` is included. It sets conv_missing to the reason if
# the part cannot be built, and may set conv_detail for the summary. This is a macro because a
# probe may enable a language.
macro(conv_resolve_option part option probe)
  string(TOUPPER ${part} conv_part)
  conv_read_tristate(${option} conv_wanted)
  set(conv_missing "")
  set(conv_detail "")
  if(conv_wanted STREQUAL "OFF")
    set(conv_missing "${option} is OFF")
  else()
    include("${probe}")
  endif()

  if(conv_missing STREQUAL "")
    set(CONV_HAS_${conv_part} TRUE)
    conv_summarize(${part} "on   ${conv_detail}")
  elseif(conv_wanted STREQUAL "ON")
    message(FATAL_ERROR "${option} is ON, but ${conv_missing}")
  else()
    set(CONV_HAS_${conv_part} FALSE)
    set(CONV_WHY_NO_${conv_part} "${conv_missing}")
    conv_summarize(${part} "off  ${conv_missing}")
  endif()
endmacro()

# Resolves a feature of the library. Other projects use the bare name ENABLE_<FEATURE> too, so it
# is read only when conv is the top-level project, and CONV_ENABLE_<FEATURE> wins over it.
macro(conv_feature feature help probe)
  string(TOUPPER ${feature} conv_part)
  if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED CONV_ENABLE_${conv_part})
    set(conv_option ENABLE_${conv_part})
  else()
    set(conv_option CONV_ENABLE_${conv_part})
  endif()
  conv_tristate(${conv_option} AUTO "${help}")
  conv_resolve_option(${feature} ${conv_option} "${probe}")
endmacro()

# Resolves CONV_BUILD_<PART> by `folder`/probe.cmake, and adds the folder if the part is on.
macro(conv_part part folder help)
  string(TOUPPER ${part} conv_part)
  if(PROJECT_IS_TOP_LEVEL)
    conv_tristate(CONV_BUILD_${conv_part} AUTO "${help}")
  else()
    conv_tristate(CONV_BUILD_${conv_part} OFF "${help}")
  endif()
  conv_resolve_option(${part} CONV_BUILD_${conv_part} "${PROJECT_SOURCE_DIR}/${folder}/probe.cmake")
  if(CONV_HAS_${conv_part})
    add_subdirectory(${folder})
  endif()
endmacro()

function(conv_print_summary)
  get_property(summary GLOBAL PROPERTY conv_summary)
  message(STATUS "conv ${PROJECT_VERSION} for ${CMAKE_SYSTEM_PROCESSOR}:${summary}")
endfunction()
