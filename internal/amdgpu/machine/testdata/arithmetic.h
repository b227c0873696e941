// Arithmetic with no undefined behaviour, which means the same on the GPU and on the host.
typedef signed char i8; typedef short i16; typedef int i32; typedef long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long u64;
typedef _Float16 f16; typedef __bf16 bf16; typedef float f32; typedef double f64;

#ifdef __HIP__
#define FUNCTION static inline __attribute__((device, always_inline))
#define KERNEL extern "C" __attribute__((global)) void
// A uniform kernel gives each item a workgroup, so that the compiler uses the scalar unit.
#define EACH(i, uniform) long i = uniform ? __builtin_amdgcn_workgroup_id_x() \
    : __builtin_amdgcn_workgroup_id_x() * 128 + __builtin_amdgcn_workitem_id_x(); if (i < n)
#else
#define FUNCTION static inline
#define KERNEL extern "C" void
#define EACH(i, uniform) for (long i = 0; i < n; i++)
// Old runtime libraries lack this. It returns the bits as an f16, since handling a bf16 would call it again.
extern "C" f16 __truncsfbf2(float x) {
  u32 bits = __builtin_bit_cast(u32, x);
  return __builtin_bit_cast(f16, u16(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16));
}
#endif

#define GENERIC template <class T> FUNCTION T
template <class T> constexpr bool isFloat = __is_floating_point(T);
template <class T> constexpr int width = 8 * sizeof(T);
template <class T> constexpr T lowest = T(-1) < 0 ? T(1ul << (width<T> - 1)) : 0;
template <class T> constexpr T highest = ~lowest<T>;

template <class T, class From> FUNCTION T to(From x) {
  if constexpr (isFloat<From> && sizeof(From) == 2) return to<T>(f32(x));
  else if constexpr (isFloat<T> && sizeof(T) == 2) { f32 single = x; return single; }
  else if constexpr (isFloat<From> && !isFloat<T>) return x != x ? 0 : x <= From(lowest<T>) ? lowest<T> : x >= From(highest<T>) ? highest<T> : T(x);
  else return x;
}

GENERIC add(T a, T b) { return a + b; }
GENERIC sub(T a, T b) { return a - b; }
GENERIC mul(T a, T b) { return a * b; }
GENERIC neg(T a) { return -a; }
GENERIC least(T a, T b) { return a < b ? a : b; }
GENERIC most(T a, T b) { return a > b ? a : b; }
GENERIC pick(bool condition, T a, T b) { return condition ? a : b; }

GENERIC quotient(T a, T b) { return b == 0 ? 0 : T(-1) < 0 && b == T(-1) ? -a : a / b; }
GENERIC modulo(T a, T b) { return b == 0 || (T(-1) < 0 && b == T(-1)) ? 0 : a % b; }
GENERIC both(T a, T b) { return a & b; }
GENERIC either(T a, T b) { return a | b; }
GENERIC differ(T a, T b) { return a ^ b; }
GENERIC invert(T a) { return ~a; }
GENERIC size(T a) { return a < 0 ? -a : a; }
GENERIC left(T a, T b) { return u64(a) << (b & (width<T> - 1)); }
GENERIC right(T a, T b) { return a >> (b & (width<T> - 1)); }
GENERIC rotate(T a, T b) { return __builtin_rotateright32(a, b); }
GENERIC ones(T a) { return __builtin_popcountg((__make_unsigned(T))a); }
GENERIC leading(T a) { return __builtin_clzg((__make_unsigned(T))a, width<T>); }
GENERIC trailing(T a) { return __builtin_ctzg((__make_unsigned(T))a, width<T>); }
GENERIC reverse(T a) { return __builtin_bitreverse64(a) >> (64 - width<T>); }
GENERIC swapped(T a) { return __builtin_bswap64(a) >> (64 - width<T>); }
GENERIC saturatedSum(T a, T b) { return least<__int128>(most<__int128>(__int128(a) + b, lowest<T>), highest<T>); }
GENERIC saturatedDifference(T a, T b) { return __builtin_elementwise_sub_sat(a, b); }

// Halves are widened, since the host has no instructions for them.
#define FLOATING(name, builtin) GENERIC name(T a) { \
  if constexpr (sizeof(T) == 8) return __builtin_##builtin(a); else return __builtin_##builtin##f(a); }
FLOATING(magnitude, fabs) FLOATING(down, floor) FLOATING(up, ceil) FLOATING(nearest, rint) FLOATING(whole, trunc) FLOATING(root, sqrt)
GENERIC divide(T a, T b) {
  if constexpr (sizeof(T) != 2) return a / b;
  else return T(f32(f64(a) / f64(b)));
}
// Adding zero hides which of two zeros was chosen.
GENERIC lowerNumber(T a, T b) { return add<T>(__builtin_elementwise_min(a, b), 0); }
GENERIC higherNumber(T a, T b) { return add<T>(__builtin_elementwise_max(a, b), 0); }
GENERIC unit(T a) { return lowerNumber<T>(__builtin_elementwise_max(a, T(0)), 1); }
GENERIC fused(T a, T b, T c) {
#ifndef __HIP__
  if constexpr (__is_same(T, f16)) return f64(a) * f64(b) + f64(c);
#endif
  if constexpr (__is_same(T, bf16)) return __builtin_fmaf(a, b, c);
  else return __builtin_elementwise_fma(a, b, c);
}
