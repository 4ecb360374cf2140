# From the repository's root: docker build -f deploy/Dockerfile -t toolsearch .
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY toolsearch toolsearch
RUN python -m venv /opt/toolsearch && /opt/toolsearch/bin/pip install --no-cache-dir ".[postgres]"

FROM python:3.12-slim
# Something has to reap what servers' processes leave behind.
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home --uid 10001 toolsearch \
    && install -d -m 700 -o toolsearch /var/lib/toolsearch
COPY --from=build /opt/toolsearch /opt/toolsearch
USER 10001
WORKDIR /home/toolsearch
ENV HOME=/home/toolsearch \
    PATH=/opt/toolsearch/bin:$PATH \
    TOOLSEARCH_CONFIG=/etc/toolsearch/config.json \
    TOOLSEARCH_STATE=/var/lib/toolsearch/state

# The default model goes into the image, so that no replica downloads it at its start.
RUN python -c "from toolsearch import EmbeddingSettings, ToolIndex; \
ToolIndex.build({'any': [{'name': 'any'}]}, embedding=EmbeddingSettings())"

EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=3s --start-period=60s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "--", "toolsearch"]
CMD ["serve", "--http", "0.0.0.0:8000"]
