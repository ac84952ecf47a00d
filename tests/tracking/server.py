"""A stand-in for the W&B server on 127.0.0.1, with just enough of its API for the real client."""

import gzip
import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "0123456789" * 4


@dataclass
class Run:
    server: "Server"
    project: str
    id: str
    fields: dict

    @property
    def config(self):
        return {key: each["value"] for key, each in json.loads(self.fields["config"]).items()}

    @property
    def summary(self):
        return self.fields["summary"]

    def table(self, name):
        stored = json.loads(self.server.files[self.id, self.summary[name]["path"]])
        return [dict(zip(stored["columns"], row, strict=True)) for row in stored["data"]]


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = {}  # by project and id
        self.files = {}  # what was uploaded, by run id and name
        self.views = []
        self.requests = []
        self.fault = None  # an HTTP status for every request, or "hang"
        self.fault_on = b""  # if set, only requests that hold these bytes meet the fault
        self.closing = threading.Event()

    def shown(self, job_type=None):
        """The runs as W&B would show them: all, or those of one job type."""
        runs = [Run(self, project, run_id, run) for (project, run_id), run in self.runs.items()]
        return [run for run in runs if job_type in (None, run.fields["jobType"])]

    def answer(self, query, variables):
        match re.search(r"(?:query|mutation) (\w+)", query)[1]:
            case "UpsertBucket":
                return self._upsert_run(variables)
            case "RunResumeStatus" if (variables["project"], variables["name"]) in self.runs:
                return {"model": self._resume_status(variables["project"], variables["name"])}
            case "RunResumeStatus" | "ArtifactType":
                return {"model": None, "project": None}
            case "CreateArtifact":  # "committed" tells the client that it need not upload
                artifact = {"id": "a", "state": "COMMITTED", "artifactSequence": {}}
                return {"createArtifact": {"artifact": artifact}}
            case "CreateRunFiles":
                files = [
                    {"name": name, "uploadUrl": f"{self.url}/upload/{variables['run']}/{name}"}
                    for name in variables["files"]
                ]
                return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
            case "UpsertView2":
                self.views.append(variables)
                return {"upsertView": {"view": {"id": "v", "name": variables["name"]}}}
        return {"viewer": {"id": "u", "entity": "team", "username": "user", "flags": "{}"}}

    def _resume_status(self, project, run_id):
        run = self.runs[project, run_id]
        bucket = {"id": run_id, "name": run_id, "config": run.get("config", "{}")}
        bucket |= {key: run.get(key) for key in ("displayName", "notes")}
        bucket |= {"tags": run.get("tags", [])}
        bucket |= {"summaryMetrics": json.dumps(run.get("summary", {})), "wandbConfig": '{"t": 1}'}
        bucket |= dict.fromkeys(["historyTail", "eventsTail"], "[]")
        bucket |= dict.fromkeys(["logLineCount", "historyLineCount", "eventsLineCount"], 0)
        return {"id": "p", "name": project, "entity": {"id": "e", "name": "team"}, "bucket": bucket}

    def _upsert_run(self, variables):
        project, run_id = variables.get("project"), variables.get("name")
        run = self.runs.setdefault((project, run_id), {})
        run |= {key: value for key, value in variables.items() if value is not None}
        owner = variables.get("entity") or "team"
        home = {"id": "p", "name": project, "entity": {"id": "e", "name": owner}}
        return {"upsertBucket": {"bucket": {"id": run_id, "name": run_id, "project": home}}}

    def stream(self, path, files):
        project, run_id = path.split("/")[3:5]
        for line in files.get("wandb-summary.json", {}).get("content", []):
            self.runs[project, run_id]["summary"] = json.loads(line)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        self.server.requests.append((self.path, body))
        fault = self.server.fault if self.server.fault_on in body else None
        if fault == "hang":
            self.server.closing.wait()
        elif fault:
            self._reply(fault, {"errors": [{"message": "permission denied"}]})
        elif self.path == "/graphql":
            request = json.loads(body)
            self._reply(
                200, {"data": self.server.answer(request["query"], request.get("variables"))}
            )
        else:
            if self.path.startswith("/upload/"):
                self.server.files[tuple(self.path.split("/", 3)[2:])] = body
            if self.path.endswith("/file_stream"):
                self.server.stream(self.path, json.loads(body).get("files", {}))
            self._reply(200, {})

    do_PUT = do_POST

    def _reply(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
