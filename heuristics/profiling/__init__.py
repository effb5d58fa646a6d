"""Collecting an instrumentation profile: on the host, in the emulator, or from the memory of a device."""
