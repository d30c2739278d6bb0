/* Defines UNDER_THREAD_SANITIZER as 1 or 0. */
#ifndef CONV_TESTS_SANITIZER_H
#define CONV_TESTS_SANITIZER_H

#if defined(__SANITIZE_THREAD__)
#define UNDER_THREAD_SANITIZER 1
#elif defined(__has_feature)
#define UNDER_THREAD_SANITIZER __has_feature(thread_sanitizer)
#else
#define UNDER_THREAD_SANITIZER 0
#endif

#endif
