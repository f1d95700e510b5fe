// The monitor's copy of the kernel's symbols. The kernel takes 50 ms to print them, so a copy is
// kept for as long as the same modules and BPF programs are loaded.
#pragma once

// Returns a descriptor or a negative errno. Any thread may call it.
int open_kernel_symbols(void);
