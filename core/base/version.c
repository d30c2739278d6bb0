#include <conv/version.h>

#define FORMAT(major, minor, patch) #major "." #minor "." #patch
#define FORMAT_VALUES(major, minor, patch) FORMAT(major, minor, patch)

const char *conv_version(void)
{
    return FORMAT_VALUES(CONV_VERSION_MAJOR, CONV_VERSION_MINOR, CONV_VERSION_PATCH);
}
