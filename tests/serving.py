"""A file server on loopback, with the faults of real ones."""

import io
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


@contextmanager
def serving(files, most=None):
    """Yields the address and the offsets asked for. Replies break off after `most` bytes."""
    offsets = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (content := files.get(self.path[1:])) is None:
                return self.send_error(404)
            offsets.append(start := int(self.headers["Range"].removeprefix("bytes=").strip("-")))
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(content) - start)
            self.send_header("Content-Type", "text/html" if content[:6] == b"<html>" else "x/y")
            self.end_headers()
            self.wfile.write(content[start:][:most])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", offsets
        finally:
            server.shutdown()
