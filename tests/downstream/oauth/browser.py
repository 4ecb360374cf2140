"""Stands in for the user's browser through $BROWSER: it notes the visit and follows redirects."""

import sys
import urllib.request
from pathlib import Path

if __name__ == "__main__":
    visits, url = sys.argv[1:]
    with Path(visits).open("a") as file:
        print(url, file=file)
    handlers = (urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
    urllib.request.build_opener(*handlers).open(url, timeout=30).read()
