"""Runs a page in headless Chromium's WebGPU, which brings a second shader compiler, Tint."""

import http.server
import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
from functools import partial

from support import tool

_FLAGS = [
    "--headless",
    "--no-sandbox",
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def run_page(folder, page):
    """The JSON that the page posts to its own server."""
    posted = queue.Queue()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_POST(self):
            posted.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    chromium = tool("chromium")
    environment = {key: value for key, value in os.environ.items() if not key.startswith("VK_")}
    with (
        http.server.ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(Handler, directory=folder)
        ) as server,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{page}"
        command = [chromium, *_FLAGS, f"--user-data-dir={profile}", url]
        with subprocess.Popen(command, env=environment, start_new_session=True) as browser:
            try:
                return posted.get(timeout=180)
            finally:
                os.killpg(browser.pid, signal.SIGKILL)
                server.shutdown()
