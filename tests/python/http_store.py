"""A loopback HTTP server as storage, which notes reads and can hold them up."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Store(ThreadingHTTPServer):
    """Serves a folder of `write_corpus`. Jobs name it as `data="remote.list"`."""

    request_queue_size = 512

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.read = []  # The key of each request for more than a file's size.
        self.gates = {}  # By key: an Event that its reads wait for.
        rows = map(json.loads, (folder / "data.list").read_text().splitlines())
        lines = [json.dumps(row | {"wav": f"{self.url}/{row['wav']}"}) for row in rows]
        (folder / "remote.list").write_text("\n".join(lines))

    def hold(self, key):
        """Makes reads of `key` wait until the returned Event is set."""
        return self.gates.setdefault(key, threading.Event())


@contextlib.contextmanager
def serving(folder):
    with Store(folder) as store:
        threading.Thread(target=store.serve_forever, args=[0.02]).start()
        try:
            yield store
        finally:
            for gate in store.gates.values():
                gate.set()
            store.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.server.folder / Path(self.path).name
        data = path.read_bytes()
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        if last > 0:
            self.server.read.append(path.stem)
            if gate := self.server.gates.get(path.stem):
                gate.wait()
        body = data[first : last + 1]
        with contextlib.suppress(ConnectionError):  # The reader may have given up.
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(data)}")
            self.send_header("Content-Length", len(body))
            self.send_header("Last-Modified", self.date_time_string(path.stat().st_mtime))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
