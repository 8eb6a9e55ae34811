/* Starts the Cortex-M4 of QEMU's machine mps2-an386, and prints on its first UART. A fault resets it. */
#include <stdint.h>
#include <string.h>

#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_DIVIDER REGISTER(0x40004010)
#define RESET_CONTROL REGISTER(0xE000ED0C)

extern char data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[]; /* from mps2.ld */
int main(void);

static void send(const char *text) {
  for (; *text; ++text) {
    while (UART_STATE & 1) continue;
    UART_DATA = (uint8_t)*text;
  }
}

int board_puts(const char *line) {
  send(line);
  send("\r\n");
  return 0;
}

/* Ends QEMU, by semihosting. */
static void power_off(void) {
  register uint32_t call __asm__("r0") = 0x18, reason __asm__("r1") = 0x20026;
  __asm__ volatile("bkpt 0xAB" : : "r"(call), "r"(reason));
}

static void start(void) {
  memcpy(data_start, data_image, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  UART_DIVIDER = 16;
  UART_CONTROL = 1;
  board_puts("mps2-an386 is up");
  main();
  power_off();
}

static void fault(void) {
  board_puts("hard fault");
  RESET_CONTROL = 0x05FA0004;
  for (;;) continue;
}

__attribute__((section(".vectors"), used)) static const struct {
  char *stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {start, fault, fault}};
