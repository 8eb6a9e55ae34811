# make -f examples/board/Makefile CASES=EXPORT_DIR writes board.elf and board.log to the current folder.
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
KERNELS ?= $(HERE)tiny.c
TIMEOUT ?= 60
FLAGS := -mcpu=cortex-m4 -mthumb -std=c99 -O2 -Wall -Wextra -Werror -pedantic -nostartfiles --specs=nano.specs

.PHONY: board.log board.elf
board.log: board.elf
	-timeout $(TIMEOUT) qemu-system-arm -M mps2-an386 -nic none -display none -semihosting -serial file:$@ -kernel $<

board.elf:
	arm-none-eabi-gcc $(FLAGS) -I$(HERE) -I$(CASES) -T$(HERE)mps2.ld -o $@ \
	    $(HERE)main.c $(HERE)mps2.c $(KERNELS) $(CASES)/*.c -lm
