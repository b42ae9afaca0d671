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


def on_branch(name, branch):
    """The key of a branch's files in `repositories`."""
    if branch and re.fullmatch("[0-9]{40}", branch):
        branch = f"refs/pr/{int(branch)}"
    return name if branch in (None, "main", COMMIT) else f"{name}@{branch}"


class Handler(BaseHTTPRequestHandler):
    def commit(self):
        """A pull request's is its number."""
        request = re.search("/(?:refs/pr/|(?=[0-9]{40}))([0-9]+)", unquote(self.path))
        return request[1].zfill(40) if request else COMMIT

    def reply(self, body, status=200, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), "X-Repo-Commit": self.commit(), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def do_POST(self):
        body, repositories = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.repositories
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
        elif match := re.match("/api/models/(.+)/branch/(.+)", self.path):
            repositories.setdefault(on_branch(*match.groups()), dict(repositories[match[1]]))
            self.reply({})
        elif match := re.match("/api/models/(.+)/commit/(.+)", self.path):
            entries, branch = list(map(json.loads, body.splitlines())), repositories[on_branch(*match.groups())]
            self.server.messages.append(entries[0]["value"]["summary"])
            for entry in entries:
                if entry["key"] == "deletedFile":
                    del branch[entry["value"]["path"]]
            files = [entry["value"] for entry in entries if entry["key"] == "file"]
            branch |= {file["path"]: base64.b64decode(file["content"]) for file in files}
            self.reply({"commitUrl": f"{self.server.url}/{match[1]}/commit/{COMMIT}", "commitOid": COMMIT})
        else:
            self.reply({})

    def do_GET(self):
        if match := re.match("/api/models/(.+)/discussions", self.path):
            usual = {"title": "", "status": "open", "isPullRequest": True, "createdAt": "2024-01-01T00:00:00.000Z"}
            usual["repo"] = {"name": match[1], "type": "model"}
            found = [usual | {"num": number, "author": {"name": name}} for number, name in self.server.requests.items()]
            self.reply({"discussions": found, "count": len(found), "start": 0})
            return
        match = re.fullmatch(
            "(/api/models)?/([^/]+/[^/]+)(?:/(resolve|tree|revision)/(?P<branch>refs/pr/[0-9]+|[^/]+)/?(.*))?",
            unquote(urlparse(self.path).path),
        )
        files = self.server.repositories.get(on_branch(match[2], match["branch"])) if match else None
        if files is None:
            self.reply({}, 404, X_Error_Code="RepoNotFound")
        elif match[5] and match[5] not in files:
            self.reply({}, 404, X_Error_Code="EntryNotFound")
        elif match[3] == "resolve":
            self.reply(files[match[5]], ETag=f'"{hashlib.sha1(files[match[5]]).hexdigest()}"')
        elif match[3] == "tree":
            self.reply(
                [{"type": "file", "path": name, "size": len(content), "oid": COMMIT} for name, content in files.items()]
            )
        else:
            self.reply({"id": match[2], "sha": self.commit(), "siblings": [{"rfilename": name} for name in files]})

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serve():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories, server.messages, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        server.requests = {}  # The author of each pull request, by its number.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
