"""The stepper's job for ARM (A32, Thumb-2) and AArch64 programs, under an unmodified qemu-user."""
