"""A user of a service, with a token, a terminal and a browser."""

import json
import re
import subprocess
from urllib.parse import parse_qs, urlsplit

import httpx

from tests.harness.clients import text_of
from tests.harness.waiting import PATIENCE
from tests.harness.workshop import PROGRAM
from tests.published.installed import clean_environment
from tests.serve.http.team import HTTP, TOKENS, bearer, envelope

SECRET_KEY = "5f0c9be1d7a34c62a8e17b90c3d4f6a1"
SESSION = "the secret of one command"


class Person:
    def __init__(self, shop, name, token=None):
        self.shop, self.name, self.token = shop, name, token or TOKENS[name]
        self.home = shop.folder / f"home-{name}"
        self.home.mkdir()
        self.received = ""
        """All that the service has told this person."""

    def whoami(self, url):
        """The account that the server sees, or the refusal."""
        call = {"name": "notes__whoami", "arguments": {}}
        request = envelope("tools/call", bearer(self.token), name="call_tool", arguments=call)
        response = HTTP.post(url, **request).raise_for_status()
        self.received += response.text
        # An answer that takes long comes as the last event of a stream.
        streamed = re.findall("^data: (.*)", response.text, re.MULTILINE)
        return text_of(json.loads(streamed[-1] if streamed else response.text)["result"])

    def post(self, url, route, **body):
        body = {"server": "notes", "session": SESSION, **body}
        response = HTTP.post(f"{url}/{route}", json=body, headers=bearer(self.token))
        self.received += response.text
        return response

    def start_login(self, url):
        return self.post(url, "login", port=7777).raise_for_status().json()["url"]

    def consent(self, address):
        """Follows the provider's redirects, and returns the last one, without following that."""
        back = parse_qs(urlsplit(address).query)["redirect_uri"][0]
        with httpx.Client(trust_env=False, headers={"x-person": self.name}) as browser:
            while not address.startswith(back):
                address = str(browser.get(address).next_request.url)
        return address

    def log_in(self, url):
        callback = self.consent(self.start_login(url))
        self.post(url, "login/finish", callback=callback).raise_for_status()

    def run(self, *arguments, paste=False):
        """A command, at whose prompt the browser consents. Returns its status and its output."""
        process = self.shop.spawn(
            [*PROGRAM, *arguments, *(["--no-browser"] if arguments[0] == "login" else [])],
            env={**clean_environment(self.home), "TOOLSEARCH_TOKEN": self.token},
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        printed = ""
        for line in process.stdout:
            printed += line
            if line.startswith("  http"):
                ended_on = self.consent(line.strip())
                if paste:
                    print(ended_on, file=process.stdin, flush=True)
                else:
                    HTTP.get(ended_on).raise_for_status()
        self.received += printed
        assert "Traceback" not in printed, printed
        return process.wait(PATIENCE), printed
