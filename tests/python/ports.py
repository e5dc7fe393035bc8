"""Ports for the servers that tests start, by the rules of internal/base/processtest."""

import atexit
import contextlib
import random
import socket

# The kernel gives outgoing connections ports above these, so none takes a server's while that is
# down.
_PORTS = range(12000, 32000)


def free_port():
    """Returns a port of loopback on which nothing listens.

    Until this process ends, no other test gets it, not even one in Go: the UDP port of the same
    number is held as a lock.
    """
    for port in random.SystemRandom().sample(_PORTS, 1000):  # Tests seed the global generator.
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            held.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            atexit.register(held.pop_all().close)
            return port
    raise OSError("no port is free")
