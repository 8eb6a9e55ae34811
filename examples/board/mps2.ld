MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 4M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text* .rodata*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
  .bss : { bss_start = .; *(.bss* COMMON) bss_end = .; } > RAM
}

data_image = LOADADDR(.data);
/* Above the stack and in no section, so that nothing clears it. QEMU's RAM starts as zeros. */
board_bookmark = ORIGIN(RAM) + LENGTH(RAM) - 8;
stack_top = board_bookmark;
