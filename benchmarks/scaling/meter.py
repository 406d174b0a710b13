"""Runs a command, and writes what it cost to a file. Usage: python -S meter.py FILE COMMAND...

It is a small process of its own for two reasons: a child starts with its parent's peak memory as its own, and a
sandbox may outlive rienda by a moment, when only the process that adopts it learns its CPU time.
"""

import ctypes
import os
import resource
import signal
import sys
import time

PR_SET_CHILD_SUBREAPER = 36

report, *command = sys.argv[1:]
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
start, child = time.perf_counter(), os.posix_spawn(command[0], command, os.environ)
signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
status, wall = os.waitpid(child, 0)[1], time.perf_counter() - start
try:
    while True:
        os.wait()
except ChildProcessError:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
with open(report, "w") as file:
    print(wall, used.ru_utime + used.ru_stime, used.ru_maxrss / (1e3 if sys.platform == "linux" else 1e6), file=file)
sys.exit(os.waitstatus_to_exitcode(status))
