"""The only code that calls libclang. It runs as a process of its own, which `clang.py` starts.

A compiler can run out of stack, memory or time on odd input, and that must not end the caller.
The process reads one request as JSON, and answers with flat tables whose rows name each other by
index. It imports only the standard library, so that it starts quickly.
"""
