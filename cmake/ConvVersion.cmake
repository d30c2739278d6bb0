# Sets conv_header_version from the public header, which is where the version is kept.
file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/../core/include/conv/version.h" conv_header_version
     REGEX "^#define CONV_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM conv_header_version REPLACE "^.* " "")
list(JOIN conv_header_version "." conv_header_version)
