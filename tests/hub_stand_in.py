"""As much of the Hugging Face Hub's HTTP interface as uploading and downloading a model need, on loopback."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

COMMIT = "a" * 40


class Handler(BaseHTTPRequestHandler):
    def reply(self, body, status=200, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), "X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def do_POST(self):
        body, repositories = self.rfile.read(int(self.headers["Content-Length"])), self.server.repositories
        if self.path == "/api/repos/create":
            request = json.loads(body)
            name = f"{request.get('organization') or 'me'}/{request['name']}"
            repositories.setdefault(name, {})
            self.reply({"url": f"{self.server.url}/{name}"})
        elif "/preupload/" in self.path:
            files = json.loads(body)["files"]
            self.reply(
                {"files": [{"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in files]}
            )
        elif match := re.match("/api/models/(.+)/commit/", self.path):
            entries = list(map(json.loads, body.splitlines()))
            for entry in entries:
                if entry["key"] == "deletedFile":
                    del repositories[match[1]][entry["value"]["path"]]
            files = [entry["value"] for entry in entries if entry["key"] == "file"]
            repositories[match[1]] |= {file["path"]: base64.b64decode(file["content"]) for file in files}
            self.reply({"commitUrl": f"{self.server.url}/{match[1]}/commit/{COMMIT}", "commitOid": COMMIT})
        else:
            self.reply({})

    def do_GET(self):
        match = re.fullmatch(
            "(/api/models)?/([^/]+/[^/]+)(?:/(resolve|tree|revision)/[^/]+/?(.*))?", unquote(urlparse(self.path).path)
        )
        files = self.server.repositories.get(match[2]) if match else None
        if files is None:
            self.reply({}, 404, X_Error_Code="RepoNotFound")
        elif match[4] and match[4] not in files:
            self.reply({}, 404, X_Error_Code="EntryNotFound")
        elif match[3] == "resolve":
            self.reply(files[match[4]], ETag=f'"{hashlib.sha1(files[match[4]]).hexdigest()}"')
        elif match[3] == "tree":
            self.reply(
                [{"type": "file", "path": name, "size": len(content), "oid": COMMIT} for name, content in files.items()]
            )
        else:
            self.reply({"id": match[2], "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]})

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serve():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
