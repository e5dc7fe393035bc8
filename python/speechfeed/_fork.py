"""Keeps forked children from holding the parent's sockets and locks open.

A child that kept them, such as a DataLoader worker, would keep a dead trainer's feed
and its server alive.
"""

import os
import weakref
from typing import Protocol


class _Closable(Protocol):
    def close(self) -> None: ...


_parent_only: "weakref.WeakSet[_Closable]" = weakref.WeakSet()


def close_in_children(resource: _Closable) -> None:
    """Have each child that is forked from now on close its copy of `resource`."""
    _parent_only.add(resource)


def _close_copies() -> None:
    for resource in list(_parent_only):
        resource.close()


os.register_at_fork(after_in_child=_close_copies)
