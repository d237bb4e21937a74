"""A runner in plain Python, over HTTP: USHER_TOKEN=... python3 examples/runner.py NAME

It does not verify job tokens, because the standard library has no Ed25519. It trusts the connection, so use HTTPS
off loopback. Polling is what keeps its lease, so a job must take less than half of one. docs/runners.md has the rest.
"""

import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.request
import uuid
from typing import Any

URL = os.environ.get("USHER_URL", "http://127.0.0.1:7420")
HEADERS = {"Authorization": f"Bearer {os.environ['USHER_TOKEN']}", "Content-Type": "application/json"}
SESSION = str(uuid.uuid4())


def work(text: str) -> Any:
    return {"words": len(text.split())}


def call(verb: str, **body: Any) -> Any:
    """Tries until the server answers; each call is safe to repeat. Gives None if the session has ended."""
    data = json.dumps({"session": SESSION, **body}).encode()
    request = urllib.request.Request(f"{URL}/v1/runners/{verb}", data, HEADERS)
    while True:
        try:
            with urllib.request.urlopen(request, timeout=60) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as refusal:
            if refusal.code == 404 and verb == "poll":
                return None
            if refusal.code < 500 and refusal.code != 429:
                sys.exit(refusal.read().decode())
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(1)


if len(sys.argv) != 2:
    sys.exit(__doc__)
received = 0
while call("connect", name=sys.argv[1], received=received):
    while delivery := call("poll", received=received):
        for job in delivery["assignments"]:
            received = job["number"]
            try:
                result = {"output": work(json.loads(job["inputJson"]))}
            except Exception as error:
                result = {"error": repr(error)}
            call("result", ticket=job["ticket"], **result)
