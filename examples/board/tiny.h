/* A small int8 kernel library, which stands for yours. It knows nothing of opzip. */
#ifndef TINY_H_
#define TINY_H_

#include <stdint.h>

/* Shapes are [batch, height, width, channels], and the weights' [filters, height, width, channels of a group].
 * `window` is the stride, the dilation and the padding, each as height and width.
 * `levels` is the input's offset, the output's offset, and the least and greatest result. `bias` may be NULL. */
void tiny_conv(const int *x_shape, const int8_t *x, const int *w_shape, const int8_t *w, const int32_t *bias,
               const int *y_shape, int8_t *y, const int32_t window[6], const int32_t levels[4],
               const int32_t *multiplier, const int32_t *shift);

#endif
