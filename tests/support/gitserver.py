"""Git's smart HTTP protocol behind Basic authentication, on loopback."""

import base64
import os
import subprocess

from support.project import git, put
from support.servers import web_server


def git_server(root, password, tls=None):
    """Serves the repositories in `root` to the user `me`."""

    def answer(request):
        if request.headers["authorization"] != "Basic " + base64.b64encode(f"me:{password}".encode()).decode():
            return request.reply(b"", 401, www_authenticate='Basic realm="git"')
        return answer_as_git(request, root)

    return web_server(answer, tls)


def answer_as_git(request, root):
    path, _, query = request.path.partition("?")
    env = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": str(root),
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "me",
        "REQUEST_METHOD": request.command,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
    }
    output = subprocess.run(["git", "http-backend"], input=request.body, env=env, capture_output=True).stdout
    head, _, body = output.partition(b"\r\n\r\n")
    fields = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
    return request.reply(body, int(fields.pop("Status", "200")[:3]), content_type=fields.get("Content-Type", ""))


def store_password(home, port, password):
    """As the user's credential helper would have."""
    put(home, {".git-credentials": f"http://me:{password}@127.0.0.1:{port}\n"})
    git(home, "config", "--global", "credential.helper", "store")
