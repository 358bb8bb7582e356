"""The user's cache folder, which holds compiled programs and the choice of GPU kernel.

Compiled code is loaded from this folder, so it is used only if nobody else can write to it.
"""

import os
from pathlib import Path


def user_cache(*below: str) -> Path | None:
    """The cache folder, or the subfolder that `below` names, made if need be.

    Returns None if it cannot be made, or if others could write to it.
    """
    try:
        folders = [_location()]
        for name in below:
            folders.append(folders[-1] / name)
        for folder in folders:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not _is_private(folder):
                return None
    except (OSError, RuntimeError):  # RuntimeError means that the user has no home folder
        return None
    return folders[-1] if os.access(folders[-1], os.W_OK) else None


def _location() -> Path:
    if (named := Path(os.environ.get("XDG_CACHE_HOME", ""))).is_absolute():
        return named / "jaxbn"
    import platformdirs

    return platformdirs.user_cache_path("jaxbn", appauthor=False, opinion=False)


def _is_private(folder: Path) -> bool:
    """Whether only this user can write here. Anyone who can could run code as this user."""
    status = folder.stat()
    return not hasattr(os, "getuid") or (
        status.st_uid == os.getuid() and not status.st_mode & 0o022
    )
