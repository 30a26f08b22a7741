/* The addresses come from targets.py. QEMU loads each section where it belongs, so reset copies nothing. */
ENTRY(reset)
SECTIONS {
    . = code_origin;
    .text : { KEEP(*(.entry)) *(.text .text.*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    . = constants_origin;
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    . = ram_origin;
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : ALIGN(4) {
        bss_start = .;
        *(.bss .bss.* .sbss .sbss.* COMMON)
        . = ALIGN(4);
        bss_end = .;
    }
    end = .;
    ASSERT(end + 0x10000 <= stack_top, "the program needs more RAM than the emulated board has")
}
