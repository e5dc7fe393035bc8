"""The temporary folder in which the loaders of one run find their server."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
from pathlib import Path

from speechfeed._errors import ServerError
from speechfeed._fork import close_in_children

# A socket's path holds about 100 bytes, of which this package's part takes up to 50.
_LONGEST_TEMP_DIR = 50


class ServerFolder:
    """A folder on which each loader holds a shared lock, from `hold` until `close`.

    The server ends when it can lock the folder for itself. The kernel drops a dead process's
    locks, so it also ends after loaders that were killed. Whoever removes a folder first locks
    it for itself.
    """

    def __init__(self, identity: object) -> None:
        temp = tempfile.gettempdir()
        if len(os.fsencode(temp)) > _LONGEST_TEMP_DIR:
            temp = "/tmp"
        # Hosts may share a temporary folder without seeing each other's locks.
        self._host = _digest(os.uname().nodename)[:6]
        self.path = Path(temp, f"speechfeed-{os.getuid()}", self._host + _digest(identity)[:12])
        # The last is the folder's. The others keep up the servers whose folders were removed.
        self._descriptors: list[int] = []
        self._closed = False
        close_in_children(self)

    def hold(self) -> None:
        """Lock the folder, and make it anew if someone has cleaned the temporary folder."""
        try:
            while not self._closed and not self._is_held():
                self._make_user_folder()
                with contextlib.suppress(FileNotFoundError):  # An ending server removes it.
                    self.path.mkdir(mode=0o700, exist_ok=True)
                    descriptor = os.open(self.path, os.O_RDONLY)
                    self._descriptors.append(descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_SH)
        except OSError as error:
            raise self.unusable(error) from None
        if self._closed:  # Another thread may have closed it meanwhile.
            self.close()
            raise ServerError("the loader is closed")

    def unusable(self, error: OSError) -> ServerError:
        """Return the error for a folder that cannot be written or locked."""
        return ServerError(
            f"cannot use {self.path} ({error.strerror}): set TMPDIR to a local folder with room"
        )

    def remove_abandoned(self) -> None:
        """Remove the folders that this host's killed servers have left."""
        for folder in self.path.parent.glob(f"{self._host}*"):
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(descriptor), folder.stat()):
                    shutil.rmtree(folder)

    def close(self) -> None:
        """Give up the lock for good."""
        self._closed = True
        with contextlib.suppress(IndexError):
            while True:
                os.close(self._descriptors.pop())

    def _is_held(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptors[-1]), self.path.stat())
        except (IndexError, FileNotFoundError):
            return False

    def _make_user_folder(self) -> None:
        folder = self.path.parent
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise ServerError(f"{folder} is not a folder private to you: remove it, or set TMPDIR")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
