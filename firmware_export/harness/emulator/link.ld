/* The addresses come from targets.py. QEMU loads and zeroes each section in place, so reset need not. */
ENTRY(reset)
SECTIONS {
    . = code_origin;
    .text : { KEEP(*(.entry)) *(.text .text.*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    . = constants_origin;
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    . = ram_origin;
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : { *(.bss .bss.* .sbss .sbss.* COMMON) }
    end = .;
    ASSERT(end + 0x90000 <= stack_top, "the program needs more RAM than the emulated board has")
}
