"""The WHEEL file, and which machine a wheel's name promises."""

from __future__ import annotations

import re

from xpusdk.assembler.wheel import Wheel, WheelName
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.plan import Plan

_LINUX = re.compile(r"(?:linux|manylinux(?:1|2010|2014|_\d+_\d+))_(.+)")


def require_platform(wheel: Wheel, plan: Plan) -> None:
    for platform in wheel.name.platform.split("."):
        linux = _LINUX.fullmatch(platform)
        if not linux and platform != "any":
            raise XpusdkError(
                "this is not a wheel for Linux with glibc", where=wheel.path, found=platform
            )
        if linux and linux[1] != plan.arch:
            raise XpusdkError(
                f"the wheel is for {linux[1]}, and the SDK of {plan.selection.distro} "
                f"for {plan.arch}",
                where=wheel.path,
                hint=f"choose a distro for {linux[1]} with --distro",
            )


def declared_tags(wheel: Wheel) -> set[str]:
    lines = (line.decode("utf-8", "replace").partition(":") for line in _lines(wheel))
    return {value.strip() for key, _, value in lines if key.lower() == "tag"}


def retagged(wheel: Wheel, name: WheelName) -> bytes:
    replaced = (b"tag:", b"root-is-purelib:")
    lines = [line for line in _lines(wheel) if line and not line.lower().startswith(replaced)]
    lines += [b"Root-Is-Purelib: false", *(f"Tag: {tag}".encode() for tag in name.tags)]
    return b"\n".join(lines) + b"\n"


def _lines(wheel: Wheel) -> list[bytes]:
    return (wheel.read(f"{wheel.dist_info}/WHEEL") or b"").splitlines()
