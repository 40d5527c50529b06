/* Asks the CPU, or on Arm the operating system, which instructions may be used. */
#define _DARWIN_C_SOURCE
#include "platform/cpu_features.h"

#include "include/internal.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

/* Linux reports what all the cores share. The bits are its ABI's, and older headers lack their names. */
bool lite_has_arm_feature(arm_feature feature) {
    static const struct {
        unsigned long word;
        int bit;
    } places[] = {
        [ARM_FP16] = {AT_HWCAP, 10},  [ARM_DOT_PRODUCT] = {AT_HWCAP, 20}, [ARM_I8MM] = {AT_HWCAP2, 13},
        [ARM_BF16] = {AT_HWCAP2, 14}, [ARM_CRC32] = {AT_HWCAP, 7},
    };
    return getauxval(places[feature].word) >> places[feature].bit & 1;
}

#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>

bool lite_has_arm_feature(arm_feature feature) {
    static const char *const names[] = {
        [ARM_FP16] = "hw.optional.arm.FEAT_FP16", [ARM_DOT_PRODUCT] = "hw.optional.arm.FEAT_DotProd",
        [ARM_I8MM] = "hw.optional.arm.FEAT_I8MM", [ARM_BF16] = "hw.optional.arm.FEAT_BF16",
        [ARM_CRC32] = "hw.optional.armv8_crc32",
    };
    int answer = 0;
    size_t size = sizeof answer;
    return sysctlbyname(names[feature], &answer, &size, NULL, 0) == 0 && answer;
}

#else

bool lite_has_arm_feature(arm_feature feature) {
    (void)feature;
    return false;
}

#endif

int lite_has_fp16(lite_isa isa) { return isa == LITE_ISA_NEON && lite_has_arm_feature(ARM_FP16); }

#if defined(__x86_64__) && defined(LITE_EMULATE_AVX512)

static bool has_avx_vnni(void) { return true; }
bool lite_has_avx512_vnni(void) { return true; }

#elif defined(__x86_64__)
#include <cpuid.h>
#include <stdatomic.h>

static bool has_avx_vnni(void) {
#if defined(COMPILES_AVX_VNNI)
    /* Some compilers have the instructions but no name to ask for them by. CPUID is slow under a hypervisor,
     * so the answer is kept. */
    static atomic_int answer = -1;
    unsigned a, b, c, d;
    if (answer < 0) answer = __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 4 & 1;
    return answer;
#else
    return false;
#endif
}

bool lite_has_avx512_vnni(void) { return __builtin_cpu_supports("avx512vnni"); }

#endif

int lite_isa_available(lite_isa isa) {
#if defined(__x86_64__)
    /* These also ask whether the operating system saves the registers. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); /* all such CPUs have F16C */
    if (isa == LITE_ISA_AVX2) return avx2;
    if (isa == LITE_ISA_AVX_VNNI) return avx2 && has_avx_vnni();
#if defined(LITE_EMULATE_AVX512)
    if (isa == LITE_ISA_AVX512) return avx2;
#else
    if (isa == LITE_ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512vl");
#endif
#elif defined(__aarch64__)
    if (isa == LITE_ISA_NEON) return true;
#endif
#if defined(__wasm__) /* an engine refuses a whole module that has instructions it lacks */
    return isa == LITE_ISA_SIMD128;
#elif defined(LITE_NO_SCALAR)
    return false;
#else
    return isa == LITE_ISA_SCALAR;
#endif
}

int lite_has_bf16(lite_isa isa) {
    if (isa == LITE_ISA_NEON) return lite_has_arm_feature(ARM_BF16);
    bool has_it = isa == LITE_ISA_AVX512 && lite_isa_available(isa);
#if defined(__x86_64__) && !defined(LITE_EMULATE_AVX512)
    has_it = has_it && __builtin_cpu_supports("avx512bf16");
#endif
    return has_it;
}
