#include "tiny.h"

/* sum * multiplier * 2^(shift - 31), rounded after the product and again after the shift, as TFLite Micro has it. */
static int32_t rescale(int32_t sum, int32_t multiplier, int32_t shift) {
  const int left = shift > 0 ? shift : 0, right = shift > 0 ? 0 : -shift;
  const int64_t product = ((int64_t)sum * (1 << left) * multiplier + (1 << 30)) >> 31;
  const int64_t half = right ? ((int64_t)1 << (right - 1)) - (product < 0) : 0;
  return (int32_t)((product + half) >> right);
}

void tiny_conv(const int *x_shape, const int8_t *x, const int *w_shape, const int8_t *w, const int32_t *bias,
               const int *y_shape, int8_t *y, const int32_t window[6], const int32_t levels[4],
               const int32_t *multiplier, const int32_t *shift) {
  const int depth = w_shape[3], filters = y_shape[3], filters_per_group = filters / (x_shape[3] / depth);
  for (int pixel = 0; pixel < y_shape[0] * y_shape[1] * y_shape[2]; ++pixel) {
    const int image = pixel / (y_shape[1] * y_shape[2]);
    const int top = pixel / y_shape[2] % y_shape[1] * window[0] - window[4];
    const int left = pixel % y_shape[2] * window[1] - window[5];
    for (int filter = 0; filter < filters; ++filter) {
      int32_t sum = bias ? bias[filter] : 0;
      for (int tap = 0; tap < w_shape[1] * w_shape[2]; ++tap) {
        const int row = top + tap / w_shape[2] * window[2], column = left + tap % w_shape[2] * window[3];
        if (row < 0 || row >= x_shape[1] || column < 0 || column >= x_shape[2]) continue;
        const int8_t *in = x + ((image * x_shape[1] + row) * x_shape[2] + column) * x_shape[3];
        const int8_t *weights = w + (filter * w_shape[1] * w_shape[2] + tap) * depth;
        for (int i = 0; i < depth; ++i) sum += (in[filter / filters_per_group * depth + i] + levels[0]) * weights[i];
      }
      sum = rescale(sum, multiplier[filter], shift[filter]) + levels[1];
      *y++ = (int8_t)(sum < levels[2] ? levels[2] : sum > levels[3] ? levels[3] : sum);
    }
  }
}
