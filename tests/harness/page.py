"""`toolsearch ui`, started for a test."""

import re
import subprocess

import httpx

from tests.harness.waiting import PATIENCE


class Page:
    """Its `address` is the one that it printed. Requests from here carry the token."""

    def __init__(self, shop, process=None):
        self.process = process or shop.start("ui", stdout=subprocess.PIPE)
        self.address = self.process.stdout.readline().decode().strip()
        assert self.address, getattr(self.process, "log", str)()
        self.origin, _, self.token = self.address.partition("/?token=")

    def url(self, path, **query):
        return str(httpx.URL(self.origin + path, params={"token": self.token, **query}))

    def request(self, method, url, **options):
        return httpx.request(method, url, trust_env=False, timeout=PATIENCE, **options)

    def html(self, path, **query):
        return self.request("GET", self.url(path, **query)).raise_for_status().text

    def press(self, do, name, value=""):
        """Returns the screen that follows."""
        form = {"do": do, "name": name, "value": value}
        return self.request("POST", self.url("/"), data=form, follow_redirects=True).text

    def figures(self, path):
        found = re.findall(r"<dt>(.*?)</dt><dd>([\d,]+)</dd>", self.html(path))
        return {label: int(number.replace(",", "")) for label, number in found}

    def calls_by_tool(self):
        """From the first page of the usage screen: calls, errors, refusals and failures."""
        table = self.html("/usage").partition('id="by-tool"')[2].partition("</table>")[0]
        rows = re.findall(r"<code>(.*?)</code>(.*?)</tr>", table, re.DOTALL)
        cells = re.compile(r'data-label="\w+">([\d,]*)')
        return {
            tool: [int(cell.replace(",", "") or 0) for cell in cells.findall(rest)[:4]]
            for tool, rest in rows
        }
