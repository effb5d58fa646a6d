"""The kinds `passes` and `regalloc`: alternatives to LLVM's default passes, attributes and options."""
