"""The objective of estimated Cortex-M cycles, which an emulator counts for every function in one run."""
