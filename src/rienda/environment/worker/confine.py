"""What the worker gives up before it serves: capabilities, files (Landlock) and system calls (seccomp).

All of it is inherited by every command, and none of it can be taken back.
"""

from __future__ import annotations

import ctypes
import errno
import os
import stat
import struct

from .ports import listening

_libc = ctypes.CDLL(None, use_errno=True)

_SET_DUMPABLE, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 4, 36, 38
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_CAP_DAC_OVERRIDE = 1 << 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_FILE = 1, 2, 4, 8, 32
_MAKE_CHAR, _MAKE_REG, _MAKE_BLOCK = 1 << 6, 1 << 8, 1 << 11
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_RIGHTS_BY_ABI = {1: _REFER - 1, 2: _REFER, 3: _TRUNCATE, 5: _IOCTL_DEV, 9: _RESOLVE_UNIX}
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_RIGHTS = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "write": ~(_MAKE_CHAR | _MAKE_BLOCK | _RESOLVE_UNIX),
    "connect": _RESOLVE_UNIX,
    "shared": _READ_FILE | _WRITE_FILE | _MAKE_REG | _REMOVE_FILE | _TRUNCATE,
}
_CHANGES = (_RIGHTS_BY_ABI[1] | _REFER | _TRUNCATE) & ~_RIGHTS["read"]
_SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS = 3
_ABI_TRUNCATE, _ABI_SCOPES, ABI_UNIX_SOCKETS = 3, 6, 9

_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK = 1, 2, 10, 16
_IO_URING_SETUP = 425  # a ring can open a socket without calling socket()
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_YAMA = "/proc/sys/kernel/yama/ptrace_scope"
_NEW_LISTENER, _WAIT_THROUGH_SIGNALS = 8, 32
# By machine: the audit architecture, socket(), connect(), seccomp(), and the calls that reach the kernel's key store.
_SYSTEM_CALLS = {
    "x86_64": (0xC000003E, 41, 42, 317, (248, 249, 250)),
    "aarch64": (0xC00000B7, 198, 203, 277, (217, 218, 219)),
}
_LOAD, _EQUAL, _AT_LEAST, _HAS_BIT, _GIVE = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _HOLD, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000


def _call(function: str, *arguments: int | bytes | None) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def landlock_abi() -> int:
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def adopt_orphans() -> None:
    """Daemons stay below this process, so that it can end them. Commands cannot read its memory or descriptors."""
    _call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)


def inside_namespaces(rules: list[tuple[str, str]], hold: bool) -> int | None:
    """Closes what mounts and namespaces leave open: the host's sockets in visible folders, vsock, and keys.

    With `hold`, returns the descriptor on which each connect() waits, if the kernel can hold them.
    """
    _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if landlock_abi() >= ABI_UNIX_SOCKETS:
        # The sandbox's own sockets need no rule. Any ruleset stops moves between folders, unless it allows them.
        _restrict_files(_RESOLVE_UNIX | _REFER, 0, [("/", _REFER), *((path, _RIGHTS[use]) for path, use in rules)])
    if os.uname().machine not in _SYSTEM_CALLS:
        return None
    held = "connect" if hold and _can_look_into_commands() else ""
    return _filter_calls((_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK), held)


def with_landlock(rules: list[tuple[str, str]]) -> int | None:
    """Allows only `rules`, each a path and a key of `_RIGHTS`, and no socket that could leave the sandbox.

    Returns the descriptor on which each request for an IPv4 socket waits, if the kernel can hold them.
    """
    if not (abi := landlock_abi()):
        raise OSError(errno.ENOSYS, "this kernel has no Landlock")
    if os.uname().machine not in _SYSTEM_CALLS:
        raise OSError(errno.ENOSYS, f"there is no seccomp filter for {os.uname().machine}")
    _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    handled = sum(rights for since, rights in _RIGHTS_BY_ABI.items() if abi >= since)
    scopes = _SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS if abi >= _ABI_SCOPES else 0
    _restrict_files(handled, scopes, [(path, _RIGHTS[access]) for path, access in rules])
    _drop_capabilities()
    return _filter_calls((_AF_UNIX,) if abi >= ABI_UNIX_SOCKETS else (), "socket")


def make_seal(writable: list[str]) -> int | None:
    """A ruleset for `seal` that lets only these paths be changed, if the kernel can enforce that.

    It is to be made before any command has run, since one could change where the paths lead.
    """
    return _ruleset(_CHANGES, 0, [(path, _CHANGES) for path in writable]) if landlock_abi() >= _ABI_TRUNCATE else None


