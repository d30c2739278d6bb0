#include <conv/version.h>

#define SPELL(major, minor, patch) #major "." #minor "." #patch
#define SPELL_VALUES(major, minor, patch) SPELL(major, minor, patch)

const char *conv_version(void)
{
    return SPELL_VALUES(CONV_VERSION_MAJOR, CONV_VERSION_MINOR, CONV_VERSION_PATCH);
}
