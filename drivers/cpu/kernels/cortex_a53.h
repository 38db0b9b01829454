// Inner loops for the Cortex-A53, which issues in order and loads 64 bits a cycle. A vector load cannot issue beside
// vector arithmetic, but a load of a general register can, and so can the move that completes the vector before it
// beside the load of the next one's low half. Loaded that way, a step ahead, each vector costs one cycle.
#pragma once

#include "drivers/cpu/kernels/words.h"

HWY_BEFORE_NAMESPACE();
namespace avocet::cpu::AVOCET_SET::a53 {

inline constexpr int64_t kFloatRows = 8;
inline constexpr int64_t kFloatVectors = 2;

// Two steps of depth, in the order of their first use: weights of the first step, four pairs of rows, weights of the
// second step.
struct FloatOperands {
  float32x4_t vectors[8];
};

// 32 multiply-adds of vectors in 40 issue slots. The upper half of the last vector in `now` is still in `upper`.
template <bool kLoadNext>
HWY_INLINE void multiply_two_steps(Floats (&sums)[kFloatRows][kFloatVectors], FloatOperands& now, FloatOperands& next,
                                   uint64_t& upper, const std::byte* const (&rows)[kFloatRows], int64_t next_k,
                                   const std::byte* next_panel) {
  next_k = opaque(next_k);
  if (!kLoadNext) asm volatile("ins %0.d[1], %1" : "+w"(now.vectors[7]) : "r"(upper));
  AVOCET_UNROLL
  for (int slot = 0; slot < 8; ++slot) {
    const int pair = slot % 4;
    const int step = slot / 4;
    if (kLoadNext) {
      const bool is_rows = slot >= 2 && slot < 6;
      const std::byte* low =
          is_rows ? rows[2 * (slot - 2)] + next_k : next_panel + kVectorBytes * (slot % 2 + step * 2);
      const std::byte* high = is_rows ? rows[2 * (slot - 2) + 1] + next_k : low + 8;
      asm volatile("ldr %d0, %3\n\tins %1.d[1], %2\n\tldr %2, %4"
                   : "=&w"(next.vectors[slot]), "+w"(slot == 0 ? now.vectors[7] : next.vectors[slot - 1]), "+r"(upper)
                   : "m"(*as<uint64_t>(low)), "m"(*as<uint64_t>(high)));
    }
    AVOCET_UNROLL
    for (int i = 0; i < 4; ++i) {
      asm volatile("fmla %0.4s, %1.4s, %2.s[%3]"
                   : "+w"(sums[2 * pair + i / 2][i % 2].raw)
                   : "w"(now.vectors[6 * step + i % 2]), "w"(now.vectors[2 + pair]), "i"(i / 2 * 2 + step));
    }
  }
}

// Adds the first part of the depth to the sums, and returns its length in bytes.
HWY_INLINE int64_t multiply_floats(Floats (&sums)[kFloatRows][kFloatVectors],
                                   const std::byte* const (&rows)[kFloatRows], const std::byte* panel,
                                   int64_t depth_bytes) {
  constexpr int64_t kPanelGrowth = kFloatVectors * kLanes;
  const int64_t end = depth_bytes / 16 * 16;
  if (end == 0) return 0;
  FloatOperands even;
  FloatOperands odd;
  AVOCET_UNROLL
  for (int i = 0; i < 4; ++i) {
    even.vectors[i / 2 * 6 + i % 2] = vld1q_f32(as<float>(panel + i * kVectorBytes));
    even.vectors[2 + i] = vcombine_f32(vld1_f32(as<float>(rows[2 * i])), vld1_f32(as<float>(rows[2 * i + 1])));
  }
  uint64_t upper = 0;
  std::memcpy(&upper, panel + 3 * kVectorBytes + 8, sizeof upper);
  for (int64_t k = 16; k < end; k += 16) {
    multiply_two_steps<true>(sums, even, odd, upper, rows, k - 8, panel + (k - 8) * kPanelGrowth);
    multiply_two_steps<true>(sums, odd, even, upper, rows, k, panel + k * kPanelGrowth);
  }
  multiply_two_steps<true>(sums, even, odd, upper, rows, end - 8, panel + (end - 8) * kPanelGrowth);
  multiply_two_steps<false>(sums, odd, even, upper, rows, 0, panel);
  return end;
}

inline constexpr int64_t kIntegerRows = 4;
inline constexpr int64_t kIntegerGroup = 16;

// Four rows by four columns, 16 bytes deep: 256 multiply-adds in 56 issue slots. Two products fit 16 bits since no
// weight is -128. v0 to v3 hold the rows, v4 to v11 two steps of the panel, v12 to v15 products, and v16 to v31 partial
// sums. It loads one step past the end of the rows and of the panel.
HWY_INLINE void multiply_integer_tile(const std::byte* const (&rows)[kIntegerRows], const std::byte* panel,
                                      int64_t depth, int32x4_t (&sums)[kIntegerRows]) {
  int64_t k = 0;
  register int32x4_t sum0 asm("v16");
  register int32x4_t sum1 asm("v20");
  register int32x4_t sum2 asm("v24");
  register int32x4_t sum3 asm("v28");
  asm(R"(
    .macro a53_row add, low, high, row, last_row, next, b0, b1, b2, b3, s0, s1, s2, s3
      ldr d\next, [%[panel], #16 * \row]
      ins v\last_row\().d[1], x9
      smull v12.8h, v\row\().8b, v\b0\().8b
      ldr x9, [%[panel], #16 * \row + 8]
      smull v13.8h, v\row\().8b, v\b1\().8b
      smull v14.8h, v\row\().8b, v\b2\().8b
      smull v15.8h, v\row\().8b, v\b3\().8b
      smlal2 v12.8h, v\row\().16b, v\b0\().16b
      smlal2 v13.8h, v\row\().16b, v\b1\().16b
      smlal2 v14.8h, v\row\().16b, v\b2\().16b
      smlal2 v15.8h, v\row\().16b, v\b3\().16b
      ldr d\row, [\low, %[k]]
      ins v\next\().d[1], x9
      \add v\s0\().4s, v12.8h
      ldr x9, [\high, %[k]]
      \add v\s1\().4s, v13.8h
      \add v\s2\().4s, v14.8h
      \add v\s3\().4s, v15.8h
    .endm
    .macro a53_step add, b0, b1, b2, b3, n0, n1, n2, n3
      add %[k], %[k], #16
      add %[panel], %[panel], #64
      cmp %[k], %[depth]
      a53_row \add, %[row0], %[high0], 0, 3, \n0, \b0, \b1, \b2, \b3, 16, 17, 18, 19
      a53_row \add, %[row1], %[high1], 1, 0, \n1, \b0, \b1, \b2, \b3, 20, 21, 22, 23
      a53_row \add, %[row2], %[high2], 2, 1, \n2, \b0, \b1, \b2, \b3, 24, 25, 26, 27
      a53_row \add, %[row3], %[high3], 3, 2, \n3, \b0, \b1, \b2, \b3, 28, 29, 30, 31
    .endm
      ld1 {v4.16b - v7.16b}, [%[panel]]
      ldr q0, [%[row0]]
      ldr q1, [%[row1]]
      ldr q2, [%[row2]]
      ldr d3, [%[row3]]
      ldr x9, [%[row3], #8]
      a53_step saddlp, 4, 5, 6, 7, 8, 9, 10, 11
      b.eq 2f
    1:
      a53_step sadalp, 8, 9, 10, 11, 4, 5, 6, 7
      b.eq 2f
      a53_step sadalp, 4, 5, 6, 7, 8, 9, 10, 11
      b.ne 1b
    2:
      addp v16.4s, v16.4s, v17.4s
      addp v18.4s, v18.4s, v19.4s
      addp v20.4s, v20.4s, v21.4s
      addp v22.4s, v22.4s, v23.4s
      addp v24.4s, v24.4s, v25.4s
      addp v26.4s, v26.4s, v27.4s
      addp v28.4s, v28.4s, v29.4s
      addp v30.4s, v30.4s, v31.4s
      addp v16.4s, v16.4s, v18.4s
      addp v20.4s, v20.4s, v22.4s
      addp v24.4s, v24.4s, v26.4s
      addp v28.4s, v28.4s, v30.4s
    .purgem a53_step
    .purgem a53_row
  )"
      : "=w"(sum0), "=w"(sum1), "=w"(sum2), "=w"(sum3), [panel] "+&r"(panel), [k] "+&r"(k)
      : [depth] "r"(depth), [row0] "r"(rows[0]), [row1] "r"(rows[1]), [row2] "r"(rows[2]), [row3] "r"(rows[3]),
        [high0] "r"(rows[0] + 8), [high1] "r"(rows[1] + 8), [high2] "r"(rows[2] + 8), [high3] "r"(rows[3] + 8)
      : "cc", "memory", "x9", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13",
        "v14", "v15", "v17", "v18", "v19", "v21", "v22", "v23", "v25", "v26", "v27", "v29", "v30", "v31");
  sums[0] = sum0;
  sums[1] = sum1;
  sums[2] = sum2;
  sums[3] = sum3;
}

// A tile that lacks rows computes its last one several times.
inline void multiply_integers(const PanelProduct& given) {
  const PanelProduct p = given;
  for (int64_t first = 0; first < p.rows; first += kIntegerRows) {
    const auto row = [&](int64_t r) AVOCET_INLINE { return std::min(first + r, p.rows - 1); };
    const std::byte* rows[kIntegerRows];
    int32x4_t sums[kIntegerRows] = {};
    AVOCET_UNROLL
    for (int64_t r = 0; r < kIntegerRows; ++r) rows[r] = p.left + row(r) * p.left_stride;
    if (p.depth_bytes > 0) multiply_integer_tile(rows, p.panel, p.depth_bytes, sums);
    AVOCET_UNROLL
    for (int64_t r = 0; r < kIntegerRows; ++r) {
      sums[r] = vaddq_s32(sums[r], vld1q_s32(as<int32_t>(p.start + row(r) * p.start_stride)));
    }
    AVOCET_UNROLL
    for (int64_t r = 0; r < kIntegerRows; ++r) vst1q_s32(as<int32_t>(p.out + row(r) * p.out_stride), sums[r]);
  }
}

}  // namespace avocet::cpu::AVOCET_SET::a53
HWY_AFTER_NAMESPACE();
