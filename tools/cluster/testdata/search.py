"""Looks for texts in every process that is visible, and in the names and contents of the files on every volume.

Each argument is NAME=HEX. The output has only the names, because the worker would mask the secrets themselves.
The image's own files are left out: they are read-only, and were built before there was any secret.
"""

import glob
import os
import stat
import sys

texts = {name: bytes.fromhex(text) for name, text in (argument.split("=") for argument in sys.argv[1:])}


def volumes():
    with open("/proc/self/mounts") as mounts:
        points = {line.split()[1] for line in mounts}
    return [point for point in points if point != "/" and not point.startswith(("/proc", "/sys"))]


def paths():
    for part in "environ", "cmdline", "fd/*":
        yield from glob.glob("/proc/[0-9]*/" + part)
    for volume in volumes():
        yield volume
        for folder, folders, files in os.walk(volume):
            yield from (os.path.join(folder, name) for name in folders + files)


def content(path):
    try:
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(path, "rb") as file:
                return file.read(64 << 20)
    except OSError:
        pass
    return b""


everything = sorted(set(paths()))
for path in everything:
    seen = os.fsencode(path) + content(path)
    for name, text in texts.items():
        if text in seen:
            print("found", name, "in", path)
print("searched", len(everything), "paths")
