# Two replicas, PostgreSQL and nginx. docs/teams.md says how to start them.
name: toolsearch

x-replica: &replica
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    TOOLSEARCH_INDEX: postgresql://toolsearch:${POSTGRES_PASSWORD:?set it to the output of openssl rand -hex 24}@postgres/toolsearch
    # It encrypts each person's logins, which PostgreSQL keeps. Without it they cannot be read.
    TOOLSEARCH_SECRET_KEY: ${TOOLSEARCH_SECRET_KEY:-}
    # Whoever holds one token is one identity, so give each person their own.
    TEAM_TOKEN: ${TEAM_TOKEN:?set it to the output of openssl rand -hex 24}
  volumes:
    # The folder, since a mounted file would not show an edit that replaces it.
    - ./config:/etc/toolsearch:ro
    # The logins of shared servers, and each person's files. Both replicas have the same.
    - data:/var/lib/toolsearch
  depends_on:
    postgres:
      condition: service_healthy
  # Longer than toolSearch.http.drainSeconds and the time to stop the servers.
  stop_grace_period: 40s
  restart: unless-stopped

services:
  replica-1: *replica
  replica-2: *replica

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: toolsearch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, toolsearch]
      interval: 2s
      retries: 30
    restart: unless-stopped

  nginx:
    image: nginx:stable
    ports:
      # Loopback only, until it has TLS: tokens travel in each request.
      - 127.0.0.1:8080:8080
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
    depends_on:
      replica-1:
        condition: service_healthy
      replica-2:
        condition: service_healthy
    restart: unless-stopped

volumes:
  data:
  postgres:
