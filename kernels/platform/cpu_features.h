/* The instructions that only some CPUs of an instruction set have. */
#ifndef LITE_PLATFORM_CPU_FEATURES_H
#define LITE_PLATFORM_CPU_FEATURES_H

#include <stdbool.h>

#if defined(__x86_64__)
bool lite_has_avx512_vnni(void);
#if __has_include(<avxvnniintrin.h>)
#define COMPILES_AVX_VNNI
#endif
#endif

typedef enum { ARM_FP16, ARM_DOT_PRODUCT, ARM_I8MM, ARM_BF16, ARM_CRC32 } arm_feature;

/* False on other architectures, and on systems that cannot be asked. */
bool lite_has_arm_feature(arm_feature feature);

/* The attribute of a function that uses one. Its instructions are written as assembly: clang before 16 hides
 * the intrinsics from a file that was not compiled for them. */
#if defined(__clang__)
#if __clang_major__ < 16
#define WITH_FP16 __attribute__((target("fullfp16")))
#else
#define WITH_FP16 __attribute__((target("fp16")))
#endif
#define WITH_DOT_PRODUCT __attribute__((target("dotprod")))
#define WITH_I8MM __attribute__((target("i8mm")))
#define WITH_BF16 __attribute__((target("bf16")))
#elif defined(__ARM_FEATURE_DOTPROD) || defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
#define WITH_FP16 __attribute__((target("+fp16")))
#define WITH_DOT_PRODUCT __attribute__((target("+dotprod")))
#define WITH_I8MM __attribute__((target("+i8mm")))
#define WITH_BF16 __attribute__((target("+bf16")))
#else
/* GNU's assembler wants ARMv8.2 too. Naming it drops what -mcpu gave, and gcc inlines only into a superset.
 */
#define WITH_FP16 __attribute__((target("arch=armv8.2-a+crypto+fp16")))
#define WITH_DOT_PRODUCT __attribute__((target("arch=armv8.2-a+crypto+dotprod")))
#define WITH_I8MM __attribute__((target("arch=armv8.2-a+crypto+i8mm")))
#define WITH_BF16 __attribute__((target("arch=armv8.2-a+crypto+bf16")))
#endif

#endif
