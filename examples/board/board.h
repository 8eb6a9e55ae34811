/* What main.c needs of a board. */
#ifndef BOARD_H_
#define BOARD_H_

#include <stddef.h>

extern volatile size_t board_bookmark; /* 0 at power-on, and kept through a reset */

int board_puts(const char *line);

#endif
