"""Write a file for the user, such as a page, so that it is replaced whole or not at all."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalspark.core.errors import InputError

_FAULTS_OF_THE_PATH = {
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EINVAL, errno.ELOOP),
    *(errno.EEXIST, errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG),
}


class DiskError(OSError):
    """The disk failed or is full. Unlike a wrong path, that may be over by the next try."""


def save(data: bytes | memoryview, file: Path, what: str, advice: str) -> None:
    """`what` is the kind of file, and `advice` what to do about a path that cannot be written."""
    with writing_errors(file, what, advice):
        if file.exists() and not file.is_file():  # such as /dev/stdout
            file.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(file)), data)


@contextmanager
def writing_errors(file: Path, what: str, advice: str) -> Iterator[None]:
    """Tells a wrong path from a failing disk."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # not from the system, as when a database is out of reach
            raise
        message = f"The {what} cannot be written to {str(file)!r}: {os.strerror(error.errno)}."
        if error.errno in _FAULTS_OF_THE_PATH:
            raise InputError(f"{message} {advice}") from error
        raise DiskError(
            f"{message} Nothing was replaced. Check the disk, and try again."
        ) from error


def _replace(file: Path, data: bytes | memoryview) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".evalspark-{uuid.uuid4().hex}")
    try:
        draft.touch()
        if file.exists():
            if not os.access(file, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            shutil.copymode(file, draft)
        with draft.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        with suppress(OSError):
            draft.unlink()