def seal(ruleset: int) -> None:
    """Binds the calling thread alone, and whatever it starts."""
    _call("syscall", _RESTRICT_SELF, ruleset, 0)


def borrow_descriptor(process: int, fd: int) -> int:
    """A copy of another process's descriptor."""
    handle = _call("syscall", _PIDFD_OPEN, process, 0)
    try:
        return _call("syscall", _PIDFD_GETFD, handle, fd, 0)
    finally:
        os.close(handle)


def _can_look_into_commands() -> bool:
    try:
        os.close(borrow_descriptor(os.getpid(), 0))
        listening()
        with open(_YAMA) as scope:
            return int(scope.read()) < 2
    except OSError as error:
        return bool(error.filename == _YAMA)


def _drop_capabilities() -> None:
    """Root keeps only its way past file modes, which Landlock overrules: it often works on another user's files."""
    header, sets = ctypes.create_string_buffer(struct.pack("II", 0x20080522, 0)), ctypes.create_string_buffer(24)
    _call("capget", header.raw, sets)  # type: ignore[arg-type]
    kept = struct.unpack_from("II", sets.raw)[1] & _CAP_DAC_OVERRIDE
    _call("capset", header.raw, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def _restrict_files(handled: int, scopes: int, rules: list[tuple[str, int]]) -> None:
    seal(ruleset := _ruleset(handled, scopes, rules))
    os.close(ruleset)


def _ruleset(handled: int, scopes: int, rules: list[tuple[str, int]]) -> int:
    attributes = struct.pack("QQQ", handled, 0, scopes)
    ruleset = _call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in rules:
        try:
            fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        mode = os.fstat(fd).st_mode
        if not stat.S_ISLNK(mode) and (allowed := rights & handled & (-1 if stat.S_ISDIR(mode) else _FILE_RIGHTS)):
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, fd), 0)
        os.close(fd)
    return ruleset


def _filter_calls(socket_families: tuple[int, ...], held: str) -> int | None:
    """`held` names the call that is to wait for the worker. Only one filter of a process can do that."""
    for flags in (_NEW_LISTENER | _WAIT_THROUGH_SIGNALS, _NEW_LISTENER) if held else ():
        try:
            return _install(_program(socket_families, held), flags)
        except OSError:
            continue
    _install(_program(socket_families, ""), 0)
    return None


def _program(socket_families: tuple[int, ...], held: str) -> list[tuple[int, int, int, int]]:
    architecture, socket_call, connect_call, seccomp_call, key_calls = _SYSTEM_CALLS[os.uname().machine]

    def when(test: int, value: int, outcome: int) -> list[tuple[int, int, int, int]]:
        return [(test, 0, 1, value), (_GIVE, 0, 0, outcome)]

    # Another architecture, or x32, numbers its calls differently.
    program = [(_LOAD, 0, 0, 4), (_EQUAL, 1, 0, architecture), (_GIVE, 0, 0, _FAIL | errno.ENOSYS), (_LOAD, 0, 0, 0)]
    program += when(_AT_LEAST, 0x40000000, _FAIL | errno.ENOSYS)
    for number in (_IO_URING_SETUP, *key_calls):
        program += when(_EQUAL, number, _FAIL | errno.ENOSYS)
    if held == "connect":
        program += when(_EQUAL, connect_call, _HOLD)
    if held == "socket":  # a command that outlived the worker could otherwise answer its own calls
        program += [(_EQUAL, 0, 4, seccomp_call), (_LOAD, 0, 0, 24)]
        program += [*when(_HAS_BIT, _NEW_LISTENER, _FAIL | errno.EBUSY), (_GIVE, 0, 0, _ALLOW)]
    program += [(_EQUAL, 1, 0, socket_call), (_GIVE, 0, 0, _ALLOW), (_LOAD, 0, 0, 16)]
    for family in socket_families:
        program += when(_EQUAL, family, _ALLOW)
    if held == "socket":  # not IPv6 too: libraries probe for that as they load, and nobody should be asked about it
        program += when(_EQUAL, _AF_INET, _HOLD)
    return [*program, (_GIVE, 0, 0, _FAIL | errno.ENETUNREACH)]


def _install(program: list[tuple[int, int, int, int]], flags: int) -> int:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    return _call("syscall", _SYSTEM_CALLS[os.uname().machine][3], 1, flags, described)
