/* Wires tiny_conv to the cases of `opzip export --format kernels`, and prints the log. */
#include "board.h"
#include "opzip_kernels.h"
#include "opzip_log.h"
#include "tiny.h"

static opzip_status kernel(const opzip_layer *layer, const opzip_operand *in, const opzip_operand *out,
                           opzip_memory *memory) {
  const opzip_params *p = &layer->params;
  const int32_t window[] = {p->stride_height, p->stride_width, p->dilation_height, p->dilation_width,
                            p->pad_top,       p->pad_left};
  const int32_t levels[] = {p->input_offset, p->output_offset, p->activation_min, p->activation_max};
  (void)memory;
  if (!opzip_is(layer, "CONV_2D", OPZIP_INT8)) return OPZIP_UNSUPPORTED;
  tiny_conv(in[0].shape, in[0].data, in[1].shape, in[1].data, in[2].data, out->shape, out->data, window, levels,
            p->multiplier, p->shift);
  return OPZIP_OK;
}

static opzip_result check(size_t index) {
  static uint8_t ram[OPZIP_MEMORY_BYTES];
  opzip_memory memory = OPZIP_MEMORY(ram);
  board_bookmark = index + 1; /* after a fault, go on with the next case */
  return opzip_check_kernel(index, kernel, &memory);
}

int main(void) { return opzip_log_cases(board_bookmark, check, board_puts) != 0; }
