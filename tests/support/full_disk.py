"""A nearly full file system that only the current process sees."""

import ctypes
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

MOUNT_DENIED_EXIT_STATUS = 77  # the process exits with this if it cannot mount a tmpfs
_CLONE_NEWUSER, _CLONE_NEWNS, _MS_REMOUNT = 0x10000000, 0x20000, 32


@contextmanager
def mount_small_disk(directory, free_bytes):
    """Mount a copy of `directory` with at most `free_bytes` free; copy it back on exit."""
    libc, user_id, group_id = ctypes.CDLL(None), os.getuid(), os.getgid()
    original_directory = f"/proc/self/fd/{os.open(directory, os.O_RDONLY)}"
    try:
        if libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS):
            raise OSError
        id_maps = {"setgroups": "deny", "uid_map": f"0 {user_id} 1", "gid_map": f"0 {group_id} 1"}
        for name, content in id_maps.items():
            Path("/proc/self", name).write_text(content)
        if libc.mount(b"none", os.fsencode(directory), b"tmpfs", 0, None):
            raise OSError
    except OSError, AttributeError:
        os._exit(MOUNT_DENIED_EXIT_STATUS)
    shutil.copytree(original_directory, directory, dirs_exist_ok=True)
    statistics = os.statvfs(directory)
    block_count = statistics.f_blocks - statistics.f_bfree + free_bytes // statistics.f_frsize
    assert not libc.mount(
        None, os.fsencode(directory), None, _MS_REMOUNT, b"nr_blocks=%d" % block_count
    )
    try:
        yield
    finally:
        for entry in Path(original_directory).iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        shutil.copytree(directory, original_directory, dirs_exist_ok=True)
