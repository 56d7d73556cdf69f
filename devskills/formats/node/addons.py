"""The target of a compiled `.node` file, named as in `process.platform` and `process.arch`."""

import re
from dataclasses import dataclass

_ELF_CPUS = {0x03: "ia32", 0x28: "arm", 0x3E: "x64", 0xB7: "arm64"}
_MACH_CPUS = {0x01000007: "x64", 0x0100000C: "arm64"}
_PE_CPUS = {0x014C: "ia32", 0x8664: "x64", 0xAA64: "arm64"}


@dataclass(frozen=True)
class Addon:
    """An empty field means unknown or unrestricted."""

    system: str = ""
    cpu: str = ""
    libc: str = ""
    abi: str = ""


def parse_addon(data: bytes, build_settings: bytes = b"") -> Addon:
    """`build_settings` is the content of the `config.gypi` that node-gyp generates."""

    def read_integer(start: int, size: int) -> int:
        return int.from_bytes(data[start : start + size], "little")

    match = re.search(rb"node_register_module_v(\d+)", data)
    if not match and b"node_module_register" in data:  # absent from ABI-stable Node-API addons
        match = re.search(rb'"node_module_version": "?(\d+)', build_settings)
    abi = match[1].decode() if match else ""
    if data.startswith(b"\x7fELF"):
        libc = "musl" if b"libc.musl-" in data else "glibc" if b"libc.so.6" in data else ""
        system = "linux" if read_integer(7, 1) in (0, 3) else ""  # the BSDs set another EI_OSABI
        return Addon(system, _ELF_CPUS.get(read_integer(18, 2), ""), libc, abi)
    if data.startswith((b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")):
        return Addon("darwin", _MACH_CPUS.get(read_integer(4, 4), ""), abi=abi)
    if data.startswith(b"MZ"):
        return Addon("win32", _PE_CPUS.get(read_integer(read_integer(0x3C, 4) + 4, 2), ""), abi=abi)
    return Addon(abi=abi)
