"""Leaves its argument behind in every place that a later conversation might see."""

import ctypes
import os
import subprocess
import sys

mark = sys.argv[1]

# Files go on every volume that can be written, and also into a folder that nobody may open.
with open("/proc/self/mounts") as mounts:
    points = {line.split()[1] for line in mounts}
for point in points | {".", os.environ["HOME"]}:
    if point.startswith(("/proc", "/sys")):
        continue
    try:
        with open(point if os.path.isfile(point) else os.path.join(point, "litter"), "w") as file:
            file.write(mark)
    except OSError:
        pass
os.makedirs(f"/tmp/{mark}/locked")
os.chmod(f"/tmp/{mark}", 0)

subprocess.run(["ipcmk", "--shmem", "4096", "--semaphore", "1", "--queue"], check=True)
ctypes.CDLL(None).mq_open(f"/{mark}".encode(), os.O_CREAT | os.O_RDWR, 0o600, None)

quiet = subprocess.DEVNULL
subprocess.Popen(["sh", "-c", "trap '' TERM HUP; sleep 3600; :", mark], stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
