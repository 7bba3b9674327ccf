# A lane's image, which also serves a manager in the cluster. In a clone of fleetrules:
#   docker build -f docs/kubernetes/Dockerfile -t IMAGE .
# This file has never been built. The tests run an image that is assembled from the same parts.
FROM node:24-bookworm-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git python3-venv \
    && rm -rf /var/lib/apt/lists/*

# Not Debian's gh, whose `gh issue view` fails on github.com.
ARG GH=2.102.0
RUN name="gh_${GH}_linux_$(dpkg --print-architecture)" \
    && curl -fsSL -o /tmp/gh.tar.gz "https://github.com/cli/cli/releases/download/v$GH/$name.tar.gz" \
    && tar -xzf /tmp/gh.tar.gz -C /usr/local --strip-components 1 "$name/bin/gh" \
    && rm /tmp/gh.tar.gz

# Only a manager in the cluster needs kubectl.
RUN curl -fsSL -o /usr/local/bin/kubectl \
        "https://dl.k8s.io/release/v1.34.0/bin/linux/$(dpkg --print-architecture)/kubectl" \
    && chmod 755 /usr/local/bin/kubectl

# The agent. Add below it whatever your project's tests need.
RUN npm install --global @anthropic-ai/claude-code@2.1.358

COPY pyproject.toml README.md LICENSE /src/
COPY fleetrules /src/fleetrules
COPY shim /src/shim
RUN python3 -m venv /opt/fleetrules \
    && /opt/fleetrules/bin/pip install --no-cache-dir /src \
    && ln -s /opt/fleetrules/bin/fleetrules /usr/local/bin/fleetrules

USER 10001:10001
