"""`scripts/gpu-check`. It needs only Python's standard library, since it has to work on a bare machine."""
