// For plain loops that the compiler vectorizes, and whose results are the same on every instruction set.
#pragma once

// Goes before a function, to compile it for AVX2 and AVX-512 too. The loader chooses, before a sanitizer has
// started.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)
#define FOOTHILL_CLONES __attribute__((target_clones("default", "arch=x86-64-v3", "arch=x86-64-v4"), flatten))
#else
#define FOOTHILL_CLONES
#endif
